"""Prints a plan, and says what it means for the exit code."""

from argparse import Namespace

from project.common.trees import Tree
from project.ctl import markdown, plans, rollout_plans, terminal, text
from project.ctl.exits import Exit
from project.operations.planning import Plan
from project.operations.rollouts import RolloutPlan


def of_release(shown: Tree, given: Namespace) -> Exit:
    plan = Plan.read(shown)
    if given.json:
        terminal.document(shown)
    else:
        terminal.say("\n".join(plans.lines(plan, full=given.full)))
    return _code(given, is_refused=plans.is_refused(plan, given.accept_refusal), has_changes=plans.has_changes(plan))


def of_rollout(shown: Tree, given: Namespace) -> Exit:
    plan = RolloutPlan.read(shown)
    report = rollout_plans.report(plan, full=given.full)
    if given.json:
        terminal.document(shown)
    else:
        terminal.say(markdown.of(report) if given.format == "markdown" else text.of(report))
    return _code(given, is_refused=bool(report.refusals), has_changes=any(each.is_changed for each in plan.releases))


def _code(given: Namespace, *, is_refused: bool, has_changes: bool) -> Exit:
    return Exit.REFUSED if is_refused else Exit.HAS_CHANGES if given.exit_code and has_changes else Exit.OK
