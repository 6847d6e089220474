import pytest

from project.common.errors import Invalid
from project.kube import exec
from releases_app.dogus.desired import objects
from releases_app.dogus.desired.objects import ImageFacts
from releases_app.dogus.desired.pod import requirements
from releases_app.dogus.desired.spec import Spec
from tests.releases_app.dogus.parts import create, parsed, ready_pod
from tests.support import dogus

WEB = ImageFacts(((8080, "TCP"),))
CHECKS = [{"Type": "http", "Port": 1}, {"Type": "tcp", "Port": 8080}, {"Type": "tcp", "Port": 2}, {"Type": "state"}]
SETTINGS = {
    "Name": "settings",
    "Path": "/etc/shop",
    "Owner": "1000",
    "Clients": [{"Name": "k8s-dogu-operator", "Params": {"Type": "configmap", "Content": {"Name": "shop-settings"}}}],
}


def desired(spec=None, image=WEB, claim=None, **fields):
    resource = dogus.resource(dogus.descriptor(), "ecosystem", **(spec or {}))
    resource["metadata"]["uid"] = "its-uid"
    return {each["kind"]: each for each in objects.desired(resource, parsed(**fields), image, claim)}


def pod(spec=None, **fields):
    return desired(spec, **fields)["Deployment"]["spec"]["template"]["spec"]


def container(spec=None, **fields):
    return pod(spec, **fields)["containers"][0]


def test_only_the_pod_carries_the_version_and_only_the_claim_has_no_owner():
    found = desired(Volumes=[dogus.DATA])
    deployment = found["Deployment"]["spec"]

    assert {each["metadata"]["name"] for each in found.values()} == {"shop"}
    assert deployment["selector"]["matchLabels"] == found["Service"]["spec"]["selector"] == {"dogu.name": "shop"}
    assert deployment["template"]["metadata"]["labels"] == {
        "app": "ces",
        "dogu.name": "shop",
        "dogu.version": "1.0.0-1",
    }
    assert deployment["strategy"] == {"type": "Recreate"}
    owners = {kind: [one["uid"] for one in each["metadata"].get("ownerReferences", [])] for kind, each in found.items()}
    assert owners == {"PersistentVolumeClaim": [], "Service": ["its-uid"], "Deployment": ["its-uid"]}


def test_a_dogu_without_ports_or_lasting_data_is_only_a_deployment():
    assert [*desired(image=ImageFacts(), Volumes=[SETTINGS, {**dogus.DATA, "NeedsBackup": False}])] == ["Deployment"]


def test_every_start_has_three_hours_so_that_no_upgrade_needs_a_second_restart():
    found = container(HealthChecks=CHECKS)
    startup = found["startupProbe"]

    assert found["livenessProbe"]["tcpSocket"] == {"port": 8080}
    assert "doguctl state" in startup["exec"]["command"][-1]
    assert startup["periodSeconds"] * startup["failureThreshold"] == 3 * 3600


def test_without_a_state_check_a_dogu_is_ready_once_it_listens():
    assert container(HealthChecks=CHECKS[:3])["startupProbe"]["tcpSocket"] == {"port": 8080}
    assert not {"startupProbe", "livenessProbe"} & container(HealthChecks=CHECKS[:1]).keys()


def test_support_mode_idles_and_stopping_scales_down():
    found = container({"supportMode": True}, HealthChecks=CHECKS)

    assert "sleep" in found["command"][-1] and {"name": "SUPPORT_MODE", "value": "true"} in found["env"]
    assert not {"startupProbe", "livenessProbe"} & found.keys()
    assert [desired({"stopped": each})["Deployment"]["spec"]["replicas"] for each in (True, False)] == [0, 1]


def test_only_a_dogu_that_asks_gets_a_kubernetes_account():
    asking = pod(ServiceAccounts=[{"Type": "k8s-dogu-operator", "Kind": "k8s"}])

    assert (asking["serviceAccountName"], asking["automountServiceAccountToken"]) == ("shop", True)
    assert pod()["automountServiceAccountToken"] is False


def test_the_resource_has_the_last_word_on_privileges():
    own = {"Capabilities": {"Drop": ["ALL"], "Add": ["KILL", "NET_RAW"]}, "RunAsNonRoot": True}
    asked = {"capabilities": {"drop": ["NET_RAW"], "add": ["SYSLOG"]}, "readOnlyRootFileSystem": True}
    found = container({"security": asked}, Security=own)["securityContext"]

    assert found["capabilities"] == {"drop": ["ALL"], "add": ["KILL", "SYSLOG"]}
    assert found["runAsNonRoot"] and found["readOnlyRootFilesystem"]
    assert not container({"security": {"runAsNonRoot": False}}, Security=own)["securityContext"]["runAsNonRoot"]


