"""All that a hook is given, and all that it can ask for."""

from collections.abc import Sequence

from modules_app.sdk.events import Event, Snapshots
from modules_app.sdk.metrics import Metrics
from modules_app.sdk.objects import Objects
from modules_app.sdk.rebinding import Bindings
from modules_app.sdk.values import Values
from modules_app.sdk.webhooks import AdmissionReview, ConversionReview
from project.common.trees import Tree


class Context:
    def __init__(
        self, declared: Tree, events: Sequence[Event], snapshots: Snapshots, values: Tree | None, config: Tree | None
    ) -> None:
        self.events = list(events)
        self.snapshots = snapshots
        self.values = Values(values)
        self.config = Values(config)
        self.objects = Objects()
        self.metrics = Metrics()
        self.bindings = Bindings(declared)
        self._admission = next((AdmissionReview(e) for e in events if e.type in ("Validating", "Mutating")), None)
        self._conversion = next((ConversionReview(e) for e in events if e.type == "Conversion"), None)

    @property
    def admission(self) -> AdmissionReview:
        if not self._admission:
            raise RuntimeError("This run is not for an admission request. See `ctx.events[0].type`.")
        return self._admission

    @property
    def conversion(self) -> ConversionReview:
        if not self._conversion:
            raise RuntimeError("This run is not for a conversion request. See `ctx.events[0].type`.")
        return self._conversion

    def responses(self) -> tuple[Tree | None, Tree | None]:
        """To the admission and the conversion request. Raises if one was left unanswered."""
        if self._admission and not self._admission.response:
            raise RuntimeError("The hook called neither ctx.admission.allow() nor deny().")
        if self._conversion and not self._conversion.response:
            raise RuntimeError("The hook called neither ctx.conversion.succeed() nor fail().")
        return (
            self._admission.response if self._admission else None,
            self._conversion.response if self._conversion else None,
        )
