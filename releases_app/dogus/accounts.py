"""Service accounts: credentials that one dogu, the producer, makes for another.

Making one twice may reset a password or replace a database, so a command is recorded in the cluster before it runs.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from django.conf import settings
from django.utils import timezone

from project.common.errors import Conflict, Problem
from project.common.trees import Tree, at, mappings_at, merge
from project.kube import exec
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError
from project.kube.status_fields import is_going
from project.operations.kinds import Done, Wait, ask
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.dogus.desired import objects
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.descriptor_fields import ServiceAccount
from releases_app.dogus.observed.configuration import Config, Store

CREATE, REMOVE = "service-account-create", "service-account-remove"
COMMAND_SECONDS = 90
# For a step that calls `ensure` or `remove`. Each call runs one command at most.
STEP_TIMEOUT = COMMAND_SECONDS + 90
LOOK_SECONDS = 2

_LINE = re.compile(r"([\w.-]{1,100}(?:/[\w.-]{1,100}){0,9})\s*:(.*)")


class AccountFailed(Problem):
    code = "service-account-failed"
    title = "A dogu's service account command failed"


def ensure(
    run: Run, client: KubeClient, resource: Tree, descriptor: Descriptor, installed: Mapping[str, Descriptor]
) -> Done | Wait:
    """Also makes the dogu's empty configuration. `installed` holds the namespace's dogus by simple name."""
    store = Store(client, resource)
    run.check()
    store.create_if_absent()
    config, notes, missing = store.read(), [], []
    for each in _between_dogus(descriptor):
        if config.entries.get(_key(each)):
            notes.append(f"It has an account at {each.type}.")
        elif each.type in installed:
            _require_command(installed[each.type], CREATE)
            missing.append(_Account(run, client, store, resource, each, installed[each.type]))
        elif {need.optional for need in descriptor.needs if need.name == each.type} == {True}:
            notes.append(f"It has no account at {each.type}, which is optional and not installed.")
        else:
            raise Conflict(f"{descriptor.name} needs a service account at {each.type}, which is not installed.")
    if missing:
        return missing[0].create(config) or _next(missing[1:]) or ensure(run, client, resource, descriptor, installed)
    notes += (
        f"It gets no account at the {each.kind} {each.type}: only dogus are asked for accounts."
        for each in descriptor.service_accounts
        if each.kind not in ("dogu", "k8s") and not config.entries.get(_key(each))
    )
    return Done(" ".join(notes) or "It needs no service accounts.")


def kept_by(
    client: KubeClient, resource: Tree, descriptor: Descriptor, installed: Mapping[str, Descriptor]
) -> list[str]:
    """The producers at which `remove` would run a command."""
    present = _present(descriptor, Store(client, resource).read())
    return [each.type for each in present if (producer := installed.get(each.type)) and producer.command(REMOVE)]


def _present(descriptor: Descriptor, config: Config) -> list[ServiceAccount]:
    return [each for each in _between_dogus(descriptor) if _key(each) in config.entries or each.type in config.started]


def remove(
    run: Run, client: KubeClient, resource: Tree, descriptor: Descriptor, installed: Mapping[str, Descriptor]
) -> Done | Wait:
    """A producer may delete the dogu's data with the account, as PostgreSQL drops its database."""
    store = Store(client, resource)
    present = _present(descriptor, store.read())
    removable = [
        _Account(run, client, store, resource, each, producer)
        for each in present
        if (producer := installed.get(each.type)) and producer.command(REMOVE)
    ]
    if removable:
        return removable[0].remove() or _next(removable[1:]) or remove(run, client, resource, descriptor, installed)
    # These credentials stay, since they still work if the producer comes back with its data.
    kept = (f"The account at {each.type} stays: that dogu is not installed, or has no {REMOVE}." for each in present)
    return Done(" ".join(kept) or "It has no service accounts left.")


def parse_output(output: bytes) -> Tree:
    """`key: value` lines, where a slash nests keys. Other lines are a script's chatter."""
    lines = (_LINE.fullmatch(line.strip()) for line in output.decode("utf-8-sig", errors="replace").split("\n"))
    return merge(*(_nested(found[1].split("/"), found[2].strip()) for found in lines if found))


def _nested(path: list[str], value: str) -> Tree:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}


