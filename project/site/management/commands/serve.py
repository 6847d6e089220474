import logging
import os
import shlex
import signal
import sys
from argparse import ArgumentParser
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import connection

from project.accounts.roles import Role
from project.administration.people import FIRST_ADMIN
from project.clusters import access, observing, status
from project.clusters.models import DEFAULT
from project.common import logs
from project.common.errors import Invalid, Problem
from project.maintenance import locks
from project.operations.q2 import pool
from project.operations.run import STOPPING_SECONDS
from project.processes import pulse
from project.runtime import controller, greeting, health, liveness, startup, webserver
from project.runtime.models import Instance
from project.runtime.supervisor import Service, Supervisor
from project.sandbox.cluster import Sandbox
from project.sandbox.layout import POD_GATEWAY
from project.site import example_stack, examples, tasks

log = logging.getLogger(__name__)

ROLES = ["web", "worker", "controller"]


class Command(BaseCommand):
    help = "Migrates the database, then runs the dashboard, the controller and the workers."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--bind", default="127.0.0.1:8000", metavar="HOST:PORT", help="default: %(default)s")
        parser.add_argument("--sandbox", action="store_true", help="start a local cluster and use that")
        parser.add_argument("--examples", type=Path, metavar="DIR", help="with --sandbox: load the examples in DIR")
        parser.add_argument("--role", action="append", choices=ROLES, help="run only this role; may be repeated")
        parser.add_argument("--probes", metavar="HOST:PORT", help="also answer /healthz and /readyz there, in any role")
        parser.add_argument("--observe", action="store_true", help="plan everything, and write nothing to the cluster")
        parser.add_argument(
            "--allow-hooks", action="append", default=[], metavar="PATTERN", help="with --observe: hooks that may run"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        logs.name_process("supervisor", "serve")
        logs.capture_stray_output()
        try:
            self._serve(options)
        except Problem as problem:
            if not logs.is_json():
                raise
            log.error("%s", problem)
            sys.exit(1)

    def _serve(self, options: dict[str, Any]) -> None:
        roles = options["role"] or ROLES
        if options["examples"] and not options["sandbox"]:
            raise Invalid("--examples installs things, so it works only together with --sandbox.")
        settings.OBSERVE = settings.OBSERVE or options["observe"]
        settings.OBSERVED_HOOKS += options["allow_hooks"]
        if options["allow_hooks"] and not observing.is_on():
            raise Invalid("--allow-hooks works only together with --observe. Without that, every hook runs.")
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            listener = stack.enter_context(webserver.listen(options["bind"])) if "web" in roles else None
            probes = options["probes"] and stack.enter_context(webserver.listen(options["probes"], "--probes"))
            stack.enter_context(startup.sole_use_of_sqlite(roles))
            stack.enter_context(locks.shared())
            startup.prepare_database()
            has_stack = {*roles} == {*ROLES} and example_stack.is_wanted(options["examples"])
            with example_stack.starting_sandbox(stack) if has_stack else nullcontext() as staging:
                sandbox = self._start_sandbox(stack) if options["sandbox"] else None
            has_installation = bool(sandbox and self._turn_on_installations(options["examples"], sandbox, roles))
            startup.prepare_clusters(roles)
            if "controller" in roles:
                self._take_charge(sandbox)
            for task in tasks.STARTUP:
                task()
            if options["examples"]:
                examples.load(options["examples"])
            if staging:
                example_stack.register(staging)
            for loaded_once in ("project.asgi", settings.ROOT_URLCONF):
                import_module(loaded_once)

            services = [Service("web", partial(webserver.serve, listener), listener=listener)] if listener else []
            if listener:
                services += [Service(name, run) for name, run in tasks.WEB_SERVICES.items()]
            if probes:
                services.append(Service("probes", partial(health.serve, probes), listener=probes))
            services += _background_services(roles)
            stack.enter_context(pulse.using(liveness.watch("serve")))

            def on_started() -> None:
                self._greet(address := webserver.address(listener) if listener else None, roles, sandbox, staging)
                if staging and address:
                    example_stack.apply_once(options["examples"], address)
                if sandbox and has_installation:
                    examples.load_installations(options["examples"], sandbox)

            Supervisor(services, settings.SHUTDOWN_GRACE + STOPPING_SECONDS + 4).run(
                on_started=on_started,
                on_tick=partial(_revive, sandbox, staging),
            )
            self._say("Quarterdeck has stopped.")

    def _start_sandbox(self, stack: ExitStack) -> Sandbox:
        if settings.SANDBOX_PODS not in ("auto", "real", "simulated"):
            raise Invalid(f"QUARTERDECK_SANDBOX_PODS must be auto, real or simulated, not {settings.SANDBOX_PODS!r}.")
        self._say("Starting the sandbox cluster…")
        pods: Any = settings.SANDBOX_PODS
        sandbox = stack.enter_context(Sandbox(settings.DATA_DIR / "sandbox", pods))
        settings.KUBECONFIG = os.environ["KUBECONFIG"] = str(sandbox.kubeconfig)
        if not sandbox.real_pods and settings.CLICKHOUSE_SQL == "auto":
            settings.CLICKHOUSE_SQL = "off"  # no server answers in a simulated pod
        if sandbox.real_pods and not settings.CLICKHOUSE_NETWORKS:
            settings.CLICKHOUSE_NETWORKS = [POD_GATEWAY]  # the API server's proxy comes from there
        return sandbox

    def _turn_on_installations(self, folder: Path | None, sandbox: Sandbox, roles: list[str]) -> bool:
        """Where the examples have an installation, and it can run."""
        if not folder or not examples.has_installations(folder) or observing.is_on() or "controller" not in roles:
            return False
        if missing := examples.missing_for_installations(sandbox):
            self._say(f"The example installation is left out. {missing}")
            return False
        settings.CONTROLLERS = list(dict.fromkeys([*settings.CONTROLLERS, "installations"]))
        return True

    def _take_charge(self, sandbox: Sandbox | None) -> None:
        status.starting(DEFAULT, is_sandbox=bool(sandbox), simulated_reason=sandbox.simulated_reason if sandbox else "")
        with suppress(Problem):  # the controller reports it, and keeps trying
            access.context(DEFAULT)
        if connection.vendor == "sqlite":  # the data folder's lock shows that the last controller is gone
            Instance.objects.update(controller="")

    def _greet(self, address: str | None, roles: list[str], sandbox: Sandbox | None, staging: Sandbox | None) -> None:
        lines = [f"Quarterdeck is running at {address}" if address else f"Quarterdeck is running: {', '.join(roles)}"]
        password = startup.first_password() if address else None
        if logs.is_json():
            if password and not settings.FIRST_ADMIN_PASSWORD:
                greeting.leave_password(password)
        elif password:
            lines += [f"  Login:    {FIRST_ADMIN}", f"  Password: {password}"]
            lines.append("            (shown only this once)")
        elif address:
            program = shlex.join([sys.executable, sys.argv[0]]) if sys.argv[0].endswith(".py") else "quarterdeck"
            folder = shlex.quote(str(settings.DATA_DIR))
            lines.append(f"  Login:    {FIRST_ADMIN}, with the password from the first start. To set a new one:")
            lines.append(f"            QUARTERDECK_DATA_DIR={folder} {program} changepassword {FIRST_ADMIN}")
        if observing.is_on():
            lines.append("  Mode:     observing; nothing is written to the cluster")
        if sandbox:
            pods = "real pods" if sandbox.real_pods else f"simulated pods. {sandbox.simulated_reason}"
            role = Role.ADMIN if staging else Role.OPERATOR  # only an admin may apply the stack's local chart
            shell_file = shlex.quote(str(examples.write_shell_file(address, role)))
            lines += [f"  Sandbox:  {pods}", f"  kubectl:  source {shell_file}"]
        self._say("\n".join(["", *lines, ""]))

    def _say(self, text: str) -> None:
        if logs.is_json():
            greeting.announce(text.strip())
            return
        self.stdout.write(text + "\n")
        self.stdout.flush()


def _background_services(roles: list[str]) -> list[Service]:
    services = []
    if "controller" in roles:
        services.append(Service("controller", partial(controller.serve, tasks.CONTROLLER), controller.release_lease))
    if "worker" in roles:
        services += [Service(f"worker {name}", partial(_work, name)) for name in settings.WORKER_POOLS]
    for service in services:
        service.pulse = liveness.watch(service.name)
    return services


def _work(name: str) -> None:
    # The web role has a thread for each request, so it alone must not keep connections.
    connection.settings_dict["CONN_MAX_AGE"] = 600
    pool.serve(name)


def _revive(*sandboxes: Sandbox | None) -> None:
    for sandbox in (each for each in sandboxes if each and not each.is_running()):
        log.error("The sandbox has stopped and is started again.")
        try:
            with pulse.resting():
                sandbox.stop()
                sandbox.start()
        except Problem as problem:
            log.error("%s", problem)
