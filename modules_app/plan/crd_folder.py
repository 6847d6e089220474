"""When a module's `crds` folder is due, and what installing it would do."""

from django.conf import settings

from modules_app.config import places
from modules_app.folders import crds as crd_files
from modules_app.models import Global, Module
from project.common.masking import Masker
from project.common.trees import digest
from releases_app.helm.crd_writes import Marks
from releases_app.plans import crds


def version(module: Module) -> str:
    return digest(module.files, Global.current_epoch())


def are_due(module: Module) -> bool:
    return (module.folder / "crds").is_dir() and module.crds_installed_with != version(module)


def draft(module: Module, masker: Masker) -> crds.Draft:
    definitions = crd_files.read(module.folder, settings.CRD_SKIPPED_PREFIXES)
    return crds.of_module(places.CLUSTER, definitions, Marks(settings.MODULE_LABELS), masker)
