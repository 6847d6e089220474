import pytest

from project.common.errors import Invalid
from project.kube import discovery
from releases_app.installations.desired.config import server_files
from releases_app.installations.desired.manifest.model import main_container
from releases_app.installations.desired.objects import building, networking, storage
from releases_app.installations.desired.objects.labels import key
from tests.releases_app.installations.desired.support import from_secret, installation, shared, with_every_feature
from tests.support.waiting import eventually

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def ours(**labels):
    return {key(name): value for name, value in labels.items()}


def names(entries):
    return [entry.get("name") or entry["metadata"]["name"] for entry in entries]


def pod_of(chi, index=0, live=None):
    return building.stateful_set(chi, chi.hosts[index], live)["spec"]["template"]


def main_of(chi, index=0):
    return main_container(pod_of(chi, index)["spec"])


def test_the_plainest_host_is_the_one_that_altinitys_operator_makes_with_a_partition():
    chi, name = installation(), "chi-shop-cluster-0-0"
    labels = ours(namespace="data", app="chop", chi="shop", cluster="cluster", shard="0", replica="0")
    maps = ["chi-shop-common-configd", "chi-shop-common-usersd", "chi-shop-deploy-confd-cluster-0-0"]
    ping = {"httpGet": {"path": "/ping", "port": "http", "scheme": "HTTP"}, "periodSeconds": 3}
    container = {
        "name": "clickhouse",
        "image": "clickhouse/clickhouse-server:latest",
        "env": [{"name": "CLICKHOUSE_SKIP_USER_SETUP", "value": "1"}],
        "ports": [
            {"name": "tcp", "containerPort": 9000},
            {"name": "http", "containerPort": 8123},
            {"name": "interserver", "containerPort": 9009},
        ],
        "livenessProbe": {**ping, "initialDelaySeconds": 60, "failureThreshold": 10},
        "readinessProbe": {**ping, "initialDelaySeconds": 10},
        "volumeMounts": [
            {"name": maps[0], "mountPath": "/etc/clickhouse-server/config.d/"},
            {"name": maps[1], "mountPath": "/etc/clickhouse-server/users.d/"},
            {"name": maps[2], "mountPath": "/etc/clickhouse-server/conf.d/"},
        ],
    }
    assert building.stateful_set(chi, chi.hosts[0]) == {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name, "namespace": "data", "labels": labels},
        "spec": {
            "replicas": 1,
            "serviceName": name,
            "selector": {"matchLabels": labels},
            "podManagementPolicy": "OrderedReady",
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
            "revisionHistoryLimit": 0,
            "template": {
                "metadata": {"name": name, "labels": labels | ours(ready="yes")},
                "spec": {
                    "containers": [container],
                    "hostAliases": [{"ip": "127.0.0.1", "hostnames": [name]}],
                    "terminationGracePeriodSeconds": 30,
                    "volumes": [{"name": each, "configMap": {"name": each, "defaultMode": 420}} for each in maps],
                },
            },
        },
    }


def test_what_is_added_to_a_pod_template_follows_what_it_has():
    chi = with_every_feature()
    stateful_set = building.stateful_set(chi, chi.hosts[2])
    pod = stateful_set["spec"]["template"]
    backup, main, log = pod["spec"]["containers"]
    maps = ["chi-shop-common-configd", "chi-shop-common-usersd", "chi-shop-deploy-confd-main-1-0"]

    assert pod["metadata"]["name"] == "spread"
    assert pod["metadata"]["labels"].items() >= {"team": "sales", "shard": "s1"}.items()
    assert pod["metadata"]["annotations"] == {"example.test/owner": "shop"}
    assert [alias["ip"] for alias in pod["spec"]["hostAliases"]] == ["127.0.0.1", "192.0.2.1"]
    assert names(main["ports"]) == ["http", "metrics", "tcp", "secureclient", "https", "interserver"]
    assert main["ports"][0] == {"name": "http", "containerPort": 8123}
    assert main["startupProbe"] == main["livenessProbe"]
    assert names(main["env"]) == [
        "TZ",
        "CONFIGURATION_USERS_BOB_PASSWORD_SHA256_HEX",
        "CONFIGURATION_USERS_ANN_PASSWORD",
        "CONFIGURATION_SETTINGS_S3_MAIN_SECRET_ACCESS_KEY",
        "CLICKHOUSE_INTERNODE_CLUSTER_SECRET",
        "CLICKHOUSE_SKIP_USER_SETUP",
    ]
    assert names(pod["spec"]["volumes"]) == [*maps, "cacrt", "servercrt", "cold"]
    assert names(main["volumeMounts"]) == ["cold", *maps, "cacrt", "servercrt", "data", "logs"]
    assert backup["volumeMounts"] == log["volumeMounts"] == main["volumeMounts"][1:]
    assert main["volumeMounts"][5]["mountPath"] == "/etc/clickhouse-server/secrets.d/server.crt/tls"
    assert names(stateful_set["spec"]["volumeClaimTemplates"]) == ["data", "logs"]
    assert building.stateful_set(chi, chi.hosts[2]) == stateful_set, "building changed the template"


