import pytest

from releases_app.installations.desired.manifest.macros import expand
from releases_app.installations.desired.manifest.model import LAST_APPLIED, Policy
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.desired.manifest.reading import read
from tests.releases_app.installations.desired.manifest.support import FULL, cluster, installation, warned

CLUSTER = "spec.configuration.clusters[0]"
PLAIN_PORTS = {"tcp": 9000, "http": 8123, "interserver": 9009}


@pytest.fixture(scope="module")
def full():
    base, own = read(FULL)
    return normalise(own, [base])


def names(built):
    return [host.name for host in built.hosts]


def test_an_empty_spec_is_one_host_with_every_default():
    built = installation(annotations={LAST_APPLIED: "{}", "a": "b"})
    [host], [only] = built.hosts, built.clusters
    assert (host.pod, host.config_map) == ("chi-demo-cluster-0-0-0", "chi-demo-deploy-confd-cluster-0-0")
    assert (host.fqdn, host.ports) == ("chi-demo-cluster-0-0.shop.svc.cluster.local", PLAIN_PORTS)
    assert [each.service for each in built.services] == ["clickhouse-demo"]
    assert (only.threads, only.concurrency_percent, only.max_unavailable, only.zookeeper) == (5, 50, 1, {})
    assert (only.service, only.shards[0].service, only.shards[0].internal_replication) == (None, None, False)
    assert (built.policy, built.annotations, built.warnings) == (Policy(), {"a": "b"}, ())


def test_the_fields_of_the_installation_are_read(full):
    assert full.warnings == ()
    assert (full.task_id, full.wants_restart, full.uses_fqdn, full.ddl_profile) == ("first", True, True, "ddl")
    assert (full.is_stopped, full.is_suspended, full.troubleshoots) == (False, False, False)
    assert full.policy == Policy(3, False, False, 30, True, False, False, {"PersistentVolumeClaim"}, {"settings"})
    assert full.settings == {"logger/level": "warning", "max_concurrent_queries": "200"}
    assert full.users["alice/networks/ip"] == ("10.0.0.0/8", "::1")
    assert [each.service for each in full.services] == ["sql-demo", "clickhouse-demo"]
    storage = {name: (each.is_ours_to_create, each.is_retained) for name, each in full.claim_templates.items()}
    assert storage == {"data": (True, True), "logs": (False, False)}


def test_the_fields_of_clusters_shards_and_hosts_are_read(full):
    main, edge = full.clusters
    assert (main.threads, main.concurrency_percent, edge.threads) == (2, 25, 8)
    assert (main.max_unavailable, edge.max_unavailable) == (2, None)
    assert (main.replica_schema, main.shard_schema) == ("None", "DistributedTablesOnly")
    assert (main.has_auto_secret, main.secret.name, main.secret.key) == (True, "demo-main-auto-secret", "secret")
    assert [(each.weight, each.internal_replication) for each in main.shards] == [(3, False), (None, True)]
    assert (main.service.service, main.shards[0].service.service) == ("cluster-demo-main", "shard-demo-main-east")
    assert [(node["host"], node["port"]) for node in main.zookeeper["nodes"]] == [("zk-0", 2181), ("zk-1", 2281)]
    assert names(full) == ["first", "east-1", "1-0", "1-1", "0-a", "1-a"]
    first = main.hosts[0]
    assert (first.replica, first.data_claim, first.log_claim) == ("0", "data", "logs")
    assert first.fqdn == "chi-demo-main-first.shop.svc.example.org"
    assert [host.ports for host in edge.hosts] == [
        {"secureclient": 7000, "https": 443, "interserver": 9009},
        {"secureclient": 7001, "https": 8444, "interserver": 9010},
    ]


def test_every_secret_that_is_needed_is_named_but_not_one_that_is_made(full):
    assert [(key.namespace, key.name, key.key) for key in full.secret_keys] == [
        ("shop", "logins", "alice"),
        ("shop", "logins", "bob"),
        ("shop", "tls", "key.pem"),
        ("shop", "edge", "secret"),
    ]
    assert full.secret_keys[0].path == "spec.configuration.users.alice/k8s_secret_password"


@pytest.mark.parametrize(
    ("layout", "expected", "warning"),
    [
        ("shardsCount: 0, replicasCount: '2'", "0-0 0-1", None),
        ("shardsCount: 2, shards: [{name: a}]", "a-0 1-0", None),
        ("replicas: [{name: x, shardsCount: 2}, null]", "0-x 0-1 1-x 1-1", None),
        ("replicasCount: 3, shards: [{replicas: [{}]}, {}]", "0-0 1-0 1-1 1-2", None),
        ("shards: [{name: a, replicas: [{name: '0'}, {name: 0-1}, {name: z}]}]", "a-0 a-1 z", None),
        ("shards: [{replicasCount: 2}, {}]", "0-0 0-1 1-0 1-1", "replicasCount"),
        ("shardsCount: 1, shards: [{}, {}]", "0-0 1-0", "shardsCount"),
        ("shards: [{replicasCount: 1, replicas: [{}, {name: z}]}]", "0-0", "shards[0].replicas[1]"),
        ("shardsCount: 2, replicas: [{shardsCount: 1}]", "0-0 1-0", "replicas[0].shardsCount"),
    ],
)
def test_layouts(layout, expected, warning):
    built = installation(cluster(f"layout: {{{layout}}}"))
    assert names(built) == expected.split()
    assert list(warned(built)) == ([f"{CLUSTER}.layout.{warning}"] if warning else [])


