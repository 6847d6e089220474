"""A folder of shell-operator hooks whose webhooks the shared cluster calls, for one namespace only."""

import base64
import json
import socket
import ssl
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from project.kube.errors import ApiError
from tests.modules_app.support import hook, writes
from tests.support.waiting import eventually

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NO_MODULES = {"ADDON_OPERATOR_NAMESPACE": "", "MODULES_DIR": "", "GLOBAL_HOOKS_DIR": ""}


def answers(**response):
    return writes("VALIDATING_RESPONSE_PATH", response)


def encoded(value):
    return base64.b64encode((value if isinstance(value, str) else json.dumps(value)).encode()).decode()


def review(**request):
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", **request}}


def self_signed(folder, name):
    """Writes NAME.pem, with a certificate for 127.0.0.1 and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={uuid.uuid4().hex}")
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "draft").write_bytes(certificate + key.private_bytes(*form))
    (folder / "draft").replace(folder / f"{name}.pem")
    return certificate.decode()


class Webhooks:
    def __init__(self, platform):
        self.platform, self.kube, self.namespace = platform, platform.cluster.api, platform.namespace
        self.name = f"{self.namespace}-hooks"
        self.group = f"{self.namespace}.example.com"
        with ExitStack() as stack:
            taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            self.port, self.conversion_port = (each.getsockname()[1] for each in taken)

    def start(self, files, arguments=(), **environment):
        ours = {
            "SHELL_OPERATOR_HOOKS_DIR": self.platform.folder / "hooks",
            "VALIDATING_WEBHOOK_CONFIGURATION_NAME": self.namespace,
            "VALIDATING_WEBHOOK_LISTEN_PORT": self.port,
            "CONVERSION_WEBHOOK_LISTEN_PORT": self.conversion_port,
        }
        self.write(files)
        self.platform.start(arguments=arguments, **{**ours, **environment})
        self.api = self.platform.api

    def write(self, files):
        self.platform.write({f"hooks/{name}": text for name, text in files.items()})

    def remove(self, name):
        (self.platform.folder / "hooks" / name).unlink()

    def clean_up(self):
        if server := getattr(self.platform, "server", None):
            server.stop()
        paths = [f"{CONFIGURATIONS.format(kind)}/{self.name}" for kind in ("validating", "mutating")]
        for path in filter(self.kube.find, [*paths, f"{CRDS}/things.{self.group}"]):
            self.kube.delete(path)

    def binding(self, case, **options):
        """For the ConfigMaps and Secrets of this namespace that are labelled with the case."""
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps", "secrets"]}
        return {
            "name": f"{case}.example.com",
            "rules": [{**rule, "operations": ["CREATE"]}],
            "labelSelector": {"matchLabels": {"case": case}},
            "namespace": {"labelSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}},
            **options,
        }

    def validating(self, case, body, **options):
        return {f"{case}.sh": hook(body, kubernetesValidating=[self.binding(case, **options)])}

    def configuration(self, kind="validating"):
        return self.kube.find(f"{CONFIGURATIONS.format(kind)}/{self.name}")

    def registered(self, *cases, kind="validating"):
        """The configuration, once it has exactly these."""

        def matching():
            found = self.configuration(kind) or {"webhooks": []}
            assert {each["name"] for each in found["webhooks"]} == {f"{case}.example.com" for case in cases}
            return found

        return eventually(matching)

    def create(self, case, plural="configmaps", query=None, **fields):
        """The created object and the warnings."""
        body = {"metadata": {"generateName": f"{case}-", "labels": {"case": case}}, **fields}
        response = self.kube.open("POST", f"/api/v1/namespaces/{self.namespace}/{plural}", body=body, query=query)
        return json.loads(response.data), response.headers.getlist("Warning")

    def refusal(self, case, **fields):
        """Empty if the object was admitted."""
        try:
            self.create(case, **fields)
        except ApiError as error:
            return str(error)
        return ""

    def refused(self, case, containing):
        """Waits, since the API server takes a moment to notice a configuration."""

        def matching():
            message = self.refusal(case)
            assert containing in message
            return message

        return eventually(matching, 20)

    def runs(self, name, **filters):
        return self.api.get("/hook-runs", hook=name, **filters)["items"]

    def metric(self, name, page="metrics"):
        lines = self.api.http.get(f"{self.platform.server.url}{page}").text.splitlines()
        return [line for line in lines if line.startswith(name)]

    def client(self, authority=None, certificate=None):
        bundle = authority or base64.b64decode(self.configuration()["webhooks"][0]["clientConfig"]["caBundle"]).decode()
        context = ssl.create_default_context(cadata=bundle)
        if certificate:
            context.load_cert_chain(certificate)
        return httpx.Client(base_url=f"https://127.0.0.1:{self.port}", verify=context, trust_env=False, timeout=30)

    def is_listening(self, port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
