import ssl
import stat
import urllib.error
import urllib.request

import psutil
import pytest

from project.sandbox.cluster import Sandbox
from tests.project.sandbox.support import connect, in_both_modes, processes_of

pytestmark = pytest.mark.slow


def status_of(sandbox, path, headers):
    context = ssl.create_default_context(cafile=sandbox.directory / "credentials/ca.crt")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(urllib.request.Request(sandbox.server + path, headers=headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


@in_both_modes
def test_the_only_way_in_is_the_api_server_on_loopback(directory, pods):
    directory.mkdir(parents=True, mode=0o755)
    with Sandbox(directory, pods) as sandbox:
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert stat.S_IMODE(sandbox.kubeconfig.stat().st_mode) == 0o600

        pids = {process.pid for process in processes_of(directory)}
        listening = [each.laddr for each in psutil.net_connections() if each.pid in pids and not each.raddr]
        assert {f"https://{address.ip}:{address.port}" for address in listening} == {sandbox.server}
        assert sandbox.server.startswith("https://127.0.0.1:")

        assert status_of(sandbox, "/version", {}) == 401
        token = connect(sandbox).create("/api/v1/namespaces/default/serviceaccounts/default/token", {"spec": {}})
        as_a_pod = {"Authorization": f"Bearer {token['status']['token']}"}
        assert status_of(sandbox, "/version", as_a_pod) == 200
        assert status_of(sandbox, "/api/v1/secrets", as_a_pod) == 403
