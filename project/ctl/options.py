"""The command line."""

import argparse
import re
from collections.abc import Callable
from typing import NoReturn

from project.ctl import arguments
from project.ctl.arguments import duration, filled, number
from project.ctl.exits import MEANINGS, Exit, Stop

_ABOUT = """\
Drives a running Quarterdeck. It takes the address from QUARTERDECK_URL and the token from QUARTERDECK_TOKEN,
or both from ~/.config/quarterdeck/ctl.yaml."""
_EXITS = "exit codes:\n" + "\n".join(f"  {code.value}  {meaning}" for code, meaning in MEANINGS.items())
_DEFAULTS = {
    **dict.fromkeys(("url", "token_file", "ca_file", "config"), ""),
    "json": False,
    "retry_for": 120.0,
    "format": "text",
    "wait_id": None,
}
_RELEASE = "[CLUSTER/]NAMESPACE/NAME"
_ANSWERS = {
    "approve": "Answer an operation's question with yes, and follow it",
    "skip": "Have an operation go on without what it asks about, and follow it",
}
_STEERING = {
    "pause": "Pause an operation, and follow it until its running step has finished",
    "resume": "Let a paused operation go on, and follow it",
    "retry": "Take a failed or cancelled operation up again, and follow it",
}

FILTERS = {
    "releases": ("cluster", "namespace", "status", "health"),
    "modules": (),
    "installations": ("namespace", "state"),
    "operations": ("state", "kind", "target"),
}
CHANGE_FILTERS = {
    "since": "a time in UTC, or a duration before now such as 1h",
    "until": "as --since",
    "cluster": None,
    "namespace": None,
    "kind": "such as release, module-settings or drift",
    "by": "a name, or outside, controller or hook",
    "target": "such as release:default/shop/web or module:gateway",
}

_Command = Callable[[str, str], argparse.ArgumentParser]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Stop(Exit.USAGE, f"{message}. See `{self.prog} --help`.")


def parse(words: list[str]) -> argparse.Namespace:
    # Before argparse, whose message would copy the token into a log.
    if any(each.partition("=")[0] == "--token" or re.search(r"\bqd_[\w-]{40}", each) for each in words):
        raise Stop(Exit.USAGE, "Others can read a command line. Use QUARTERDECK_TOKEN or --token-file for the token.")
    layout = {
        "allow_abbrev": False,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "epilog": _EXITS,
        "parents": [_common()],
    }
    parser = _Parser("quarterdeck ctl", description=_ABOUT, **layout)  # type: ignore[arg-type]
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about, **layout)  # type: ignore[arg-type]

    for add in (
        _add_lists,
        _add_release_changes,
        _add_release_reads,
        _add_sources,
        _add_stacks,
        _add_rollouts,
        _add_steering,
    ):
        add(command)
    _add_timeline(command)
    given = argparse.Namespace(**{**_DEFAULTS, **vars(parser.parse_args(words or ["--help"]))})
    if given.json and given.format == "markdown":
        parser.error("--json and --format markdown exclude each other")
    given.json = given.json or given.format == "json"
    return given


def _common() -> _Parser:
    """Without defaults, so that they count both before and after the command."""
    parser = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    group = parser.add_argument_group("for every command")
    group.add_argument("--url", help="the server, with its prefix if it has one")
    group.add_argument("--token-file", metavar="FILE")
    group.add_argument("--ca-file", metavar="FILE", help="the PEM certificates to trust")
    group.add_argument("--config", metavar="FILE", help="YAML with url, token or token_file, and ca_file")
    group.add_argument("--json", action="store_true", help="print one JSON document")
    group.add_argument("--retry-for", type=duration, metavar="TIME", help="while the server is away; 2m by default")
    return parser


def _add_lists(command: _Command) -> None:
    for name, filters in FILTERS.items():
        listing = command(name, f"List {name}")
        for field in filters:
            listing.add_argument(f"--{field}", *(["-n"] if field == "namespace" else []))
        listing.add_argument("--limit", type=number, default=20 if name == "operations" else None, metavar="N")


def _add_release_changes(command: _Command) -> None:
    plan = command("plan", "Show what an upgrade would change")
    _add_upgrade(plan)
    plan.set_defaults(dry_run=True, plan=None)
    install = command("install", "Install a chart")
    _add_deploy(install)
    install.add_argument("named_chart", nargs="?", type=filled, metavar="CHART", help="the same as --chart")
    upgrade = command("upgrade", "Upgrade a release")
    _add_upgrade(upgrade)
    rollback = command("rollback", "Roll a release back")
    _add_applying(rollback)
    rollback.add_argument("revision", nargs="?", type=number, help="by default the last earlier one that worked")
    uninstall = command("uninstall", "Uninstall a release")
    _add_release(uninstall)
    uninstall.add_argument("--keep-history", action="store_true", help="keep its records, for a later rollback")
    repair = command("repair-record", "Add a revision that names no API which the cluster has dropped")
    repair.add_argument("release", type=arguments.release, metavar=_RELEASE)
    repair.set_defaults(accept_refusal=[])
    _add_showing(repair)
    for change in (install, upgrade, rollback, uninstall, repair):
        _add_change(change)


