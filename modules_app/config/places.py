"""Where modules come from and where they go, as the settings say."""

from pathlib import Path

from django.conf import settings

from project.clusters import access
from project.clusters.models import DEFAULT
from project.kube.client import resource_path
from project.kube.errors import ignoring
from releases_app.helm.store import ReleaseRef

CLUSTER = DEFAULT
TOPIC = "modules"
# Module operations share this lane, so that a global hook can exclude them all.
ALL_MODULES_LANE = "modules"


def is_configured() -> bool:
    return bool(settings.MODULES_NAMESPACE and (roots() or global_folder() or settings.MODULE_SOURCES))


def namespace() -> str:
    return str(settings.MODULES_NAMESPACE)


def roots() -> list[Path]:
    if settings.MODULES_DIR:
        return [Path(part).expanduser().absolute() for part in settings.MODULES_DIR.split(":") if part]
    return [default] if (default := Path("modules").absolute()).is_dir() else []


def global_folder() -> Path | None:
    if settings.GLOBAL_HOOKS_DIR:
        return Path(settings.GLOBAL_HOOKS_DIR).expanduser().absolute()
    return default if (default := Path("global-hooks").absolute()).is_dir() else None


def shell_folder() -> Path | None:
    """addon-operator's image sets both variables to one folder, and means global hooks by it."""
    folder = Path(settings.SHELL_HOOKS_DIR).expanduser().absolute() if settings.SHELL_HOOKS_DIR else None
    return None if is_configured() and folder == global_folder() else folder


def release_of(module_name: str) -> ReleaseRef:
    return ReleaseRef(CLUSTER, settings.MODULES_NAMESPACE, module_name)


def ensure_namespace() -> None:
    client = access.client(CLUSTER)
    # Credentials that are limited to the namespace cannot see it, and another module may have been quicker.
    with ignoring(403, 409):
        if not client.find(resource_path("v1", "namespaces", name=settings.MODULES_NAMESPACE)):
            client.create("/api/v1/namespaces", {"metadata": {"name": settings.MODULES_NAMESPACE}})