def test_a_running_host_keeps_what_the_manifest_does_not_decide():
    chi = with_every_feature()
    live = building.stateful_set(chi, chi.hosts[0])
    pod = live["spec"]["template"]
    variables, volumes = pod["spec"]["containers"][1]["env"], pod["spec"]["volumes"]
    variables[1:] = reversed(variables[1:])
    volumes[3:5] = reversed(volumes[3:5])
    for container in pod["spec"]["containers"]:
        container["volumeMounts"][-4:-2] = reversed(container["volumeMounts"][-4:-2])
    for metadata in (live["metadata"], pod["metadata"]):
        metadata["labels"] |= {key("settings-version"): "a1", key("zookeeper-version"): "b2", key("chiScopeIndex"): "0"}
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] = "2025-01-01T00:00:00Z"
    live["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"]["team"] = "before"

    assert building.stateful_set(chi, chi.hosts[0], live) == live


def test_zone_and_distribution_become_affinity():
    affinity = pod_of(with_every_feature(), 2)["spec"]["affinity"]
    apart, near = affinity["podAntiAffinity"][REQUIRED], affinity["podAffinity"]
    cluster = ours(namespace="data", chi="shop", cluster="main")

    assert affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a", "b"]}]}
    ]
    assert [term["labelSelector"] for term in apart] == [
        {"matchLabels": cluster | ours(shard="1")},
        {"matchLabels": ours(namespace="data", app="chop")},
        {"matchLabels": ours(replica="0")},
        *({"matchExpressions": [{"key": name, "operator": "NotIn", "values": [cluster[name]]}]} for name in cluster),
        {"matchLabels": cluster | ours(replica="0")},
        {"matchLabels": cluster | ours(clusterScopeCycleIndex="0")},
    ]
    assert [term["topologyKey"] for term in apart[:2]] == ["kubernetes.io/hostname", "topology.kubernetes.io/zone"]
    assert near[REQUIRED][0]["labelSelector"] == {"matchLabels": ours(clusterScopeIndex="2")}
    assert len(near[PREFERRED]) == 6


def with_additions(chi, running=None):
    return building.with_additions(chi, chi.hosts[0], building.stateful_set(chi, chi.hosts[0]), running)


def durable(pod=None, **configuration):
    claim = {"defaults": {"templates": {"dataVolumeClaimTemplate": "data"}}}
    claim["templates"] = {"volumeClaimTemplates": [{"name": "data", "spec": CLAIM}]}
    return installation(pod=pod, spec=claim, **configuration)


def test_a_new_pod_gets_index_labels_and_a_check_of_its_volume_and_a_running_one_keeps_what_it_has():
    server = {"name": "clickhouse", "image": "server:1", "resources": {"limits": {"memory": "1Gi"}}}
    spec = {"containers": [server], "initContainers": [{"name": "restore"}]}
    chi = durable({"podDistribution": [{"type": "MaxNumberPerNode", "number": 2}], "spec": spec})
    plain, new = building.stateful_set(chi, chi.hosts[0]), with_additions(chi)
    pod = new["spec"]["template"]
    restore, check = pod["spec"]["initContainers"]

    assert pod["metadata"]["labels"][key("clusterScopeCycleIndex")] == "0"
    assert (restore, check["image"], check["resources"]) == ({"name": "restore"}, "server:1", server["resources"])
    assert names(check["volumeMounts"]) == ["chi-shop-deploy-confd-cluster-0-0", "data"]
    assert with_additions(chi, plain["spec"]["template"]) == plain
    assert with_additions(chi, pod) == new


