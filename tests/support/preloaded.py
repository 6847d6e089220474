"""What the fork server of `forking` holds: libraries, and those parts of the project that read no setting."""

import gc
import multiprocessing
import os
import pkgutil
import runpy
import sys
import tomllib
from importlib import import_module
from pathlib import Path

from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from setproctitle import setproctitle

REPOSITORY = Path(__file__).parents[2]
LIBRARIES = """
    channels.generic.websocket cryptography.fernet cryptography.x509
    django.core.handlers.asgi django.core.management django.db.backends.sqlite3.base django.db.migrations.executor
    django.db.models.sql.compiler django.forms django.template.defaulttags django.urls django.utils.log
    django.views.generic jsonschema prometheus_client psutil pydantic.fields pydantic.main pydantic.types pyhelm3
    uvicorn uvicorn.protocols.http.auto uvicorn.protocols.websockets.auto
    project.kube.watch project.processes.children project.sandbox.cluster
"""


def _modules_without_django():
    contracts = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if "django" in each.get("forbidden_modules", ()))
    for name in contract["source_modules"]:
        yield name
        folders = getattr(import_module(name), "__path__", [])
        yield from (each.name for each in pkgutil.iter_modules(folders, f"{name}.") if "__" not in each.name)


def manage(arguments, environment, folder, log):
    """Turns this fork into `manage.py`."""
    setproctitle(f"manage.py {arguments[0]}")  # it finds the title's place only while the environment is untouched
    multiprocessing.set_start_method(None, force=True)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.argv = [str(REPOSITORY / "manage.py"), *map(str, arguments)]
    runpy.run_path(sys.argv[0], run_name="__main__")


sys.dont_write_bytecode = False
for _name in (*LIBRARIES.split(), *_modules_without_django()):
    import_module(_name)
assert not settings.configured, "A preloaded module has read a setting, so servers would ignore their environment."
PBKDF2PasswordHasher.iterations = 1000  # the real number is slow on purpose
gc.freeze()
