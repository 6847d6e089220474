"""A page's form as a browser would send it, for tests with Django's client."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self, text, container):
        super().__init__()
        self.found, self._container, self._name = [], container, None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == self._container:
            self.found.append((given, {}))
        if not self.found or "disabled" in given:
            return
        fields, name = self.found[-1][1], given.get("name")
        if tag in ("textarea", "select"):
            self._name, fields[name] = name, []
        elif tag == "option" and self._name and ("selected" in given or not fields[self._name]):
            fields[self._name] = [given.get("value")]
        elif tag == "input" and given.get("type") == "checkbox":
            fields.setdefault(name, []).extend([given.get("value", "on")] * ("checked" in given))
        elif tag == "input":
            fields.setdefault(name, []).append(given.get("value", ""))

    def handle_data(self, text):
        if self._name and self.lasttag in ("textarea", "option") and self.found[-1][1][self._name] in ([], [None]):
            self.found[-1][1][self._name] = [text.removeprefix("\n")]

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._name = None
        if tag == self._container:
            self.found.append(({}, {}))


def form_with(page, field, **attributes):
    """The last one that has this field."""
    forms = _Fields(page.text, "form").found
    return [fields for given, fields in forms if field in fields and attributes.items() <= given.items()][-1]


def merged_into(form, answer):
    """What the page's script makes of the answer to a form that was opened before someone else's edit."""
    merged = _Fields(answer.text, "fieldset").found
    return form | {given["name"]: fields.get(None, []) for given, fields in merged if given}