@pytest.mark.parametrize(
    ("chi", "folder"),
    [
        (durable(), "/var/lib/clickhouse"),
        (durable(settings={"path": "/var/lib/clickhouse/inner/"}), "/var/lib/clickhouse/inner"),
        (durable(files={"disks.xml": "<a><disks><path>/cold/</path></disks></a>"}), "/var/lib/clickhouse"),
        (durable(files={"moved.xml": "<a><path>/elsewhere/</path></a>"}), None),
        (durable({"spec": {"containers": [{"name": "clickhouse", "image": "server:26.3-distroless"}]}}), None),
        (durable({"metadata": {"annotations": {"quarterdeck.io/check-volume": "no"}}}), None),
        (installation(), None),
    ],
)
def test_a_volume_is_checked_where_the_check_can_run_and_knows_the_folder(chi, folder):
    checks = with_additions(chi)["spec"]["template"]["spec"].get("initContainers", [])

    assert [each["command"][-1] for each in checks] == ([folder] if folder else [])


@pytest.mark.parametrize(
    ("command", "expected"),
    [([], ["/bin/sh", "-c", "/entrypoint.sh || sleep 1800"]), (["sh", "-c", "go"], ["sh", "-c", "go || sleep 1800"])],
)
def test_troubleshooting_keeps_a_failed_container_alive(command, expected):
    pod = {"spec": {"containers": [{"name": "db", "image": "db", "command": command}]}}
    main = main_of(installation(pod=pod, spec={"troubleshoot": "yes"}))

    assert main["command"] == expected
    assert not main.keys() & {"livenessProbe", "readinessProbe"}
    assert ("env" in main) == (not command)


def test_a_host_without_plain_ports_is_probed_over_https():
    main = main_of(installation(clusters=[{"name": "c", "secure": "yes", "insecure": "no"}]))

    assert names(main["ports"]) == ["secureclient", "https", "interserver"]
    assert main["readinessProbe"]["httpGet"] == {"path": "/ping", "port": "https", "scheme": "HTTPS"}


def test_stopping_leaves_no_pod_and_no_service_for_the_whole():
    running, stopped = with_every_feature(), with_every_feature(stop="yes")

    assert building.stateful_set(stopped, stopped.hosts[0])["spec"]["replicas"] == 0
    assert names(networking.services(running)) == ["sql-shop", *names(networking.services(stopped))]


def test_only_a_hosts_own_service_reaches_a_pod_that_is_out_of_traffic():
    chi = with_every_feature()

    assert {service["spec"]["selector"][key("ready")] for service in networking.services(chi)} == {"yes"}
    assert key("ready") not in networking.host_service(chi, chi.hosts[0])["spec"]["selector"]


def test_claims_have_no_owner_and_say_whether_they_are_kept():
    chi = with_every_feature()
    claims = [claim["metadata"] for claim in storage.claims(chi, chi.hosts[0])]

    assert {claim["name"]: claim["labels"][key("reclaimPolicy")] for claim in claims} == {
        "data-chi-shop-main-0-0-0": "Retain",
        "logs-chi-shop-main-0-0-0": "Delete",
        "cold-chi-shop-main-0-0-0": "Delete",
    }
    assert claims[0]["labels"].items() >= {"tier": "hot", key("replica"): "0"}.items()
    assert not any("ownerReferences" in claim for claim in claims)
    assert storage.data_claim(chi, chi.hosts[0]) == "data-chi-shop-main-0-0-0"
    assert building.state_metadata(chi)["ownerReferences"][0]["uid"] == chi.uid


