"""Optional dependencies that an install waits for, because they are on their way and it wants an account there.

cas names ldap as optional, and cannot start without its account once it is set to use it.
"""

from collections.abc import Callable, Iterable

from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec
from releases_app.upgrades.premises import App, Need


def producers(scene: Scene, target: Descriptor, needs_of: Callable[[Spec], Iterable[Need]]) -> dict[str, App]:
    """`needs_of` is asked about dogus that are not installed. One that needs the target in turn is not waited for."""
    present = scene.apps(target.simple_name)
    coming = {
        name: spec
        for name, spec in scene.specs.items()
        if name not in present and name != target.simple_name
        if not (spec.failure or spec.is_deleted or spec.paused or spec.support_mode or spec.stopped)
    }

    def leads_back(start: str) -> bool:
        seen, queue = {start}, [start]
        for name in queue:
            needs = present[name].needs if name in present else needs_of(coming[name]) if name in coming else ()
            queue += (new := {need.name for need in needs} - seen)
            seen |= new
        return target.simple_name in seen

    keepers = {each.type for each in target.service_accounts if each.kind == "dogu"}
    return {
        need.name: App(need.name, need.name, "", coming[need.name].version, (), False, "It is not installed yet.")
        for need in target.needs
        if need.optional and need.name in keepers and need.name in coming and not leads_back(need.name)
    }
