"""Runs what a kubeconfig names to get credentials: an `exec` plugin, or the older `auth-provider`."""

import base64
import json
import math
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from ssl import get_default_verify_paths

from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from project.common import yaml
from project.common.errors import Problem, root_cause
from project.common.masking import boundary
from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube.credentials import Context
from project.kube.errors import LoginFailed
from project.processes import children

TIMEOUT_SECONDS = 30.0

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_MAX_OUTPUT_BYTES = 1 << 20
_SHOWN_CHARACTERS = 1000
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Login:
    authorization: str = ""  # the header's value
    certificate: bytes = b""  # with its key
    expires_at: float = math.inf


def name(context: Context) -> str:
    """Without the arguments, which may hold a secret."""
    if "exec" in context.user:
        return f"The credential plugin {Path(str(at(context.user, 'exec', 'command'))).name}"
    return f"The auth-provider {at(context.user, 'auth-provider', 'name')}"


def run(context: Context) -> Login:
    return _run_program(context) if "exec" in context.user else _ask_provider(context)


def last_words(printed: str) -> str:
    """What a plugin wrote to standard error, for a message that everyone may read."""
    lines = dict.fromkeys(filter(None, map(str.strip, _TERMINAL_CODE.sub("", printed).splitlines())))
    words = boundary.hide_output(" ".join(lines)[-20 * _SHOWN_CHARACTERS :])[-_SHOWN_CHARACTERS:]
    return f" It said: {words.removesuffix('.')}." if words else ""


def _run_program(context: Context) -> Login:
    plugin, who = mapping_at(context.user, "exec"), name(context)
    if not plugin.get("command") or plugin.get("apiVersion") not in _VERSIONS:
        raise context.unusable(f"`exec` needs a `command`, and as its `apiVersion` {' or '.join(_VERSIONS)}")
    if plugin.get("interactiveMode") == "Always":
        raise LoginFailed(f"{who} has `interactiveMode: Always`, and Quarterdeck has no terminal to give it.")
    variables = {str(each.get("name")): str(each.get("value") or "") for each in mappings_at(plugin, "env")}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(_request(context, plugin))
    printed: list[str] = []
    try:
        finished = children.run(
            [str(word) for word in (plugin["command"], *(plugin.get("args") or ()))],
            name=who,
            permit=children.Unconditional(),
            timeout=TIMEOUT_SECONDS,
            env=children.inherited_environment() | variables,
            on_error_line=printed.append,
            max_output=_MAX_OUTPUT_BYTES,
        )
    except children.Unstartable as error:
        raise LoginFailed(f"{error} {' '.join(str(plugin.get('installHint') or '').split())}".strip()) from None
    except Problem as problem:  # one that hangs has mostly said what it waits for
        raise LoginFailed(str(problem) + last_words("\n".join(printed))) from None
    try:
        if finished.exit_code:
            raise ValueError(finished.ending)
        return _answer(finished.stdout, plugin["apiVersion"])
    except ValueError as error:
        raise LoginFailed(f"{who} {error}.{last_words(finished.stderr.decode(errors='replace'))}") from None


def _request(context: Context, plugin: Tree) -> Tree:
    spec: Tree = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {key: context.cluster[key] for key in _CLUSTER_FIELDS if key in context.cluster}
        if authority := context.pem("certificate-authority"):
            spec["cluster"]["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in mappings_at(context.cluster, "extensions"):
            if extension.get("name") == "client.authentication.k8s.io/exec":
                spec["cluster"]["config"] = extension.get("extension")
    return {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}


def _answer(printed: bytes, version: str) -> Login:
    """No message quotes the output, which may hold the credentials."""
    try:
        (answer,) = yaml.load_all(printed, "The output")
    except (Problem, ValueError):
        answer = None
    if at(answer, "apiVersion") != version:
        raise ValueError(f"did not print an ExecCredential of {version}")
    status = {key: str(value) for key, value in mapping_at(answer, "status").items() if value}
    pair = [status[key] for key in ("clientCertificateData", "clientKeyData") if key in status]
    if len(pair) == 1 or not (pair or "token" in status):
        raise ValueError("printed neither a token nor a certificate with its key")
    try:
        expiry = status.get("expirationTimestamp")
        expires_at = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    except ValueError:
        raise ValueError("printed an `expirationTimestamp` that is no time") from None
    return Login(f"Bearer {status['token']}" if "token" in status else "", "\n".join(pair).encode(), expires_at)


def _ask_provider(context: Context) -> Login:
    """Like kubectl, it writes renewed tokens back: a refresh token is often good only once."""
    try:
        files = KubeConfigMerger(context.files)
        loader = KubeConfigLoader(files.config, context.name, config_base_path=None, config_persister=lambda: save())
        settings, authority = mapping_at(loader._user.value, "auth-provider", "config"), "idp-certificate-authority"
        if is_lent := authority not in settings:  # without one, the library would not check the provider at all
            settings[authority] = get_default_verify_paths().cafile or DEFAULT_CA_BUNDLE_PATH

        def save() -> None:
            if is_lent:
                del settings[authority]
            files.save_changes()

        if token := loader._load_auth_provider_token():
            return Login(token)
    except Exception as error:  # the library lets its parts' errors through
        raise LoginFailed(f"{name(context)} failed: {boundary.hide_output(root_cause(error))}") from None
    raise LoginFailed(f"{name(context)} gave no token. kubectl has dropped all but `oidc`; use an `exec` plugin.")