def test_the_largest_installation_is_built():
    built = installation(cluster("layout: {shardsCount: 250, replicasCount: 4}"))
    assert (len({host.stateful_set for host in built.hosts}), built.hosts[-1].index) == (1000, 999)


def test_the_nearest_reference_and_setting_win():
    built = installation("""
      defaults: {templates: {podTemplate: a, hostTemplate: h}}
      configuration:
        clusters:
          - name: one
            templates: {podTemplate: b}
            settings: {x: cluster, y2: cluster}
            layout:
              shards:
                - {templates: {podTemplate: c}, settings: {x: shard}, replicas: [{templates: {podTemplate: a}}, {}]}
                - {replicasCount: 1}
              replicas: [{settings: {x: replica}}]
          - name: two
            layout: {replicas: [{settings: {x: replica}, shards: [{settings: {z: host}}]}]}
      templates:
        hostTemplates: [{name: h, spec: {templates: {podTemplate: c, volumeClaimTemplate: data}}}]
        podTemplates: [{name: a}, {name: b}, {name: c}]
        volumeClaimTemplates: [{name: data}]
    """)
    assert [host.pod_template["name"] for host in built.hosts] == ["a", "c", "b", "a"]
    assert [host.settings["x"] for host in built.hosts] == ["shard", "shard", "cluster", "replica"]
    assert (built.hosts[0].settings["y2"], built.hosts[3].settings["z"]) == ("cluster", "host")
    assert {host.data_claim for host in built.hosts} == {"data"}
    assert list(warned(built)) == [f"{CLUSTER}.layout.replicas[0].settings"]


def test_a_port_comes_from_the_host_its_template_its_settings_or_the_top_in_that_order():
    built = installation("""
      configuration:
        settings: {tcp_port: 4, http_port: 40, interserver_http_port: 400, tcp_port_secure: 4000}
        clusters:
          - name: main
            templates: {hostTemplate: h}
            settings: {tcp_port: 3, http_port: 30, interserver_http_port: 300}
            layout: {shards: [{replicas: [{tcpPort: 1}]}]}
      templates: {hostTemplates: [{name: h, spec: {tcpPort: 2, httpPort: 20}}]}
    """)
    assert built.hosts[0].ports == {"tcp": 1, "http": 20, "interserver": 300, "secureclient": 4000}


def test_on_the_host_network_ports_are_offset_unless_there_is_a_host_template():
    built = installation("""
      defaults: {templates: {podTemplate: p}}
      configuration:
        clusters:
          - {name: one, templates: {hostTemplate: h}, layout: {replicasCount: 2}}
          - {name: two, layout: {shardsCount: 2, replicasCount: 2}}
      templates: {hostTemplates: [{name: h}], podTemplates: [{name: p, spec: {hostNetwork: true}}]}
    """)
    assert [host.ports["http"] for host in built.hosts] == [8123, 8123, 8123, 8124, 8125, 8126]
    assert built.hosts[-1].ports == {"tcp": 9003, "http": 8126, "interserver": 9012}


def test_names_can_be_generated_from_macros():
    built = installation(
        cluster(
            "layout: {shardsCount: 3, replicasCount: 2}, templates: {podTemplate: p, replicaServiceTemplate: s}",
            """templates:
              podTemplates:
                - {name: p, generateName: "db{chiScopeIndex}", podDistribution: [{type: CircularReplication}]}
              serviceTemplates: [{name: s, generateName: "{namespace}-{shardIndex}-{replica}"}]""",
        )
    )
    host = built.hosts[3]
    assert (host.pod, host.fqdn) == ("db3-0", "shop-1-1.shop.svc.cluster.local")
    cycle = "{clusterScopeCycleIndex} {clusterScopeCycleOffset} {clusterScopeCycleHeadPointsToPreviousCycleTail}"
    assert [expand(cycle, each.macros) for each in built.hosts[2:5]] == ["0 2 2", "1 0 2", "1 1 4"]


def test_macros_expand_throughout_a_tree_and_unknown_ones_stay():
    assert expand({"{a}": ["{a}{uuid}", ("{a}",), 1]}, {"{a}": "x"}) == {"x": ["x{uuid}", ("x",), 1]}


