"""Cuts this process and its children off from the developer's cluster, data and Helm."""

import os

_PREFIXES = ("QUARTERDECK_", "ADDON_OPERATOR_", "SHELL_OPERATOR_", "HELM", "KUBERNETES_", "VALIDATING_", "CONVERSION_")
_NAMES = ("DATABASE_URL", "REDIS_URL", "MODULES_DIR", "GLOBAL_HOOKS_DIR", "UNNUMBERED_MODULES_ORDER")


def isolate(folder):
    for name in list(os.environ):
        if name in _NAMES or (name.startswith(_PREFIXES) and name != "QUARTERDECK_TOOLS_DIR"):
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of a hundred servers would compile the project again
    os.environ |= {
        "QUARTERDECK_DATA_DIR": f"{folder}/data",
        "KUBECONFIG": f"{folder}/no-cluster",
        "NO_PROXY": "127.0.0.1,localhost",
        **{f"HELM_{kind}_HOME": f"{folder}/helm" for kind in ("CACHE", "CONFIG", "DATA")},
    }
