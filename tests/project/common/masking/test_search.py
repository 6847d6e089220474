from hypothesis import given, settings
from hypothesis import strategies as st

from project.common.masking.search import Search


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text("abä\ud800", min_size=1, max_size=40), max_size=12), st.data())
def test_each_text_is_found_and_no_other_while_more_are_added(texts, data):
    search, haystack = Search(), "|".join(data.draw(st.permutations(texts)))
    for count, text in enumerate(texts, 1):
        search.add([text])

        assert {haystack[start:end] for start, end in search.spans(haystack)} == set(texts[:count])
