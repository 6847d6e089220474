"""kubectl, Helm and our client get the same kubeconfig. They must fare alike, as the same user, by the same way."""

import os
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

import pytest

from project.accounts.roles import COMMAND_LINE
from project.administration import clusters
from project.clusters import access
from project.common.errors import Problem
from project.kube import exec as pod_exec
from project.kube import plugins
from project.kube.errors import ApiError
from project.processes import children, tools
from releases_app.helm.failures import HelmFailed
from tests.project.kube import gateways
from tests.project.kube.authorities import CLIENT, ROOT, inline, issue, shapes
from tests.support.cluster import helm_binary
from tests.support.waiting import eventually

SECRETS, POD = "/api/v1/namespaces/default/secrets", "/api/v1/namespaces/default/pods/absent"
LOGIN = f"{quote(gateways.PROXY_USER, safe='')}:{quote(gateways.PROXY_PASSWORD, safe='')}@"
EXPIRED = "Error: your session has expired. Run `cloud login`"
ALLOWED, FORBIDDEN, UNAUTHORIZED, THROTTLED, UNSENT = "allowed", "forbidden", "unauthorized", "throttled", "unsent"
BY_STATUS = {200: ALLOWED, 404: ALLOWED, 401: UNAUTHORIZED, 403: FORBIDDEN, 429: THROTTLED}
# Quarterdeck's own surroundings, which must not make its Helm differ from kubectl.
AMBIENT = {"HELM_KUBETOKEN": "ambient", "HELM_KUBEASUSER": "ambient", "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "true"}


@dataclass
class Case:
    outcome: str
    user: Callable = lambda site: None
    cluster: Callable = lambda site: {}
    shape: str | None = "usual"
    we_say: str = ""
    all_say: str = ""
    proxy: str = ""  # its scheme, and what follows that up to the host
    environment: dict = field(default_factory=dict)
    throttled: int = 0
    hangs: bool = False
    is_uploaded: bool = False


def with_token(**fields):
    return lambda site: {"token": site.token, **fields}


def named(host, **fields):
    return lambda site: {"server": site.front.url.replace("127.0.0.1", host), **fields}


def with_a_namesake(order):
    renewed = issue("kubernetes", is_authority=True, is_old=True)
    return lambda site: {"certificate-authority-data": inline("".join([site.authority, renewed.pem][::order]))}


def working_plugin(site, **status):
    return site.plugin(site.prints(token=site.token, **status))


def inquisitive_plugin(site):
    checks = f'[ "$1|$REGION" = "two words|north" ] && echo "$KUBERNETES_EXEC_INFO" | grep -qF {site.front.url}'
    fields = {"args": ["two words"], "env": [{"name": "REGION", "value": "north"}], "provideClusterInfo": True}
    return site.plugin(f"{checks} && {site.prints(token=site.token)}", **fields)


PAIR = {"client-certificate-data": inline(CLIENT.pem), "client-key-data": inline(CLIENT.key_pem)}
NO_AUTHORITY = {"certificate-authority-data": None}
EVERY_AS = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "system:masters"], "as-user-extra": {"a.io/b": ["c", "d"]}}
BETA = "client.authentication.k8s.io/v1beta1"
CASES = {
    "a token": Case(ALLOWED),
    "a wrong token": Case(UNAUTHORIZED, lambda site: {"token": "wrong"}),
    "a token file wins over a token": Case(
        ALLOWED, lambda site: {"token": "wrong", "tokenFile": site.file("token", f"{site.token}\n")}
    ),
    "a missing token file": Case(UNSENT, lambda site: {"tokenFile": "gone"}, we_say="gone: No such file"),
    "a client certificate": Case(ALLOWED, lambda site: PAIR),
    "a client certificate with another's key": Case(
        UNSENT, lambda site: PAIR | {"client-key-data": inline(ROOT.key_pem)}, we_say="KEY_VALUES_MISMATCH"
    ),
    "no token goes out without TLS": Case(UNAUTHORIZED, shape=None),
    "a plugin": Case(ALLOWED, inquisitive_plugin),
    "a plugin of v1beta1": Case(
        ALLOWED, lambda site: site.plugin(site.prints(BETA, token=site.token), apiVersion=BETA)
    ),
    "a plugin that gives a certificate": Case(
        ALLOWED, lambda site: site.plugin(site.prints(clientCertificateData=CLIENT.pem, clientKeyData=CLIENT.key_pem))
    ),
    "a plugin whose tokens have expired on arrival": Case(
        ALLOWED, lambda site: working_plugin(site, expirationTimestamp="2020-01-01T00:00:00Z")
    ),
    "a plugin whose tokens are refused": Case(UNAUTHORIZED, lambda site: site.plugin(site.prints(token="wrong"))),
    "a plugin that fails": Case(UNSENT, lambda site: site.plugin(f"echo '{EXPIRED}' >&2; exit 3"), all_say=EXPIRED),
    "a plugin that hangs": Case(
        UNSENT,
        lambda site: site.plugin("echo Open your browser >&2; exec sleep 600"),
        we_say="did not finish within 1 s. It said: Open your browser",
        hangs=True,
    ),
    "a plugin that is not installed": Case(
        UNSENT, lambda site: site.plugin("", command="absent-login", installHint="Ask for it."), all_say="Ask for it."
    ),
    "a plugin that prints something else": Case(
        UNSENT, lambda site: site.plugin(f"echo {site.token}"), we_say="did not print an ExecCredential"
    ),
    "a plugin that prints no token": Case(UNSENT, lambda site: site.plugin(site.prints()), we_say="neither a token"),
    "a plugin that needs a terminal": Case(
        UNSENT, lambda site: site.plugin(site.prints(token=site.token), interactiveMode="Always"), all_say="interactive"
    ),
    "a token wins over a plugin": Case(ALLOWED, lambda site: {"token": site.token, **site.plugin("exit 1")}),
    "a certificate wins over a plugin": Case(ALLOWED, lambda site: PAIR | site.plugin("exit 1")),
    **{f"{name} authority": Case(ALLOWED, shape=name) for name in ("old", "1024 bits", "intermediate", "self-signed")},
    **{
        f"two old authorities of one name, with the right one {place}": Case(
            ALLOWED, cluster=with_a_namesake(order), shape="old"
        )
        for place, order in {"first": 1, "last": -1}.items()
    },
    "a foreign authority": Case(UNSENT, shape="foreign", we_say="certificate verify failed"),
    "an expired certificate": Case(UNSENT, shape="expired", all_say="expired"),
    "a certificate for another name": Case(UNSENT, shape="other name", all_say="127.0.0.1"),
    "a name only in the subject": Case(UNSENT, cluster=named("localhost"), shape="common name only"),
    "tls-server-name": Case(ALLOWED, cluster=lambda site: {"tls-server-name": "inner.localhost"}, shape="other name"),
    "an authority in a file with comments": Case(
        ALLOWED,
        cluster=lambda site: NO_AUTHORITY | {"certificate-authority": site.file("ca", f"# Főtanúsítvány\n{ROOT.pem}")},
    ),
    "the system's authorities": Case(
        ALLOWED, cluster=lambda site: NO_AUTHORITY, environment={"SSL_CERT_FILE": "{folder}/system.pem"}
    ),
    "no check": Case(ALLOWED, cluster=lambda site: NO_AUTHORITY | {"insecure-skip-tls-verify": True}, shape="expired"),
    "no check, and an authority": Case(
        UNSENT, cluster=lambda site: {"insecure-skip-tls-verify": True}, all_say="insecure"
    ),
    **{
        f"proxy-url with {scheme} beats NO_PROXY": Case(
            ALLOWED, cluster=named("localhost"), proxy=f"{scheme}://{LOGIN}", environment={"NO_PROXY": "*"}
        )
        for scheme in ("http", "https", "socks5")
    },
    "a wrong login at a proxy": Case(UNSENT, proxy="http://ann:hunter2@", we_say="407"),
    "a wrong login at a SOCKS proxy": Case(UNSENT, proxy="socks5://ann:hunter2@", all_say="authentication fail"),
    "HTTPS_PROXY": Case(
        ALLOWED,
        cluster=named("api.localhost"),
        proxy=f"http://{LOGIN}",
        environment={"HTTPS_PROXY": "{proxy}", "NO_PROXY": ""},
    ),
    "HTTPS_PROXY is not for loopback": Case(
        ALLOWED, proxy=f"http://{LOGIN}", environment={"HTTPS_PROXY": "{proxy}", "NO_PROXY": ""}
    ),
    "as someone without rights": Case(FORBIDDEN, with_token(**{"as": "ann"}), all_say='"ann"'),
    "as someone with groups and more": Case(ALLOWED, with_token(**EVERY_AS)),
    "groups without a user": Case(UNSENT, with_token(**{"as-groups": ["system:masters"]}), we_say="need `as`"),
    "uploaded, with as and SOCKS": Case(ALLOWED, with_token(**EVERY_AS), proxy=f"socks5://{LOGIN}", is_uploaded=True),
    "throttled ten times": Case(ALLOWED, throttled=10),
    "throttled eleven times": Case(THROTTLED, throttled=11),
}