def _add_release_reads(command: _Command) -> None:
    history = command("history", "List a release's revisions")
    history.add_argument("release", type=arguments.release, metavar=_RELEASE)
    history.add_argument("--limit", type=number, metavar="N", help="only the newest")
    values = command("values", "Print the values that a release was given")
    values.add_argument("release", type=arguments.release, metavar=_RELEASE)
    values.add_argument("--revision", type=number, metavar="N")
    values.add_argument("-a", "--all", action="store_true", help="with the chart's defaults")
    values.add_argument("--reveal", action="store_true", help="with secrets in clear; this is audited")
    compare = command("compare", "Show how the chart, values and objects of two releases differ")
    compare.add_argument("releases", nargs=2, type=arguments.release, metavar=_RELEASE)
    _add_showing(compare)
    preflight = command("preflight", "List the releases and modules that a later Kubernetes would break")
    preflight.add_argument("--kube-version", type=arguments.kube_version, required=True, metavar="VERSION")
    preflight.add_argument("--cluster", type=arguments.name, default="default", metavar="NAME")
    preflight.add_argument("-n", "--namespace", type=arguments.name, help="by default all")


def _add_sources(command: _Command) -> None:
    listing = command("module-sources", "List the module sources, or the versions of one")
    listing.add_argument("name", nargs="?", type=arguments.name, metavar="NAME")
    for name, about, version in (
        ("upgrade-source", "Install a version of a module source", "a tag, a branch, a commit or a digest"),
        ("rollback-source", "Take a module source back to an earlier version", "by default the previous one"),
    ):
        change = command(name, about)
        change.add_argument("name", type=arguments.name, metavar="NAME")
        change.add_argument("version", nargs="?", type=filled, metavar="VERSION", help=version)
        change.add_argument(
            "--accept-refusal", action="append", default=[], metavar="KIND/NAME", help="go on despite it"
        )
        _add_showing(change)
        _add_change(change)


def _add_stacks(command: _Command) -> None:
    diff = command("diff", "Show what applying a stack would change in every cluster")
    _add_stack(diff, required=True)
    diff.set_defaults(dry_run=True, plan=None)
    apply = command("apply", "Roll a stack out, and follow it")
    _add_stack(apply, required=False)
    _add_change(apply)
    stacks = command("stacks", "List the stacks, or the releases of one, and whether they are in sync")
    stacks.add_argument("name", nargs="?", type=arguments.name, metavar="NAME")
    stacks.add_argument("--exit-code", action="store_true", help="exit with 7 unless all is in sync")
    export = command("export", "Print a stack file of what runs now")
    export.add_argument("--cluster", type=arguments.name, default="default", metavar="NAME")
    export.add_argument("-n", "--namespace", type=arguments.name, help="by default all")
    export.add_argument("--name", type=arguments.name, help="of the stack")


def _add_stack(parser: argparse.ArgumentParser, *, required: bool) -> None:
    source = parser.add_mutually_exclusive_group(required=required)
    source.add_argument("-f", "--file", type=filled, action=_Once, help="a stack file; - is standard input")
    source.add_argument("--helmfile", type=filled, action=_Once, metavar="FILE", help="read with your own helmfile")
    group = parser.add_argument_group("with --helmfile")
    group.add_argument("-e", "--environment", type=filled, action=_Once, metavar="ENV")
    group.add_argument("--cluster", type=arguments.name, action=_Once, metavar="NAME")
    group.add_argument("--name", type=arguments.name, help="of the stack; by default made from the helmfile's folder")
    parser.add_argument("--prune", action="store_true", help="uninstall the releases that have left the stack")
    _add_formats(parser)


class _Once(argparse.Action):
    """For what could be taken to add up, as Helm's -f does."""

    def __call__(self, parser: argparse.ArgumentParser, given: argparse.Namespace, value: object, *_: object) -> None:
        if getattr(given, self.dest) is not None:
            raise argparse.ArgumentError(self, "give it only once")
        setattr(given, self.dest, value)


def _add_rollouts(command: _Command) -> None:
    promote = command("promote", "Roll a chart version out to one release, stage by stage")
    promote.add_argument("release", nargs="?", type=arguments.release_anywhere, metavar="NAMESPACE/NAME")
    promote.add_argument("--version", type=filled, help="of the chart")
    promote.add_argument("--chart", type=filled, metavar="REPOSITORY/NAME")
    promote.add_argument(
        "--stage",
        action="append",
        type=arguments.stage,
        default=[],
        metavar="LABEL=VALUE[,…][:SETTING,…]",
        help="one for each stage, in order; its own settings are soak=TIME, tests, at-once=N, approval and name=NAME",
    )
    promote.add_argument("--soak", type=arguments.soak, metavar="TIME", help="how long every stage must stay healthy")
    promote.add_argument("--tests", action="store_true", help="run the chart's tests in every stage")
    promote.add_argument("--at-once", type=number, metavar="N", help="how many clusters of a stage change together")
    promote.add_argument("--approval", action="store_true", help="ask before every stage but the first")
    promote.add_argument("--on-failure", choices=("stop", "rollback"), help="stop by default")
    undo = command("undo", "Put back what a rollout has changed, and follow that")
    undo.add_argument("operation", type=number)
    for rollout in (promote, undo):
        _add_formats(rollout)
        _add_change(rollout)


