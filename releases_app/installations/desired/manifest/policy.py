"""How an installation asks to be rolled out."""

from releases_app.installations.desired.manifest import shape
from releases_app.installations.desired.manifest.checking import Node
from releases_app.installations.desired.manifest.model import Policy

THREADS, CONCURRENCY_PERCENT = 5, 50


def block_of(spec: Node) -> Node:
    if "reconciling" not in spec:
        return spec.part("reconcile")
    if spec.get("reconcile"):
        spec.place_of("reconcile").warn(f"this has no effect: {spec.place_of('reconciling')} replaces it")
    return spec.part("reconciling")


def policy_of(block: Node) -> Policy:
    default = Policy()
    wait, drop = block.part("host", "wait"), block.part("host", "drop", "replicas")
    insists = block.get("policy") == "wait"
    if block.get("policy") == "nowait":
        block.place_of("policy").warn("nowait has no effect; turn off host.wait.exclude or host.wait.queries instead")
    for key in ("exclude", "queries"):
        if insists and wait.get(key) is False:
            wait.place_of(key).warn("this has no effect beside the policy wait")
    cleanup, sections = block.part("cleanup", "unknownObjects"), block.part("macros", "sections")
    return Policy(
        propagation_seconds=block.get("configMapPropagationTimeout", default.propagation_seconds),
        excludes=insists or wait.get("exclude", default.excludes),
        drains=insists or wait.get("queries", default.drains),
        max_lag_seconds=wait.part("replicas").get("delay", default.max_lag_seconds),
        has_startup_probe=wait.part("probes").get("startup", default.has_startup_probe),
        drops_removed=drop.get("onDelete", default.drops_removed),
        drops_lost=drop.get("onLostVolume", default.drops_lost),
        retained_kinds=frozenset(shape.CLEANED_KINDS[key] for key, fate in cleanup.items() if fate == "Retain"),
        macro_sections=frozenset(name for name, section in sections.items() if section.get("enabled")),
    )


def fan_out(block: Node, cluster: Node) -> tuple[int, int]:
    """Threads and percent. A zero counts as not set."""
    runtimes = (cluster.part("reconcile", "runtime"), block.part("runtime"))

    def nearest(key: str, default: int) -> int:
        return next((runtime[key] for runtime in runtimes if runtime.get(key)), default)

    return (
        nearest("reconcileShardsThreadsNumber", THREADS),
        nearest("reconcileShardsMaxConcurrencyPercent", CONCURRENCY_PERCENT),
    )
