import pytest

from modules_app.folders import discovery, starter
from modules_app.sdk import testing
from project.common.errors import Conflict, Invalid, Problem


@pytest.mark.parametrize(("folder", "key"), [("web", "web"), ("020-cert-manager", "certManager"), ("s3-2b", "s32B")])
def test_the_module_is_enabled_and_its_hook_writes_under_its_key(tmp_path, folder, key):
    written = starter.write(tmp_path / "modules", folder)

    (module,) = discovery.discover([tmp_path / "modules"], 1).modules
    assert (module.path, module.problem, module.warnings, module.flag) == (written, "", [], True)
    assert testing.run(written / "hooks/count.py").values == {module.key: {"internal": {"count": 0}}}
    assert module.key.lower() == key.lower()


@pytest.mark.parametrize("name", ["", "Web", "../web", "a/b", "2fa", "010-", "x" * 54, "global", "no", "null", "web\n"])
def test_a_name_that_would_not_work_is_refused(tmp_path, name):
    with pytest.raises(Invalid):
        starter.write(tmp_path, name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("existing", ["010-web", "web", "020-web"])
def test_nothing_is_overwritten_or_shadowed(tmp_path, existing):
    (tmp_path / existing).mkdir()
    with pytest.raises(Conflict, match=f"{existing} exists"):
        starter.write(tmp_path, "010-web")
    assert list(tmp_path.rglob("*")) == [tmp_path / existing]


def test_a_root_that_is_a_file_gives_the_cause(tmp_path):
    (root := tmp_path / "modules").touch()
    with pytest.raises(Problem, match="cannot be written: File exists"):
        starter.write(root, "web")
