import hashlib
import json

import pytest
import requests

from project.common.errors import Invalid, NotFound, TooLarge
from project.operations import steering
from releases_app.dogus import image
from releases_app.dogus.desired import routes
from releases_app.registries.models import Registry
from tests.releases_app.dogus.parts import parsed
from tests.releases_app.dogus.parts import steps as steps
from tests.support import dogus
from tests.support.chart_servers import CREDENTIALS, LOGIN, OciRegistry, basic
from tests.support.engine import ADA

OCI = "application/vnd.oci.image"
PORTS = ((53, "UDP"), (389, "TCP"), (636, "TCP"))
ACCOUNT = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop, namespace: {{ .Namespace }} }}"


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A registry with official/shop as a plain image at 1.0.0-1, and behind an index at 2."""
    with OciRegistry(tmp_path_factory.mktemp("images")) as site:
        base = f"http://{site.host}/v2/official/shop"

        def put(url, kind, document):
            body = json.dumps(document).encode()
            digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
            requests.put(
                url, body, params={"digest": digest}, headers={"Content-Type": kind}, auth=LOGIN
            ).raise_for_status()
            return {"mediaType": kind, "digest": digest, "size": len(body)}

        def manifest(tag, kind, **fields):
            return put(f"{base}/manifests/{tag}", kind, {"schemaVersion": 2, "mediaType": kind, **fields})

        def push(tag, ports):
            upload = requests.post(f"{base}/blobs/uploads/", auth=LOGIN).headers["Location"]
            settings = {"ExposedPorts": {port: {} for port in ports}, "Env": ["SERVICE_636_TAGS=webapp"]}
            config = put(upload, "application/octet-stream", {"config": settings})
            return manifest(
                tag, f"{OCI}.manifest.v1+json", config={**config, "mediaType": f"{OCI}.config.v1+json"}, layers=[]
            )

        listed = [
            {**push("attestation", []), "platform": {"os": "unknown", "architecture": "unknown"}},
            {**push("1.0.0-1", ["389/tcp", "53/udp", "636"]), "platform": {"os": "linux", "architecture": "amd64"}},
        ]
        manifest("2", f"{OCI}.index.v1+json", manifests=listed)
        yield site


@pytest.fixture
def facts(db, cluster, namespace, images):
    def read(**fields):
        described = dogus.descriptor(Image=f"{images.host}/official/shop", **fields)
        return image.facts(parsed(described), cluster.api, dogus.resource(described, namespace))

    return read


@pytest.mark.parametrize("version", ["1.0.0-1", "2"])
def test_ports_are_read_with_the_matching_registrys_credentials(facts, images, version):
    Registry.objects.create(name="wider", address=images.host, username="nobody", password="wrong")
    Registry.objects.create(name="official", address=f"{images.host}/official", **CREDENTIALS)
    Registry.objects.create(name="elsewhere", address=f"{images.host}/official/shop", namespaces=["other"])

    found = facts(version=version)
    assert (found.ports, found.note) == (PORTS, "")
    assert json.loads(found.web_routes) == [{"name": "shop", "port": 636, "location": "/shop", "pass": "/shop"}]
    assert found.pull_secrets == ("ces-container-registries", "quarterdeck-registry-official")


def test_ports_are_read_with_the_platforms_pull_secret(facts, images, cluster, namespace):
    logins = {"auths": {f"https://{images.host}/": {"auth": basic(LOGIN).split()[1]}}}
    secret = {"metadata": {"name": "ces-container-registries"}, "stringData": {".dockerconfigjson": json.dumps(logins)}}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/secrets", secret)

    assert facts().ports == PORTS


def test_without_the_registry_the_descriptor_gives_the_ports_and_none_is_lost(facts, cluster, namespace):
    running = {"metadata": {"name": "shop", "annotations": {routes.WEB: "[1]"}}, "spec": {"ports": [{"port": 636}]}}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/services", running)

    found = facts(
        HealthChecks=[{"Type": "tcp", "Port": 389}, {"Type": "state"}], ExposedPorts=[{"Type": "udp", "Container": 53}]
    )
    assert (found.ports, found.web_routes) == (PORTS, "[1]")
    assert "taken from its descriptor" in found.note and "answered 401" in found.note


def test_limits_come_from_the_dogus_settings(facts, cluster, namespace):
    settings = {
        "metadata": {"name": "shop-config"},
        "data": {"config.yaml": "container_config: {cpu_core_limit: 1.50}"},
    }
    cluster.api.create(f"/api/v1/namespaces/{namespace}/configmaps", settings)

    assert facts().limits == {"limits": {"cpu": "1.50"}}


@pytest.mark.parametrize("action", ["{{ .Namespace }}", '"{{.Namespace}}"', '"  {{- .Namespace -}}\n"'])
def test_a_manifest_gets_the_namespace_as_text(action):
    template = "\ufeff---\r\n" + ACCOUNT.replace("{{ .Namespace }}", action) + "\r\n---\r\n"
    (found,) = image.parse_manifests(template.encode(), "123", "a.yaml")
    assert found["metadata"] == {"name": "shop", "namespace": "123"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: b\nc: {{ .Values.d }}", "a.yaml, line 2: the only template action"),
        ("a: [", "a.yaml, line 2"),
        (f"{ACCOUNT}\n---\njust words", "a.yaml: object 2 has no apiVersion"),
        ("{kind: List, items: [{apiVersion: v1, kind: Secret}]}", "a.yaml: object 1 has no metadata.name"),
    ],
)
def test_a_bad_manifest_is_refused(text, message):
    with pytest.raises(Invalid, match=message):
        image.parse_manifests(text.encode(), "ecosystem", "a.yaml")


def test_an_image_is_read_through_a_temporary_pod(steps, real_cluster, real_namespace):
    api, binary = real_cluster.api, bytes(range(256)) * 500
    files = {
        "k8s/b account.yaml": ACCOUNT,
        "k8s/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}",
        "k8s/folder/skipped.yaml": "not: [read",
        "binary": binary,
        "large": bytes(1 << 20),
    }
    scripts = {"upgrade-notification": '[ "$1" = 0.1 ] && echo "Back up before $2." || { echo lost >&2; exit 3; }'}
    described = dogus.build(real_cluster, scripts=scripts, files=files)
    resource, descriptor = dogus.resource(described, real_namespace), parsed(described)
    # An operation for another version has left its pod.
    earlier = steps.start(lambda run: image.opened(run, api, resource, parsed(described, Version="0.9")))
    steering.cancel(ADA, earlier.id)

    operation = steps.start(lambda run: image.opened(run, api, resource, descriptor))
    assert operation.state == "waiting"
    assert steps.finish(operation).error == ""
    pod = steps.result

    assert "dogu.name" not in pod["metadata"]["labels"]
    assert (pod["spec"]["activeDeadlineSeconds"], pod["spec"]["restartPolicy"]) == (3600, "Never")
    assert image.read_file(api, pod, "/binary") == binary
    assert b"/var/ces/state" in image.read_file(api, pod, "doguctl")
    with pytest.raises(NotFound, match=r"/absent; true cannot be read from the image .*shop:1\.0\.0-1"):
        image.read_file(api, pod, "/absent; true")
    with pytest.raises(TooLarge):
        image.read_file(api, pod, "/large")
    assert [each["metadata"] for each in image.manifests(api, pod)] == [
        {"name": "first"},
        {"name": "shop", "namespace": real_namespace},
    ]
    assert image.notification(api, pod, descriptor, "0.1", "1.0.0-1") == "Back up before 1.0.0-1."
    assert image.notification(api, pod, descriptor, "0.2", "1.0.0-1").endswith("ended with exit code 3. lost")
    assert image.notification(api, pod, parsed(), "0.1", "1.0.0-1") == ""

    for _ in range(2):
        image.close(api, resource)
    assert api.items(f"/api/v1/namespaces/{real_namespace}/pods") == []


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"Image": "sandbox.test/absent"}, "sandbox.test/absent:1 cannot be pulled: "),
        ({"Image": "sandbox.test/busybox", "Security": {"RunAsNonRoot": True}}, "image will run as root"),
    ],
)
def test_an_image_that_cannot_run_fails_with_the_reason(steps, real_cluster, real_namespace, fields, reason):
    described = dogus.descriptor(version="1", **fields)
    resource = dogus.resource(described, real_namespace)

    assert reason in steps.run(lambda run: image.opened(run, real_cluster.api, resource, parsed(described))).error
    assert real_cluster.api.items(f"/api/v1/namespaces/{real_namespace}/pods") == []


def test_someone_elses_pod_of_that_name_is_left_alone(steps, real_cluster, real_namespace):
    pods, resource = f"/api/v1/namespaces/{real_namespace}/pods", dogus.resource(dogus.descriptor(), real_namespace)
    spec = {"containers": [{"name": "main", "image": "sandbox.test/busybox:1"}], "nodeSelector": {"on": "no-node"}}
    real_cluster.api.create(pods, {"metadata": {"name": "shop-image"}, "spec": spec})

    operation = steps.run(lambda run: image.opened(run, real_cluster.api, resource, parsed()))
    image.close(real_cluster.api, resource)

    assert "was not made by Quarterdeck" in operation.error
    assert real_cluster.api.find(f"{pods}/shop-image")