def test_what_is_dropped_from_all_capabilities_stays_dropped():
    found = container(
        {"security": {"capabilities": {"drop": ["NET_RAW"]}}}, Security={"Capabilities": {"Add": ["ALL"]}}
    )
    assert found["securityContext"]["capabilities"]["drop"] == ["NET_RAW"]


@pytest.mark.parametrize(
    ("resources", "present", "expected"),
    [
        ({}, None, "2Gi"),
        ({"dataVolumeSize": "500M"}, None, "500M"),
        ({"dataVolumeSize": "3Gi", "minDataVolumeSize": "0"}, "2Gi", "3Gi"),
        ({"dataVolumeSize": "9Gi", "minDataVolumeSize": "4Gi"}, "2Gi", "4Gi"),
        ({"dataVolumeSize": "2100M"}, "2Gi", "2Gi"),
        ({"dataVolumeSize": "2048Mi"}, "2Gi", "2Gi"),
        ({"dataVolumeSize": "1.5Ti"}, "3e9", "1.5Ti"),
        ({}, "10Gi", "10Gi"),
    ],
)
def test_the_claim_only_grows(resources, present, expected):
    claim = present and {"spec": {"resources": {"requests": {"storage": present}}}}
    found = desired({"resources": resources}, claim=claim, Volumes=[dogus.DATA])["PersistentVolumeClaim"]
    assert found["spec"]["resources"]["requests"]["storage"] == expected


@pytest.mark.parametrize("size", ["2GB", "2 Gi", "-1Gi", "Gi", "1e3Gi", "2gi"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(Invalid, match=r"spec\.resources\.dataVolumeSize must be a quantity"):
        desired({"resources": {"dataVolumeSize": size}}, Volumes=[dogus.DATA])


def limits(settings):
    defaults = {"memory_limit": "2500m", "memory_request": "1g", "cpu_core_request": "0.35", "swap_limit": "1g"}
    described = parsed(
        Configuration=[{"Name": f"container_config/{key}", "Default": defaults[key]} for key in defaults]
    )
    image = ImageFacts(limits=requirements(described, settings))
    return desired(image=image)["Deployment"]["spec"]["template"]["spec"]["containers"][0]["resources"]


def test_settings_replace_the_descriptors_requests_and_limits():
    assert limits({}) == {"requests": {"memory": "1Gi", "cpu": "0.35"}, "limits": {"memory": "2500Mi"}}
    assert limits({"container_config": {"memory_limit": "4G", "memory_request": "", "storage_limit": "900b"}}) == {
        "requests": {"cpu": "0.35"},
        "limits": {"memory": "4Gi", "ephemeral-storage": "900"},
    }
    with pytest.raises(Invalid, match="The setting container_config/cpu_core_limit must be a number of cores"):
        limits({"container_config": {"cpu_core_limit": "0,5"}})


def test_what_has_no_effect_is_named():
    resource = dogus.resource(dogus.descriptor(), "ecosystem", exportMode=True, additionalIngressAnnotations={})
    assert Spec(resource).warnings == ["Quarterdeck does not act on spec.exportMode."]


def test_the_objects_run_a_dogu_with_its_volumes_and_ports(real_cluster, real_namespace, tmp_path):
    odd = {"Name": "localConfig", "Path": "/it's $(POD_NAME) $HOME", "Owner": "7", "Group": "8", "NeedsBackup": False}
    described = dogus.build(real_cluster, Volumes=[dogus.DATA, odd, SETTINGS], Dependencies=["cas"])
    folder = dogus.provide_volume(real_cluster, real_namespace, "shop", tmp_path)
    settings = {"metadata": {"name": "shop-settings"}, "data": {"greeting": "ahoy"}}
    real_cluster.api.create(f"/api/v1/namespaces/{real_namespace}/configmaps", settings)
    image = ImageFacts(((8080, "UDP"), (8080, "TCP")))
    create(real_cluster, objects.desired(dogus.resource(described, real_namespace), parsed(described), image))

    script = 'stat -c %u:%g /data "$1"; cat /etc/shop/greeting; echo kept > /data/file'
    running = ready_pod(real_cluster, real_namespace, "shop")
    result = exec.run(real_cluster.api, running, ["sh", "-c", script, "sh", odd["Path"]])

    assert result.stdout.decode().split() == ["1000:1000", "7:8", "ahoy"]
    assert (folder / "data/file").read_text() == "kept\n"
    service = real_cluster.api.get(f"/api/v1/namespaces/{real_namespace}/services/shop")
    assert [(each["name"], each["protocol"]) for each in service["spec"]["ports"]] == [
        ("8080", "TCP"),
        ("8080-udp", "UDP"),
    ]
