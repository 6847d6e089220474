"""What a hook answers to `--config`."""

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree

ON_STARTUP = "onStartup"
BEFORE_ALL = "beforeAll"
AFTER_ALL = "afterAll"
BEFORE_HELM = "beforeHelm"
AFTER_HELM = "afterHelm"
BEFORE_DELETE_HELM = "beforeDeleteHelm"
AFTER_DELETE_HELM = "afterDeleteHelm"

GLOBAL_BINDINGS = (ON_STARTUP, BEFORE_ALL, AFTER_ALL)
MODULE_BINDINGS = (ON_STARTUP, BEFORE_HELM, AFTER_HELM, BEFORE_DELETE_HELM, AFTER_DELETE_HELM)

_WATCHES = ("kubernetes", "onKubernetesEvent")
# These are valid, and without them the hook's other bindings still get what they expect.
NOT_RUN = ("schedule", "kubernetesValidating", "kubernetesMutating", "kubernetesCustomResourceConversion")


def parse(output: bytes, hook: str, bindings: tuple[str, ...]) -> Tree:
    source = f"The answer of {hook} to --config"
    config = yaml.load_mapping(output, source)
    if config.get("configVersion", "v0") not in ("v0", "v1"):
        raise Invalid(f"{source}: `configVersion` must be v1.")
    if not config.keys() - {"configVersion"}:
        raise Invalid(f"{source} names no binding. An executable file that is not a hook belongs in a `lib` folder.")
    for key, value in config.items():
        if key in bindings:
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise Invalid(f"{source}: `{key}` must be a number, the hook's place in the order.")
        elif key in _WATCHES:
            # Running it with empty snapshots would have it act as if those objects did not exist.
            raise Invalid(f"{source}: `{key}` bindings are not supported by this version of Quarterdeck.")
        elif key not in ("configVersion", "settings", *NOT_RUN):
            raise Invalid(f"{source}: `{key}` is not a binding here. These are: {', '.join(bindings)}.")
    return config


def binding_context(config: Tree, binding: str) -> list[Tree]:
    has_snapshots = binding != ON_STARTUP and config.get("configVersion") == "v1"
    return [{"binding": binding, **({"snapshots": {}} if has_snapshots else {})}]
