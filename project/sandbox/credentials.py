"""The cluster's certificates, keys and admin token: made once, then kept."""

import base64
import secrets

import yaml
from cryptography.hazmat.primitives.asymmetric import ec

from project.common.certificates import issue, key_in_pem
from project.kube.credentials import with_one_context
from project.sandbox import layout
from project.sandbox.directory import write_private

AUTHORITY = layout.CREDENTIALS / "ca.crt"
SERVER_CERTIFICATE = layout.CREDENTIALS / "server.crt"
SERVER_KEY = layout.CREDENTIALS / "server.key"
SERVICE_ACCOUNT_KEY = layout.CREDENTIALS / "service-accounts.key"
PEM_FILES = (AUTHORITY, SERVER_CERTIFICATE, SERVER_KEY, SERVICE_ACCOUNT_KEY)
TOKENS = layout.CREDENTIALS / "tokens.csv"

CONTEXT = "quarterdeck-sandbox"
HOSTS = (
    *("127.0.0.1", layout.NODE_ADDRESS, str(layout.SERVICE_NETWORK[1]), "localhost", "kubernetes"),
    *(f"kubernetes.default{rest}" for rest in ("", ".svc", ".svc.cluster.local")),
)
AUTHORITY_NAME = "Quarterdeck sandbox authority"


def ensure() -> None:
    if all(path.exists() for path in (*PEM_FILES, TOKENS)):
        return
    TOKENS.unlink(missing_ok=True)  # written last, so that a half-made set is never taken for a whole one
    authority_key, server_key, account_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    # The API server also shows its certificate to the kubelet, as a client.
    issued = issue((AUTHORITY_NAME, authority_key), ("kube-apiserver", server_key), HOSTS, is_client_too=True)
    for path, pem in zip(PEM_FILES, (*issued, key_in_pem(server_key), key_in_pem(account_key)), strict=True):
        write_private(path, pem.decode())
    write_private(TOKENS, f"{secrets.token_hex(32)},sandbox-admin,sandbox-admin,system:masters\n")


def kubeconfig(port: int) -> str:
    authority = base64.b64encode(AUTHORITY.read_bytes()).decode()
    cluster = {"server": server_url(port), "certificate-authority-data": authority}
    return yaml.safe_dump(with_one_context(CONTEXT, cluster, {"token": TOKENS.read_text().partition(",")[0]}))


def server_url(port: int) -> str:
    return f"https://127.0.0.1:{port}"