def _add_timeline(command: _Command) -> None:
    changes = command("changes", "List what has changed, whoever changed it, or show one change")
    changes.add_argument("change", nargs="?", type=number, metavar="ID")
    for name, about in CHANGE_FILTERS.items():
        changes.add_argument(f"--{name}", *(["-n"] if name == "namespace" else []), type=filled, help=about)
    changes.add_argument("--limit", type=number, default=50, metavar="N", help="50 by default")
    changes.add_argument("--diff", action="store_true", help="show each one's diff")
    changes.add_argument("--full", action="store_true", help="unfold long diffs")
    revert = command("revert", "Revert a change of the timeline, and follow that")
    revert.add_argument("change", type=number, metavar="ID")
    revert.add_argument(
        "--accept-refusal", action="append", default=[], metavar="KIND/NAME", help="go on although a dry run refuses it"
    )
    revert.add_argument("--force-conflicts", action="store_true", help="take over fields that others have changed")
    _add_showing(revert)
    _add_change(revert)


def _add_steering(command: _Command) -> None:
    wait = command("wait", "Follow an operation to its end")
    wait.add_argument("operation", type=number)
    _add_waiting(wait)
    cancel = {"cancel": "Cancel an operation, and follow it until it has stopped"}
    for name, about in (_ANSWERS | cancel | _STEERING).items():
        steer = command(name, about)
        steer.add_argument("operation", type=number)
        if name in _ANSWERS:
            steer.add_argument("--wait-id", metavar="ID", help="answer only this question; needed to approve a loss")
        elif name in cancel:
            steer.add_argument("--wait-id", metavar="ID", help="cancel only while this question is open")
        _add_request(steer)


def _add_release(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("release", type=arguments.release, metavar=_RELEASE)
    parser.add_argument(
        "--accept-refusal", action="append", default=[], metavar="KIND/NAME", help="go on although a dry run refuses it"
    )
    _add_showing(parser)


def _add_applying(parser: argparse.ArgumentParser) -> None:
    _add_release(parser)
    parser.add_argument("--force-conflicts", action="store_true", help="take over fields that others have changed")
    parser.add_argument("--no-hooks", action="store_true", help="run none of the chart's hooks")
    parser.add_argument("--no-gate", action="store_true", help="succeed without waiting for the pods")
    parser.add_argument("--helm-timeout", type=duration, metavar="TIME", help="for each hook and the health gate")


def _add_deploy(parser: argparse.ArgumentParser, files: str = "later files win") -> None:
    _add_applying(parser)
    parser.add_argument("--chart", metavar="REPOSITORY/NAME")
    parser.add_argument("--version", help="of the chart")
    parser.add_argument("-f", "--values", action="append", default=[], metavar="FILE", help=files)
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="changes one value")
    parser.add_argument("--set-string", action="append", default=[], metavar="PATH=TEXT")
    parser.add_argument("--crds", choices=("update", "create", "skip"), help="for the chart's crds/; update by default")
    parser.add_argument("--take-ownership", action="store_true", help="take over objects that exist already")
    parser.add_argument("--description", metavar="TEXT", help="for the release's history")


def _add_upgrade(parser: argparse.ArgumentParser) -> None:
    _add_deploy(parser, files="replaces all values; later files win")
    parser.add_argument("--reuse-values", action="store_true", help="lay the files over the current values")


def _add_showing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--exit-code", action="store_true", help="exit with 7 if there are changes to show")
    parser.add_argument("--full", action="store_true", help="unfold long diffs")


def _add_formats(parser: argparse.ArgumentParser) -> None:
    _add_showing(parser)
    parser.add_argument("--format", choices=("text", "json", "markdown"), default="text", help="of the plan")


def _add_change(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only show the plan")
    parser.add_argument("--plan", type=filled, metavar="ID", help="apply exactly this plan, unless it is stale")
    _add_request(parser)


def _add_request(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--idempotency-key", type=arguments.key, metavar="KEY", help="makes a rerun of the command harmless"
    )
    parser.add_argument("--no-wait", action="store_true", help="print the operation's id and leave")
    _add_waiting(parser)


def _add_waiting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=duration, default=1800.0, metavar="TIME", help="30m by default")
    parser.add_argument("--wait-for-approval", action="store_true", help="instead of exiting with 4")
