"""What is wrong with a pod's containers."""

from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube.status_fields import count_at, explained, text_at

_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")


def troubled_container(pod: Tree) -> str:
    """The name of the one that has failed, or else of the one that the pod waits for. Empty if there is none."""
    first, others = (mappings_at(pod, "status", field) for field in ("initContainerStatuses", "containerStatuses"))
    failed = [each for each in (*first, *others) if fault("", each)]
    running = [each for each in (*first, *others) if at(each, "state", "running") and each.get("ready") is not True]
    # Between two back-offs, a crash loop is running.
    return text_at(next(iter([*failed, *filter(last_ending, running), *running]), {}), "name")


def fault(label: str, status: Tree) -> str:
    waiting, ended = (mapping_at(status, "state", state) for state in ("waiting", "terminated"))
    if (reason := text_at(waiting, "reason")) == "CrashLoopBackOff":
        ending = last_ending(status)
        return f"{label} is in {reason}{', and' if ending else ''}{ending}."
    if reason not in _ORDINARY_WAITS:
        return f"{label}: {explained(waiting)}"
    return f"{label} ended with {_exit(ended)}." if count_at(ended, "exitCode") else ""


def last_ending(status: Tree) -> str:
    ended = mapping_at(status, "lastState", "terminated")
    return f" last ended with {_exit(ended)}" if ended else ""


def _exit(ended: Tree) -> str:
    reason = text_at(ended, "reason")
    return f"exit code {count_at(ended, 'exitCode')}" + (f" ({reason})" if reason not in ("", "Error") else "")
