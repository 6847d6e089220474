"""The `@hook` decorator."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modules_app.sdk.bindings import Binding, Conversion, Kubernetes, Mutating, RateLimit, Schedule, Validating
from modules_app.sdk.context import Context
from modules_app.sdk.documents import given
from project.common.trees import Tree

Function = Callable[[Context], None]


@dataclass(frozen=True)
class Hook:
    function: Function
    config: Tree  # the answer to --config

    def __call__(self, context: Context) -> None:
        self.function(context)


def hook(
    *,
    on_startup: int | None = None,
    before_all: int | None = None,
    after_all: int | None = None,
    before_helm: int | None = None,
    after_helm: int | None = None,
    before_delete_helm: int | None = None,
    after_delete_helm: int | None = None,
    kubernetes: Sequence[Kubernetes] = (),
    schedule: Sequence[Schedule] = (),
    validating: Sequence[Validating] = (),
    mutating: Sequence[Mutating] = (),
    conversion: Sequence[Conversion] = (),
    rate_limit: RateLimit | None = None,
) -> Callable[[Function], Hook]:
    """Makes a function the hook of its file. Each number is its place in the order of that binding."""
    watches = [binding.name for binding in kubernetes]
    names = [*watches, *(binding.name for binding in schedule)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two bindings are named `{repeated[0]}`. Snapshots and binding changes go by name.")

    def entries(bindings: Sequence[Binding]) -> list[Tree] | None:
        return [binding.entry(watches) for binding in bindings] or None

    config = given(
        onStartup=on_startup,
        beforeAll=before_all,
        afterAll=after_all,
        beforeHelm=before_helm,
        afterHelm=after_helm,
        beforeDeleteHelm=before_delete_helm,
        afterDeleteHelm=after_delete_helm,
        kubernetes=entries(kubernetes),
        schedule=entries(schedule),
        kubernetesValidating=entries(validating),
        kubernetesMutating=entries(mutating),
        kubernetesCustomResourceConversion=entries(conversion),
    )
    if not config:
        raise ValueError("@hook needs a binding, such as before_helm=10.")
    config = given(configVersion="v1", **config, settings=rate_limit.entry() if rate_limit else None)

    def declare(function: Function) -> Hook:
        deferring = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(defers(function) for defers in deferring):  # a call would succeed without running it
            raise TypeError("A hook is a plain function: neither async nor a generator.")
        return Hook(function, config)

    return declare
