import pytest

from modules_app.sources import remote, setting
from project.common.errors import Invalid

OPTION = "QUARTERDECK_MODULE_SOURCE_OUR_OWN_"


@pytest.mark.parametrize(
    ("address", "url", "login"),
    [
        ("https://example.com/a.git", "https://example.com/a.git", None),
        ("HTTPS://me:p%40ss@example.com:8443/a.git/", "https://example.com:8443/a.git", ("me", "p@ss")),
        ("https://t0ken@example.com/a.git", "https://example.com/a.git", ("t0ken", "")),
        ("git@example.com:team/a.git", "git@example.com:team/a.git", None),
        ("ssh://git@example.com:22/a.git", "ssh://git@example.com:22/a.git", None),
        ("file:///srv/my modules", "file:///srv/my modules", None),
        ("/srv/modules.git", "/srv/modules.git", None),
        ("oci://example.com/team/modules", "oci://example.com/team/modules", None),
    ],
)
def test_addresses(address, url, login):
    source = setting.parse([f"our-own = {address}"], {})["our-own"]
    assert (source.url, source.login) == (url, login)


@pytest.mark.parametrize(
    ("items", "options", "cause"),
    [
        (["https://me:hunter2@example.com/a"], {}, "entry 1 is not NAME=ADDRESS"),
        (["a=/x", "a=/y"], {}, "names a twice"),
        (["a=--upload-pack=hunter2"], {}, "must start with"),
        (["a=ext::hunter2"], {}, "must start with"),
        (["a=ssh://-option/x"], {}, "must start with"),
        (["a=ssh://me:hunter2@example.com/x"], {}, "must not hold a password"),
        (["a=https://example.com/x?token=hunter2"], {}, "must not have a `?`"),
        (["a=https://me:1/hunter2@example.com/x"], {}, "has an `@` after a `/`"),
        (["a=oci://example.com/x:v1"], {}, "without a tag"),
        (["our-own=/x"], {f"{OPTION}PATH": "../up"}, "inside the source"),
        (["our-own=/x"], {f"{OPTION}PASWORD": "hunter2"}, "is not a setting"),
    ],
)
def test_a_bad_setting_is_refused_without_quoting_a_password(items, options, cause):
    with pytest.raises(Invalid) as refusal:
        setting.parse(items, options)
    assert cause in str(refusal.value) and "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("version", ["", "--upload-pack=x", "-v", "v1 v2", "v1\0", "a" * 201, "main~1", "*"])
def test_a_version_is_only_a_name(version):
    with pytest.raises(Invalid):
        remote.checked(version)


@pytest.mark.parametrize(
    ("paths", "folder"),
    [
        ("010-web/Chart.yaml modules/x README.md", ""),
        ("modules/web/Chart.yaml docs/a.md", "modules"),
        ("web/Chart.yaml .github/ci.yaml", ""),
        ("platform/modules/web/Chart.yaml", "platform/modules"),
        ("platform/010-web/Chart.yaml", "platform"),
    ],
)
def test_the_tree_is_found(paths, folder):
    assert remote.folder_of_tree(setting.Source("a", "/x"), paths.split()) == folder
