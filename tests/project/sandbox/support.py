"""Workloads for the sandbox's tests, and ways to see what a sandbox has on the machine."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from project.kube.client import KubeClient
from project.processes import tools
from project.sandbox.cluster import missing_for_real_pods

REPOSITORY = Path(__file__).parents[3]
BUSYBOX = "sandbox.test/busybox:1"
PODS = "/api/v1/namespaces/default/pods"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
SERVICES = "/api/v1/namespaces/default/services"
APPS = "/apis/apps/v1/namespaces/default"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
WEB_SERVER = "echo ahoy > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"

_missing = missing_for_real_pods()
needs_real_pods = pytest.mark.skipif(_missing is not None, reason=_missing or "")
in_both_modes = pytest.mark.parametrize("pods", ["simulated", pytest.param("real", marks=needs_real_pods)])

# Forks as `serve` does, so that a process which outlives the owner holds all of its descriptors.
OWNER = """
import json, os, sys
from pathlib import Path
from project.sandbox.cluster import Sandbox

with Sandbox(Path(sys.argv[1]), sys.argv[2]) as sandbox:
    if not os.fork():
        sandbox.stop()
        sys.stdin.read()
        os._exit(0)
    print(json.dumps({"reason": sandbox.simulated_reason, "threads": len(os.listdir("/proc/self/task"))}), flush=True)
    sys.stdin.read()
"""


@contextmanager
def owner_process(directory, pods, wrapper=()):
    """Another process with a running sandbox, and what it reported. Closing its input ends it."""
    command = [*wrapper, sys.executable, "-c", OWNER, directory, pods]
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        yield owner, json.loads(owner.stdout.readline())


def connect(sandbox):
    return KubeClient(str(sandbox.kubeconfig))


def kubectl(sandbox, *arguments):
    command = [tools.ensure("kubernetes") / "kubectl", f"--cache-dir={sandbox.directory}/tmp", *arguments]
    result = subprocess.run(command, env={"KUBECONFIG": str(sandbox.kubeconfig)}, capture_output=True, text=True)
    return result.stdout if result.returncode == 0 else None


def pod(name, script=WEB_SERVER, annotations=None, **spec):
    container = {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]}
    return {
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations or {}},
        "spec": {"containers": [container], **spec},
    }


def workload(name, **spec):
    selector = {"matchLabels": {"app": name}}
    return {"metadata": {"name": name}, "spec": {"selector": selector, "template": pod(name), **spec}}


def holds(document, condition):
    conditions = document["status"].get("conditions", [])
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def pods_of(client, name):
    return client.items(PODS, {"labelSelector": f"app={name}"})


def keeper_of(directory):
    return psutil.Process(int((directory / "lock").read_text().split()[1]))


def processes_of(directory):
    keeper = keeper_of(directory)
    return [keeper, *keeper.children(recursive=True)]


def component(directory, name):
    for process in processes_of(directory):
        with suppress(psutil.NoSuchProcess):
            if process.name() == name:
                return process
    return None


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Footprint:
    """What a running sandbox has on the machine, to check later that it is gone."""

    def __init__(self, directory):
        self.processes = processes_of(directory)
        record = directory / "cgroups"
        self.cgroups = [Path(line) for line in record.read_text().splitlines()] if record.exists() else []

    def remains(self):
        return [*filter(is_alive, self.processes), *filter(Path.exists, self.cgroups)]


def host_state():
    """The parts of the machine that a node would normally change."""
    sysctls = ("vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward")
    folders = ("/run/containerd", "/run/netns", "/var/lib/cni", "/var/lib/kubelet", "/var/log/containers")
    folders += ("/etc/cni", "/opt/containerd", "/usr/libexec/kubernetes", "/run/quarterdeck-sandbox")
    return {
        "sysctls": [Path("/proc/sys", name).read_text() for name in sysctls],
        "folders": [folder for folder in folders if Path(folder).exists()],
        "mounts": [line for line in Path("/proc/mounts").read_text().splitlines() if "sandbox" in line],
        "interfaces": {"node0", "node1"} & set(psutil.net_if_addrs()),
    }