@pytest.mark.parametrize(
    ("source", "path", "claim", "is_durable"),
    [
        ({"persistentVolumeClaim": {"claimName": "mine"}}, "/var/lib/clickhouse/", "mine", True),
        ({"persistentVolumeClaim": {"claimName": "mine"}}, "/var/lib", "mine", True),
        ({"persistentVolumeClaim": {"claimName": "mine"}}, "/backups", "", False),
        ({"hostPath": {"path": "/mnt"}}, "/var/lib/clickhouse", "", True),
        ({"emptyDir": {}}, "/var/lib/clickhouse", "", False),
    ],
)
def test_storage_that_a_pod_template_brings_itself_is_recognised(source, path, claim, is_durable):
    container = {"name": "db", "image": "db", "volumeMounts": [{"name": "disk", "mountPath": path}]}
    chi = installation(pod={"spec": {"containers": [container], "volumes": [{"name": "disk", **source}]}})

    assert storage.data_claim(chi, chi.hosts[0]) == claim
    assert storage.is_durable(chi, chi.hosts[0]) == is_durable
    assert ("no durable storage" in str(building.warnings(chi))) != is_durable


def test_a_claim_template_that_nothing_mounts_gives_no_volume():
    chi = installation(spec={"templates": {"volumeClaimTemplates": [{"name": "data", "spec": CLAIM}]}})

    assert storage.claims(chi, chi.hosts[0]) == []
    assert "no durable storage for chi-shop-cluster-0-0" in building.warnings(chi)[0]


def test_a_long_variable_name_is_cut_and_ends_in_a_digest():
    chi = installation(settings={"storage_configuration/disks/s3-main/secret_access_key": from_secret("s3", "key")})
    start, _, digest = main_of(chi)["env"][0]["name"].rpartition("_")

    assert (start, len(digest)) == ("CONFIGURATION_SETTINGS_STORAGE_CONFIGURATION_DISKS_S3MAIN_SECRE", 32)


def test_hosts_that_name_different_secrets_each_get_their_own():
    shards = [{"settings": {"s3/key": from_secret(name, "key")}} for name in ("one", "two")]
    chi = installation(clusters=[{"name": "c", "layout": {"shards": shards}}])

    assert [main_of(chi, index)["env"][0]["valueFrom"]["secretKeyRef"]["name"] for index in (0, 1)] == ["one", "two"]


@pytest.mark.parametrize(
    ("section", "keys"), [("users", ("a-b/password", "ab/password")), ("files", ("a.crt", "a_crt"))]
)
def test_secrets_that_would_be_mistaken_for_each_other_are_refused(section, keys):
    chi = installation(**{section: {name: from_secret("s", f"k{index}") for index, name in enumerate(keys)}})

    with pytest.raises(Invalid, match=rf"spec\.configuration\.{section}\.{keys[1]}.* would share"):
        pod_of(chi)


def test_the_api_server_accepts_every_object(cluster, namespace):
    chi = with_every_feature(namespace)
    files = shared(chi)
    objects = [
        *building.shared_config_maps(chi, files.common, files.users),
        *networking.services(chi),
        *building.budgets(chi),
        *building.cluster_secrets(chi),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": building.state_metadata(chi)},
    ]
    for host in (chi.hosts[0], chi.hosts[-1]):
        stateful_set = building.stateful_set(chi, host)
        # Servers check less of a pod template than of the pod that is made from it.
        pod = {"apiVersion": "v1", "kind": "Pod", **pod_of(chi, host.index)}
        for claim in names(stateful_set["spec"]["volumeClaimTemplates"]):
            pod["spec"]["volumes"].append({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
        config_map = building.host_config_map(chi, host, server_files.of_host(chi, host))
        objects += [stateful_set, pod, config_map, networking.host_service(chi, host), *storage.claims(chi, host)]
    eventually(lambda: cluster.api.find(f"/api/v1/namespaces/{namespace}/serviceaccounts/default"))

    for body in objects:
        path = discovery.resolve(cluster.api, body["kind"], body["apiVersion"]).path(namespace)
        answer = cluster.api.open("POST", path, query={"dryRun": "All", "fieldValidation": "Strict"}, body=body)
        assert answer.status == 201, answer.data
    assert len({body["kind"] for body in objects}) == 7
