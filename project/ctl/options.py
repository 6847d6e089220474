"""The command line."""

import argparse
import re
from typing import NoReturn

from project.ctl.exits import MEANINGS, Exit, Stop

_ABOUT = """\
Drives a running Quarterdeck. It takes the address from QUARTERDECK_URL and the token from QUARTERDECK_TOKEN,
or both from ~/.config/quarterdeck/ctl.yaml."""
_EXITS = "exit codes:\n" + "\n".join(f"  {code.value}  {meaning}" for code, meaning in MEANINGS.items())
_DEFAULTS = {"url": "", "token_file": "", "ca_file": "", "config": "", "json": False, "retry_for": 120.0}
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_ANSWERS = {
    "approve": "Answer an operation's question with yes, and follow it",
    "skip": "Have an operation go on without what it asks about, and follow it",
}

FILTERS = {
    "releases": ("cluster", "namespace", "status", "health"),
    "modules": (),
    "installations": ("namespace", "state"),
    "operations": ("state", "kind", "target"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Stop(Exit.USAGE, f"{message}. See `{self.prog} --help`.")


def parse(arguments: list[str]) -> argparse.Namespace:
    # Before argparse, whose message would copy the token into a log.
    if any(each.partition("=")[0] == "--token" or re.search(r"\bqd_[\w-]{40}", each) for each in arguments):
        raise Stop(Exit.USAGE, "Others can read a command line. Use QUARTERDECK_TOKEN or --token-file for the token.")
    layout = {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter, "epilog": _EXITS}
    parser = _Parser("quarterdeck ctl", description=_ABOUT, parents=[_common()], **layout)  # type: ignore[arg-type]
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about, parents=[_common()], **layout)  # type: ignore[arg-type]

    for name, filters in FILTERS.items():
        listing = command(name, f"List {name}")
        for field in filters:
            listing.add_argument(f"--{field}", *(["-n"] if field == "namespace" else []))
        listing.add_argument("--limit", type=_number, default=20 if name == "operations" else None, metavar="N")
    plan = command("plan", "Show what an upgrade would change")
    _add_upgrade(plan)
    plan.set_defaults(dry_run=True, plan=None)
    upgrade = command("upgrade", "Upgrade a release")
    _add_upgrade(upgrade)
    _add_change(upgrade)
    rollback = command("rollback", "Roll a release back")
    _add_release(rollback)
    rollback.add_argument("revision", nargs="?", type=_number, help="by default the last earlier one that worked")
    _add_change(rollback)
    wait = command("wait", "Follow an operation to its end")
    wait.add_argument("operation", type=_number)
    _add_waiting(wait)
    for name, about in _ANSWERS.items():
        answer = command(name, about)
        answer.add_argument("operation", type=_number)
        answer.add_argument("--wait-id", metavar="ID", help="answer only this question; needed to approve a loss")
        _add_request(answer)
    cancel = command("cancel", "Cancel an operation, and follow it until it has stopped")
    cancel.add_argument("operation", type=_number)
    cancel.add_argument("--wait-id", metavar="ID", help="cancel only while this question is open")
    _add_request(cancel)
    return argparse.Namespace(**{**_DEFAULTS, **vars(parser.parse_args(arguments or ["--help"]))})


def _common() -> _Parser:
    """Without defaults, so that they count both before and after the command."""
    parser = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    group = parser.add_argument_group("for every command")
    group.add_argument("--url", help="the server, with its prefix if it has one")
    group.add_argument("--token-file", metavar="FILE")
    group.add_argument("--ca-file", metavar="FILE", help="the PEM certificates to trust")
    group.add_argument("--config", metavar="FILE", help="YAML with url, token or token_file, and ca_file")
    group.add_argument("--json", action="store_true", help="print one JSON document")
    group.add_argument("--retry-for", type=_duration, metavar="TIME", help="while the server is away; 2m by default")
    return parser


def _add_release(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("release", type=_release, metavar="[CLUSTER/]NAMESPACE/NAME")
    parser.add_argument("--force-conflicts", action="store_true", help="take over fields that others have changed")
    parser.add_argument("--no-hooks", action="store_true", help="run none of the chart's hooks")
    parser.add_argument("--no-gate", action="store_true", help="succeed without waiting for the pods")
    parser.add_argument("--helm-timeout", type=_duration, metavar="TIME", help="for each hook and the health gate")
    parser.add_argument(
        "--accept-refusal", action="append", default=[], metavar="KIND/NAME", help="go on although a dry run refuses it"
    )
    parser.add_argument("--exit-code", action="store_true", help="exit with 7 if a plan has changes")


def _add_upgrade(parser: argparse.ArgumentParser) -> None:
    _add_release(parser)
    parser.add_argument("--chart", metavar="REPOSITORY/NAME")
    parser.add_argument("--version", help="of the chart")
    parser.add_argument(
        "-f", "--values", action="append", default=[], metavar="FILE", help="replaces all values; later files win"
    )
    parser.add_argument("--reuse-values", action="store_true", help="lay the files over the current values")
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="changes one value")
    parser.add_argument("--set-string", action="append", default=[], metavar="PATH=TEXT")
    parser.add_argument("--crds", choices=("update", "create", "skip"), help="for the chart's crds/; update by default")
    parser.add_argument("--take-ownership", action="store_true", help="take over objects that exist already")
    parser.add_argument("--description", metavar="TEXT", help="for the release's history")


def _add_change(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only show the plan")
    parser.add_argument("--plan", metavar="ID", help="apply exactly this plan, unless it is stale")
    _add_request(parser)


def _add_request(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--idempotency-key", type=_key, metavar="KEY", help="makes a rerun of the command harmless")
    parser.add_argument("--no-wait", action="store_true", help="print the operation's id and leave")
    _add_waiting(parser)


def _add_waiting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=_duration, default=1800.0, metavar="TIME", help="30m by default")
    parser.add_argument("--wait-for-approval", action="store_true", help="instead of exiting with 4")


def _release(text: str) -> str:
    """Its path in the API."""
    if not (match := re.fullmatch(f"(?:({_NAME})/)?({_NAME})/({_NAME})", text.strip())):
        raise argparse.ArgumentTypeError("name a release like shop/storefront or staging/shop/storefront")
    return f"/clusters/{match[1] or 'default'}/releases/{match[2]}/{match[3]}"


def _number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _duration(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[hms])+|[0-9]{1,9}(\.[0-9]+)?", text := text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90, 90s, 5m or 1h30m")
    return sum(float(number) * {"h": 3600, "m": 60}.get(unit, 1) for number, unit in re.findall(r"([0-9.]+)(.?)", text))


def _key(text: str) -> str:
    if not re.fullmatch(r"[ -~]{1,255}", text := text.strip()):
        raise argparse.ArgumentTypeError("a key is 1 to 255 printable ASCII characters")
    return text
