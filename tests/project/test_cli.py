import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.server import MANAGE, REPOSITORY


def run(*arguments, data="/dev/null/unusable"):
    environment = {**os.environ, "QUARTERDECK_DATA_DIR": str(data)}
    command = [sys.executable, MANAGE, *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_version_is_quarterdecks():
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]

    assert run("--version") == f"Quarterdeck {version}\n"


@pytest.mark.parametrize("arguments", [[], ["--help"], ["help"]])
def test_help_lists_only_quarterdecks_commands(arguments):
    listed = re.findall(r"(?m)^  ([\w-]+)", run(*arguments))

    assert listed == [
        "serve",
        "ctl",
        "token",
        "changepassword",
        "backup",
        "restore",
        "rotate_key",
        "new-module",
        "validate",
        "shell_lib",
    ]


def test_the_shell_library_needs_no_data_folder():
    assert run("shell_lib") == (REPOSITORY / "modules_app/hooks/shell_lib.sh").read_text()


def test_token_names_its_data_folder_and_takes_a_used_name(migrated_data, tmp_path):
    data = shutil.copytree(migrated_data, tmp_path / "data")

    first, second = (run("token", "ci", data=data).splitlines() for _ in range(2))

    assert first[0] == f"Data folder: {data}"
    assert (first[-1][:3], second[-1][:3]) == ("qd_", "qd_")
    assert first[-1] != second[-1]
