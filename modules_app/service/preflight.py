"""What the modules would install with their next run, for a check against another version of Kubernetes."""

from functools import partial

from modules_app.config import inputs, places
from modules_app.folders.chart import has_chart
from modules_app.models import Global, Module
from modules_app.plan.comparison import Comparison
from project.accounts.roles import Actor
from project.common.errors import Conflict, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree
from releases_app.helm.charts import Chart
from releases_app.helm.records import Header
from releases_app.preflight.service import Modules


def charts(actor: Actor, cluster: str) -> Modules:
    """Modules are closed to limited people, for whom a module's release is one like any other."""
    if cluster != places.CLUSTER or actor.is_limited or not places.is_configured():
        return {}
    enabled = Module.objects.present().filter(enabled=True).only("name", "path")
    return {
        (places.namespace(), module.name): partial(_next_run, module.name)
        for module in enabled
        if has_chart(module.folder) or not module.folder.is_dir()
    }


def _next_run(name: str, history: list[Header], masker: Masker) -> tuple[Chart, Tree]:
    if not (module := Module.named(name)) or not module.path or not module.folder.is_dir():
        raise Conflict("The module's folder is gone, so its chart was not rendered.")
    if module.problem:
        raise Conflict(f"The module's chart was not rendered. {module.problem}")
    masker.learn_secrets(inputs.secrets(shared := Global.get(), module))
    try:
        compared = Comparison.of(shared, module, history)
    except OSError as error:
        raise Unavailable(f"The module's folder cannot be read: {error.strerror}.") from None
    return compared.chart, compared.values