def _between_dogus(descriptor: Descriptor) -> list[ServiceAccount]:
    """One for each producer, because the credentials are stored under its name."""
    first: dict[str, ServiceAccount] = {}
    for each in descriptor.service_accounts:
        if each.kind == "dogu":
            first.setdefault(each.type, each)
    return list(first.values())


def _key(account: ServiceAccount) -> str:
    return f"sa-{account.type}"


def _require_command(producer: Descriptor, name: str) -> str:
    if not (command := producer.command(name)):
        raise Conflict(f"{producer.name} {producer.version} is asked for a service account, but has no {name} command.")
    return command


def _next(others: list["_Account"]) -> Wait | None:
    """Each command gets a step's whole deadline."""
    return Wait(f"The account at {others[0].wanted.type} is next.", 0.1, keep_lanes=True) if others else None


@dataclass
class _Account:
    run: Run
    client: KubeClient
    store: Store
    consumer: Tree
    wanted: ServiceAccount
    producer: Descriptor

    def create(self, config: Config) -> Wait | None:
        name = self.wanted.type
        if (since := config.started.get(name)) and not self.run.answer_to(question := f"account/{name}/{since}"):
            text = (
                f"{name} was asked for an account at {since}, but no credentials were stored, so the account may "
                f"exist. Ask again, or put them under {_key(self.wanted)} in the Secret {self.store.name}."
            )
            return ask(Question(Type.ACCOUNT, question, text, Choice(f"Ask {name} again")), 30, keep_lanes=True)
        if isinstance(pod := self._ready_pod(), Wait):
            return pod
        self.run.check()
        self.store.change(lambda config: config.started.update({name: timezone.now().isoformat()}))
        try:
            output = self._execute(pod, CREATE)
        except (AccountFailed, ApiError):  # it has ended, or the cluster refused to start it
            self.store.change(lambda config: config.started.pop(name, None))
            raise
        if not (credentials := parse_output(output)):
            raise AccountFailed(f"The {CREATE} command of {name} succeeded, but printed no `key: value` line.")
        self._settle(credentials)
        self.run.log(f"{name} made an account, which is stored in the Secret {self.store.name}.")
        return None

    def remove(self) -> Wait | None:
        if isinstance(pod := self._ready_pod(), Wait):
            return pod
        self._execute(pod, REMOVE)
        self._settle(None)
        self.run.log(f"{self.wanted.type} removed the account.")
        return None

    def _settle(self, credentials: Tree | None) -> None:
        def edit(config: Config) -> None:
            config.started.pop(self.wanted.type, None)
            config.entries.pop(_key(self.wanted), None)
            if credentials:
                config.entries[_key(self.wanted)] = credentials

        self.store.change(edit)

    def _ready_pod(self) -> Tree | Wait:
        path = resource_path("v1", "pods", self.consumer["metadata"]["namespace"])
        for pod in self.client.items(path, {"labelSelector": f"{objects.NAME_LABEL}={self.wanted.type}"}):
            conditions = {each.get("type"): each.get("status") for each in mappings_at(pod, "status", "conditions")}
            is_running = at(pod, "status", "phase") == "Running" and not is_going(pod)
            if is_running and conditions.get("Ready") == "True":
                return pod
        reason = f"{self.wanted.type}, which keeps the service account, has no ready pod."
        return Wait(reason, LOOK_SECONDS, keep_lanes=True, give_up_after=settings.DOGU_GATE_TIMEOUT)

    def _execute(self, pod: Tree, name: str) -> bytes:
        """What it prints holds credentials, and goes to no log and no message."""
        command = [_require_command(self.producer, name), *self.wanted.params, self.consumer["metadata"]["name"]]
        place = f"of {self.wanted.type} in the pod {pod['metadata']['name']}"
        self.run.log(f"Running the {name} command {place}.")
        try:
            result = exec.run(self.client, pod, command, timeout=COMMAND_SECONDS, check=self.run.check)
        except exec.TimedOut:
            raise
        except exec.ExecFailed as failure:
            if "unable to start container process" not in str(failure):
                raise
            raise AccountFailed(f"The {name} command {place} cannot start. {failure}") from None
        if result.exit_code:
            raise AccountFailed(
                f"The {name} command {place} ended with exit code {result.exit_code}. "
                "Its output is not kept, because it may hold credentials."
            )
        return result.stdout
