"""The commands that change one release."""

from argparse import Namespace

from project.common.errors import Invalid
from project.common.trees import Tree, merge
from project.ctl import operations, stack_files, values
from project.ctl.client import Client
from project.ctl.exits import Exit


def install(client: Client, given: Namespace) -> Exit:
    if given.named_chart and given.chart is not None:
        raise Invalid("Name the chart only once.")
    given.chart = given.named_chart or given.chart
    if given.chart is None and not given.plan:
        raise Invalid("Name the chart, as in `install shop/storefront public/nginx`.")
    cluster, namespace, name = given.release
    body = {"namespace": namespace, "name": name, **_deploying(given)}
    return _change(client, given, f"/clusters/{cluster}/releases", body)


def upgrade(client: Client, given: Namespace) -> Exit:
    if (body := _deploying(given))["values"] is not None:
        body["reuse_values"] = given.reuse_values or not given.values or None
    return _change(client, given, f"{given.release.path}/upgrade", body)


def roll_back(client: Client, given: Namespace) -> Exit:
    return _change(client, given, f"{given.release.path}/rollback", {"revision": given.revision, **_applying(given)})


def uninstall(client: Client, given: Namespace) -> Exit:
    return _change(client, given, f"{given.release.path}/uninstall", {"keep_history": given.keep_history or None})


def repair_record(client: Client, given: Namespace) -> Exit:
    return _change(client, given, f"{given.release.path}/repair-record", {})


def _deploying(given: Namespace) -> Tree:
    if stack_files.is_local(given.chart):
        raise Invalid(f"{given.chart} is on this machine. Upload it first, or name it in a stack file for `apply`.")
    layers = [
        values.from_files(given.values),
        *(values.assignment(text, typed=True) for text in given.set),
        *(values.assignment(text, typed=False) for text in given.set_string),
    ]
    return {
        **{field: getattr(given, field) for field in ("chart", "version", "crds", "description")},
        "take_ownership": given.take_ownership or None,
        "values": merge(*layers) if given.values or given.set or given.set_string else None,
        **_applying(given),
    }


def _applying(given: Namespace) -> Tree:
    switches = {switch: getattr(given, switch) or None for switch in ("force_conflicts", "no_hooks")}
    return {**switches, "wait": False if given.no_gate else None, "timeout": given.helm_timeout}


def _change(client: Client, given: Namespace, path: str, body: Tree) -> Exit:
    body = {**body, "plan": given.plan, "accept_refusals": given.accept_refusal or None}
    # An unset variable in a pipeline must not turn "this version" into "any".
    if empty := [field for field, value in body.items() if isinstance(value, str) and not value.strip()]:
        raise Invalid(f"--{empty[0]} is empty.")
    body = {field: value for field, value in body.items() if value is not None}
    operations.require_no_plan_options(given)
    if not given.dry_run:
        return operations.started(client, given, client.change(path, body, given.idempotency_key))
    from project.ctl import previews  # reading a plan takes pydantic, which is slow to import

    return previews.of_release(client.preview(path, body), given)
