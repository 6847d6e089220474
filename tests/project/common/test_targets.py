import pytest

from project.common.targets import Target


@pytest.mark.parametrize(
    ("key", "target", "title"),
    [
        ("release:default/shop/web", Target.release("default", "shop", "web"), "release shop/web"),
        ("release:edge/shop/web", Target.release("edge", "shop", "web"), "release edge/shop/web"),
        ("dogu:default/cas", Target("dogu", "default", "default", "cas"), "dogu default/cas"),
        ("installation:data/db", Target("installation", "default", "data", "db"), "installation data/db"),
        ("module:dns", Target.module("dns"), "module dns"),
        ("global", Target("global"), "global"),
        ("release:shop/web", Target("release", name="shop/web"), "release shop/web"),
        ("operation:7", Target("operation", name="7"), "operation 7"),
    ],
)
def test_a_key_names_its_target_and_its_place(key, target, title):
    assert (Target.parse(key), target.key, target.title) == (target, key, title)
