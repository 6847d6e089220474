"""Settings for code that runs inside the test process, cut off from the developer's cluster, data and Helm."""

import atexit
import os
import shutil
import tempfile

_AMBIENT = ("QUARTERDECK_", "ADDON_OPERATOR_", "SHELL_OPERATOR_", "HELM_", "KUBERNETES_", "VALIDATING_", "CONVERSION_")
for name in list(os.environ):
    if name.startswith(_AMBIENT) and name != "QUARTERDECK_TOOLS_DIR":
        del os.environ[name]
for name in ("DATABASE_URL", "REDIS_URL", "MODULES_DIR", "GLOBAL_HOOKS_DIR", "UNNUMBERED_MODULES_ORDER"):
    os.environ.pop(name, None)

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of a hundred servers would compile the project again

_folder, _owner = tempfile.mkdtemp(prefix="quarterdeck-tests-"), os.getpid()
atexit.register(lambda: os.getpid() == _owner and shutil.rmtree(_folder, ignore_errors=True))
os.environ |= {
    "QUARTERDECK_DATA_DIR": f"{_folder}/data",
    "KUBECONFIG": f"{_folder}/no-cluster",
    "QUARTERDECK_GATE_STABLE_FOR": "1s",
    # On busy cores, Go programs lose a quarter of their time to collecting garbage and to waking idle threads.
    "GOGC": "300",
    "GOMAXPROCS": "1",
    "NO_PROXY": "127.0.0.1,localhost",
    **{f"HELM_{kind}_HOME": f"{_folder}/helm" for kind in ("CACHE", "CONFIG", "DATA")},
}

from project.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # the real one is slow on purpose