def test_settings_are_spelt_as_running_servers_have_them():
    built = installation("""configuration:
      settings: {/a//b/: true, c: 0.9, d: 0.0000001, e: 1e10, f: "", g: [1, ~]}
      users: {"{clickhouseOperatorUser}/quota": q}
      files: {conf.d/deep/a.xml: x}
    """)
    assert built.settings == {"a/b": "true", "c": "0.900000", "d": "1e-07", "e": "10000000000", "f": "", "g": ("1",)}
    assert (built.users, built.files) == ({"clickhouse_operator/quota": "q"}, {"conf.d/a.xml": "x"})


def test_a_cluster_without_nodes_takes_the_top_level_zookeeper_even_over_its_own_root():
    built = installation("""configuration:
      zookeeper: {nodes: [{host: top}], root: /top}
      clusters: [{name: one, zookeeper: {root: /own}}, {name: two, zookeeper: {nodes: [{host: own}]}}]
    """)
    assert [each.zookeeper for each in built.clusters] == [
        {"nodes": [{"host": "top", "port": 2181}], "root": "/top"},
        {"nodes": [{"host": "own", "port": 2181}]},
    ]
    assert list(warned(built)) == [f"{CLUSTER}.zookeeper.root"]


def test_the_old_spelling_replaces_reconcile():
    built = installation("{reconcile: {host: {wait: {queries: no}}}, reconciling: {configMapPropagationTimeout: 0}}")
    assert built.policy == Policy(propagation_seconds=0)
    assert list(warned(built)) == ["spec.reconcile"]


def test_a_retain_that_is_misplaced_inside_the_claims_spec_keeps_the_volume():
    built = installation("""
      defaults: {templates: {dataVolumeClaimTemplate: data}}
      templates: {volumeClaimTemplates: [{name: data, spec: {reclaimPolicy: Retain, provisioner: Operator}}]}
    """)
    claim = built.claim_templates["data"]
    assert (claim.is_retained, claim.is_ours_to_create, claim.spec) == (True, False, {})
    inside = "spec.templates.volumeClaimTemplates[0].spec"
    assert set(warned(built)) == {f"{inside}.reclaimPolicy", f"{inside}.provisioner"}


def test_a_claim_template_that_nothing_names_or_mounts_gets_a_warning():
    built = installation("""
      defaults: {templates: {podTemplate: p}}
      templates:
        podTemplates: [{name: p, spec: {containers: [{name: c, volumeMounts: [{name: mounted, mountPath: /x}]}]}}]
        volumeClaimTemplates: [{name: mounted}, {name: forgotten}]
    """)
    [(path, warning)] = warned(built).items()
    assert path == "spec.templates.volumeClaimTemplates[1]"
    assert "no durable storage" in warning


@pytest.mark.parametrize(
    ("spec", "path", "words"),
    [
        ("Stop: yes", "spec.Stop", "meant as stop"),
        ("colour: red", "spec.colour", "unknown"),
        (cluster("layout: {replicaCount: 2}"), f"{CLUSTER}.layout.replicaCount", "meant as replicasCount"),
        (cluster("secret: {value: x, auto: yes}"), f"{CLUSTER}.secret.auto", "beside value"),
        (cluster("files: {users.d/a.xml: x}"), f"{CLUSTER}.files.users.d/a.xml", "left out"),
        (cluster("templates: {serviceTemplate: s}"), f"{CLUSTER}.templates.serviceTemplate", "no effect"),
        (cluster("reconcile: {host: {wait: {queries: no}}}"), f"{CLUSTER}.reconcile.host", "whole installation"),
        (cluster("secure: yes, insecure: no, settings: {tcp_port: 1}"), f"{CLUSTER}.settings.tcp_port", "without TLS"),
        ("reconcile: {policy: nowait}", "spec.reconcile.policy", "no effect"),
        ("reconcile: {host: {wait: {include: no}}}", "spec.reconcile.host.wait.include", "no effect"),
        ("templating: {policy: auto}", "spec.templating", "only in a ClickHouseInstallationTemplate"),
        ("templates: {podTemplates: [{name: p}]}", "spec.templates.podTemplates[0]", "never used"),
        ("configuration: {zookeeper: {root: /a}}", "spec.configuration.zookeeper.root", "no nodes"),
        ("configuration: {settings: {a: null}}", "spec.configuration.settings.a", "no value"),
        (
            "configuration: {users: {a/k8s_secret_password: other/name/key}}",
            "spec.configuration.users.a/k8s_secret_password",
            "another namespace",
        ),
        (
            cluster("templates: {podTemplate: p}", "templates: {podTemplates: [{name: p, spec: {toleration: []}}]}"),
            "spec.templates.podTemplates[0].spec.toleration",
            "meant as tolerations",
        ),
    ],
)
def test_what_has_no_effect_gets_a_warning(spec, path, words):
    warnings = warned(installation(spec))
    assert list(warnings) == [path]
    assert words in warnings[path]


def test_a_flood_of_warnings_is_cut_short():
    warnings = installation("\n".join(f"field{number}: 1" for number in range(500))).warnings
    assert (len(warnings), warnings[-1]) == (201, "spec: only the first 200 warnings are listed.")
