"""conda-forge's Python 3.13. It has none of our compiled libraries, so it runs the parts that need none."""

import json
import subprocess
import sysconfig

import pytest

from project.processes import tools
from tests.project.kube.authorities import CLIENT, shapes
from tests.project.kube.test_like_kubectl import ALLOWED, CASES
from tests.support.server import REPOSITORY

pytestmark = pytest.mark.slow

CONNECT = """
import ctypes, json, os, ssl, sys
sys.path.append(sys.argv[1])
import urllib3
from project.kube import tls

os.memfd_create = lambda name: ctypes.CDLL(None).memfd_create(name.encode(), 0)

def connects(url, context):
    try:
        return urllib3.PoolManager(ssl_context=context, retries=False).request("GET", f"{url}/version").status == 200
    except urllib3.exceptions.SSLError:
        return False

client, servers = json.load(sys.stdin)
ours = {name: connects(url, tls.context(pem.encode(), client=client.encode())) for name, (url, pem) in servers.items()}
url, pem = servers["old"]
json.dump([ours, connects(url, ssl.create_default_context(cadata=pem))], sys.stdout)
"""


def python(*arguments, input=""):
    command = [tools.ensure("python") / "python", "-B", *arguments]
    return subprocess.run(command, input=input, cwd=REPOSITORY, capture_output=True, text=True, timeout=60)


def test_certificates_are_judged_as_kubectl_judges_them(site):
    expected = {"usual": True}
    expected |= {
        case.shape: case.outcome == ALLOWED for case in reversed(CASES.values()) if case.shape not in ("usual", None)
    }
    servers = {name: (site.open(name).front.url, site.authority) for name in shapes()}
    servers["common name only"] = (servers["common name only"][0].replace("127.0.0.1", "localhost"), site.authority)

    ran = python("-c", CONNECT, sysconfig.get_path("purelib"), input=json.dumps([CLIENT.pem + CLIENT.key_pem, servers]))

    assert ran.returncode == 0, ran.stderr
    ours, by_default = json.loads(ran.stdout)
    assert ours == expected
    assert not by_default, "This Python is no stricter than the suite's own, so the test shows nothing."


@pytest.mark.parametrize("command", ["serve", "validate"])
def test_a_python_without_the_system_calls_says_so_at_the_start(command):
    ran = python("manage.py", command)
    assert ran.returncode == 1
    assert "was built without os.memfd_create and os.pidfd_open" in ran.stderr and "Traceback" not in ran.stderr