class Clients:
    """Each way gives the status that it ended with, if any, and its message."""

    def __init__(self, site, case, cluster):
        self.site, self.case, self.cluster = site, case, cluster

    def kubectl(self):
        command = [tools.ensure("kubernetes") / "kubectl", "get", "--raw", SECRETS]
        code, printed = self._run(command, {"KUBECONFIG": str(self.site.kubeconfig)})
        return self._status(code, printed), printed.decode()

    def helm(self):
        command = [helm_binary(), "list", "--namespace=default"]
        code, printed = self._run(command, AMBIENT | access.child_environment(self.cluster))
        return self._status(code, printed), str(HelmFailed(children.Finished(code, b"", printed, 0, 0, 0)))

    def request(self):
        """Lists, watches and logs all begin like this."""
        return self._ours(lambda client: client.open("GET", SECRETS).status)

    def socket(self):
        pod = {"metadata": {"namespace": "default", "name": "absent"}}
        return self._ours(lambda client: pod_exec.run(client, pod, ["true"], container="main").exit_code or 200)

    def pod_proxy(self):
        return self._ours(lambda client: client.through_proxy(f"{POD}/proxy/", {}, {}, None, 30).status)

    def _ours(self, ask):
        try:
            return ask(access.client(self.cluster, fresh=True)), None
        except Problem as problem:
            return problem.http_status if isinstance(problem, ApiError) else None, str(problem)

    def _run(self, command, environment):
        runs, pipes = len(self.site.runs), {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen(
            command, env=os.environ | environment, stderr=subprocess.PIPE, process_group=0, **pipes
        ) as process:
            try:
                if self.case.hangs:  # they would wait for ever
                    eventually(lambda: len(self.site.runs) > runs)
                    os.killpg(process.pid, signal.SIGKILL)
                printed = process.communicate(timeout=60)[1]
            finally:
                process.kill()
        return process.returncode, printed

    def _status(self, code, printed):
        words = {b"forbidden": 403, b"provide credentials": 401, b"logged in": 401, b"too many requests": 429}
        return next((status for word, status in words.items() if word in printed.lower()), None) if code else 200


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("name", CASES)
def test_kubectl_helm_and_our_client_fare_alike(db, settings, site, monkeypatch, name):
    case = CASES[name]
    front, fields, asked, proxy_url = site.open(case.shape).front, case.cluster(site), [], ""
    if case.proxy:
        proxy = site.stack.enter_context(
            gateways.proxy(case.proxy.partition(":")[0], site.folder, shapes()["usual"][1])
        )
        asked, proxy_url = proxy.seen, f"{case.proxy}127.0.0.1:{proxy.server_port}"
        fields |= {} if "HTTPS_PROXY" in case.environment else {"proxy-url": proxy_url}
    site.file("system.pem", ROOT.pem)
    for variable, value in case.environment.items():
        monkeypatch.setenv(variable, value.format(folder=site.folder, proxy=proxy_url))
    if case.hangs:
        monkeypatch.setattr(plugins, "TIMEOUT_SECONDS", 1)
    front.interfere = lambda path: len(front.seen) <= case.throttled and (429, {"Retry-After": 0})
    settings.KUBECONFIG = site.write(case.user(site), fields)
    if case.is_uploaded:
        clusters.register(COMMAND_LINE, "edge", site.kubeconfig.read_text())
    clients, results = Clients(site, case, "edge" if case.is_uploaded else "default"), {}

    for way in (clients.kubectl, clients.helm, clients.request, clients.socket, clients.pod_proxy):
        front.seen.clear()
        asked.clear()
        status, message = way()
        outcome = BY_STATUS.get(status, message) if front.seen else UNSENT
        results[way.__name__] = (outcome, set(front.seen), set(asked))
        if message is not None:
            assert case.all_say in message, way.__name__
        if message is not None and way not in (clients.kubectl, clients.helm):
            assert case.we_say in message and site.token not in message and "hunter2" not in message

    assert results["kubectl"][0] == case.outcome
    assert results == dict.fromkeys(results, results["kubectl"])
    assert bool(asked) == (bool(case.proxy) and case.outcome == ALLOWED and "loopback" not in name)
