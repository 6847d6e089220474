from hashlib import sha256
from xml.etree.ElementTree import fromstring

import pytest

from project.common.errors import Invalid
from releases_app.installations.desired.config import built_in, restarts, server_files
from releases_app.installations.desired.objects import building
from releases_app.installations.observed import servers
from tests.releases_app.installations.desired.support import from_secret, installation, shared, with_every_feature

KEEPER = {"nodes": [{"host": "keeper"}]}


def part(files, name):
    return fromstring(files[f"chop-generated-{name}.xml"])


def texts(root, path):
    return [element.text for element in root.iterfind(path)]


def hashed(password):
    return sha256(password.encode()).hexdigest()


def login_of(name, chi, secret=""):
    user = part(shared(chi, dict.fromkeys(chi.secret_keys, secret)).users, "users").find(f"users/{name}")
    return {each.tag: each.attrib or each.text for each in user if each.tag not in ("networks", "profile", "quota")}


def facts(chi, **options):
    files = shared(chi, **options)
    return restarts.facts(files.common, files.users, server_files.of_host(chi, chi.hosts[0]))


def test_settings_become_nested_elements_and_stay_text():
    chi = installation(settings={"a/b": "x < y & z", "a/c": ["1", "2"], "gone": "_removed_", "m": "<i>1</i>"})
    root = part(shared(chi).common, "settings")

    assert (texts(root, "a/*"), texts(root, "m")) == (["x < y & z", "1", "2"], ["<i>1</i>"])
    assert root.find("gone").attrib == {"remove": "1"}
    assert [each.partition(":")[0] for each in building.warnings(chi) if "XML" in each] == [
        "spec.configuration.settings.m"
    ]


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        ({"settings": {"a": "1", "a/b": "2"}}, "settings.a/b conflicts with a"),
        ({"settings": {"a": "\x01"}}, "settings.a"),
        ({"settings": {"{shardIndex}": "1"}}, "settings.{shardIndex}"),
        ({"zookeeper": {**KEEPER, "identity": "a\x0bb"}}, "zookeeper.identity"),
        ({"files": {"a.xml": "<clickhouse>"}}, "files.a.xml is not well-formed"),
        ({"files": {"users.d/chop-generated-users.xml": "<a/>"}}, "would replace a generated file"),
        ({"users": {"ann/password_sha256_hex": "abc"}}, "ann/password_sha256_hex must be 64 hex"),
        ({"users": {"ann/k8s_secret_password": "logins/ann"}}, "data/logins is empty"),
    ],
)
def test_what_would_stop_a_server_or_open_it_is_refused(configuration, message):
    with pytest.raises(Invalid, match=message):
        chi = installation(**configuration)
        shared(chi, dict.fromkeys(chi.secret_keys, ""))
        server_files.of_host(chi, chi.hosts[0])


def test_files_go_to_the_folder_of_their_prefix():
    given = {"a.txt": "a", "{users}/b.txt": "b", "conf.d/c.txt": "c", "other/d.txt": "d", "e": from_secret("s", "k")}
    chi = installation(files=given, clusters=[{"name": "c", "files": {"f.txt": "f"}}])
    folders = (shared(chi).common, shared(chi).users, server_files.of_host(chi, chi.hosts[0]))

    assert [[name for name in files if ".xml" not in name] for files in folders] == [
        ["a.txt"],
        ["b.txt"],
        ["c.txt", "f.txt"],
    ]
    assert "other/d.txt" in str(chi.warnings)


def test_macros_expand_only_in_the_sections_that_ask_for_it():
    chi = installation(
        spec={"reconcile": {"macros": {"sections": {"settings": {"enabled": "yes"}}}}},
        settings={"a": "{chi}/{shard}"},
        files={"a.txt": "{chi}"},
        clusters=[{"name": "c", "settings": {"b": "{chi}/{shard}"}}],
    )

    assert texts(part(shared(chi).common, "settings"), "a") == ["shop/{shard}"]
    assert texts(part(server_files.of_host(chi, chi.hosts[0]), "settings"), "b") == ["shop/0"]
    assert shared(chi).common["a.txt"] == "{chi}"


def test_remote_servers_leave_out_absent_hosts_and_put_sidelined_ones_last():
    chi = with_every_feature()
    absent = {"chi-shop-main-1-0", "chi-shop-main-1-1", "chi-shop-edge-0-0"}
    listed = part(shared(chi, absent=absent, sidelined={"chi-shop-main-0-1"}).common, "remote_servers")[0]

    assert {cluster.tag: len(cluster.findall("shard")) for cluster in listed} == {
        "main": 1,
        "all-replicated": 1,
        "all-sharded": 2,
        "all-clusters": 1,
    }
    assert [[each.text for each in replica] for replica in listed.iterfind("main/shard/replica")] == [
        ["chi-shop-main-0-0.data.svc.cluster.local", "9440", "1"],
        ["chi-shop-main-0-1.data.svc.cluster.local", "9440", "1", "1000"],
    ]
    assert [cluster.tag for cluster in listed.iterfind("*[secret]")] == ["main", "all-sharded"]


def test_the_marker_follows_the_content_and_not_its_order():
    one, other = installation(settings={"a": "1", "b": "2"}), installation(settings={"b": "2", "a": "1"})
    changes = [{}, {"password": "new"}, {"pod_ips": ["10.0.0.1"]}, {"sidelined": ["chi-shop-cluster-0-0"]}]

    assert shared(one, pod_ips=["10.0.0.1", "10.0.0.2"]) == shared(other, pod_ips=["10.0.0.2", "10.0.0.1"])
    assert len({shared(one, **change).marker for change in changes}) == len(changes)


def test_a_host_has_the_macros_and_queue_that_its_data_hangs_on():
    chi = with_every_feature()
    files = server_files.of_host(chi, chi.hosts[3])

    assert {each.tag: each.text for each in part(files, "macros")[0]} == {
        "installation": "shop",
        "all-sharded-shard": "3",
        "cluster": "main",
        "shard": "1",
        "replica": "chi-shop-main-1-1",
    }
    assert texts(part(files, "zookeeper"), "distributed_ddl/*") == ["/clickhouse/shop/task_queue/ddl", "default"]
    assert texts(part(files, "zookeeper"), "zookeeper/node/*") == ["keeper", "2181", "0", "a"]


@pytest.mark.parametrize(
    ("fields", "login", "warning"),
    [
        ({"password": "a<b"}, {"password_sha256_hex": hashed("a<b")}, None),
        ({"password": "x", "password_sha256_hex": "a" * 64}, {"password_sha256_hex": "a" * 64}, None),
        ({"password": "x", "password_double_sha1_hex": "b" * 40}, {"password_double_sha1_hex": "b" * 40}, None),
        ({"password": "x", "k8s_secret_password": "s/k"}, {"password_sha256_hex": hashed("c" * 64 + "\n")}, None),
        ({"k8s_secret_password_sha256_hex": "s/k"}, {"password_sha256_hex": "c" * 64}, None),
        ({"k8s_secret_env_password": "s/k"}, {"password": {"from_env": "CONFIGURATION_USERS_ANN_PASSWORD"}}, None),
        ({"password": from_secret("s", "k")}, {"password": {"from_env": "CONFIGURATION_USERS_ANN_PASSWORD"}}, None),
        ({"no_password": ""}, {"no_password": None}, None),
        ({"password": ""}, {"password": None}, "logs in without a password"),
        ({"profile": "default"}, {"password_sha256_hex": "0" * 64}, "cannot log in"),
        ({"password_sha256_hex": ""}, {"password_sha256_hex": "0" * 64}, "cannot log in"),
    ],
)
def test_a_user_gets_one_way_to_log_in(fields, login, warning):
    chi = installation(users={f"ann/{field}": value for field, value in fields.items()})

    assert login_of("ann", chi, "c" * 64 + "\n") == login
    assert [warning in each for each in building.warnings(chi) if "users.ann" in each] == ([True] if warning else [])


def test_a_user_who_logs_in_another_way_gets_no_password():
    in_file = "<clickhouse><users><cy><password>x</password></cy></users></clickhouse>"
    users = {"ann/ldap/server": "main", "bob/ssl_certificates/common_name": "bob", "cy/quota": "default"}
    chi = installation(users=users, files={"users.d/cy.xml": in_file})

    assert [list(login_of(name, chi)) for name in ("ann", "bob", "cy")] == [["ldap"], ["ssl_certificates"], []]


def test_networks_are_closed_unless_the_manifest_opens_them():
    users = {"ann/networks/ip": "192.0.2.0/24", "clickhouse_operator/networks/ip": "::/0"}
    chi = installation(users=users)
    root = part(shared(chi, networks=["10.1.0.0/16"], pod_ips=["10.0.0.7"]).users, "users")

    assert {user.tag: texts(user, "networks/ip") for user in root[0]} == {
        "ann": ["::1", "127.0.0.1", "192.0.2.0/24"],
        "clickhouse_operator": ["10.1.0.0/16"],
        "default": ["::1", "127.0.0.1", "10.0.0.7"],
    }
    assert "users.clickhouse_operator: " in str(building.warnings(chi))


@pytest.mark.parametrize(
    ("chosen", "image", "networks"),
    [
        (
            {"CLICKHOUSE_NETWORKS": ["10.1.0.0/16", "ops.test"]},
            "server:25.8",
            {"ip": "10.1.0.0/16", "host": "ops.test"},
        ),
        ({"PODS_DNS_NAME": "localhost"}, "server:25.8", {"host": "localhost"}),
        ({"PODS_DNS_NAME": "localhost"}, "server:18.16", {"ip": "127.0.0.1", "host": "localhost"}),
        ({"PODS_DNS_NAME": "localhost", "CLICKHOUSE_SQL": "proxy"}, "server:25.8", {"ip": "0.0.0.0/0"}),
        ({"CLICKHOUSE_SQL": "off"}, "server:25.8", {"ip": "127.0.0.1"}),
    ],
)
def test_our_user_logs_in_only_from_our_addresses_where_they_can_be_known(settings, chosen, image, networks):
    for name, value in {"CLICKHOUSE_SQL": "direct", **chosen}.items():
        setattr(settings, name, value)
    chi = installation(image)
    users = part(shared(chi, networks=servers.own_networks(built_in.oldest_version(chi))).users, "users")

    assert {each.tag: each.text for each in reversed(users.find("users/clickhouse_operator/networks"))} == networks


@pytest.mark.parametrize(
    ("image", "file", "has_grants"),
    [
        ("server:23.3", "", False),
        ("server:23.8", "", True),
        ("server:23.8", "<access_management>1</access_management>", False),
    ],
)
def test_our_user_gets_a_list_of_rights_only_where_the_server_would_accept_one(image, file, has_grants):
    text = f"<clickhouse><users><clickhouse_operator>{file}</clickhouse_operator></users></clickhouse>"
    chi = installation(image, files={"users.d/own.xml": text})

    assert list(login_of("clickhouse_operator", chi)) == ["grants"] * has_grants + ["password_sha256_hex"]
    assert ("does not limit them" in str(building.warnings(chi))) == bool(file)


@pytest.mark.parametrize(
    ("image", "is_current"),
    [
        ("registry.test:5000/server", True),
        ("server:latest", True),
        ("server:1.4.2", True),
        ("server:23.8.16.42.altinitystable", True),
        ("server:23.3-alpine", False),
        ("server:22@sha256:24", False),
    ],
)
def test_the_image_tag_decides_which_profile_settings_are_written(image, is_current):
    assert ("format_display_secrets" in str(shared(installation(image)).users)) == is_current


@pytest.mark.parametrize(
    ("configuration", "reasons"),
    [
        ({"settings": {"mark_cache_size": 1}}, ["settings/mark_cache_size"]),
        ({"clusters": [{"name": "cluster", "settings": {"a/b": 1}}]}, ["settings/a/b"]),
        ({"settings": {"logger/level": "trace", "max_table_size_to_drop": 0}}, []),
        ({"zookeeper": KEEPER}, ["distributed_ddl", "zookeeper"]),
        ({"files": {"a.xml": "<a><b/></a>", "conf.d/b.xml": "<a/>"}}, ["files/conf.d/b.xml", "files/config.d/a.xml"]),
        ({"files": dict.fromkeys(["a_dict.xml", "no_restart.xml", "users.d/a.xml", "a.txt"], "<a/>")}, []),
        ({"profiles": {"default/background_move_pool_size": 1}}, ["profiles/default/background_move_pool_size"]),
        ({"profiles": {"default/max_threads": 1}, "users": {"ann/password": "x"}}, []),
        ({"clusters": [{"name": "cluster", "layout": {"replicasCount": 2}}]}, []),
    ],
)
def test_only_what_a_server_reads_at_its_start_restarts_it(configuration, reasons):
    changed = facts(installation(**configuration)).items() ^ facts(installation()).items()

    assert sorted(path for path, _ in changed) == reasons


def test_files_that_altinitys_operator_wrote_give_the_same_facts_as_ours():
    def chi(size, port=2181):
        zookeeper = {"nodes": [{"host": "keeper", "port": port}], "use_compression": "yes"}
        files = {"a.xml": f"<clickhouse><b>{size}</b></clickhouse>"}
        return installation(settings={"a/size": size, "a/gone": "_removed_"}, zookeeper=zookeeper, files=files)

    common = {
        "01-clickhouse-02-logger.xml": "<yandex><logger><level>debug</level></logger></yandex>",
        "chop-generated-settings.xml": '<yandex>\n<a><gone remove="1"></gone>\n<size>5</size></a></yandex>',
        "a.xml": "<!-- note -->\n<yandex>\n  <b> 5 </b>\n</yandex>",
    }
    host = {
        "chop-generated-hostname-ports.xml": "<yandex><tcp_port_secure>0</tcp_port_secure><https_port>0</https_port>"
        "<interserver_http_host>chi-shop-cluster-0-0</interserver_http_host></yandex>",
        "chop-generated-zookeeper.xml": "<yandex><zookeeper><node><host>keeper</host><port>2181</port>"
        "<secure>0</secure></node><use_compression>true</use_compression></zookeeper>"
        "<distributed_ddl><path>/clickhouse/shop/task_queue/ddl</path></distributed_ddl></yandex>",
    }
    live = restarts.facts(common, {}, host)

    assert live == facts(chi(5))
    assert [path for path, value in facts(chi(6, 2182)).items() if live[path] != value] == [
        "files/config.d/a.xml",
        "settings/a/size",
        "zookeeper",
    ]


@pytest.mark.parametrize("text", ["<a>", "\x00", "\ud800", "<a>" * 20_000 + "</a>" * 20_000], ids=range(4))
def test_any_live_file_gives_a_fact(text):
    assert len(restarts.facts({"chop-generated-settings.xml": text, "a.xml": text}, {}, {})) == 2


def test_every_user_that_the_files_leave_standing_has_the_display_of_secrets_locked():
    in_file = '<a><users><bob remove="1"/><cy><password/></cy><di><grants><query>{}</query></grants></di></users></a>'
    files = {"users.d/more.xml": in_file.format("grant displaySecretsInShowAndSelect on *.*")}
    files["users.d/most.yaml"] = "users: {fay: {password: x, profile: own}, of_the_image: {quota: own}}"
    users = {"ann/profile": from_secret("s", "k"), "bob/password": "x", "ed": "_removed_"}
    lock = fromstring(shared(installation(users=users, files=files)).users["zzz-lock-secrets.xml"])

    assert [user.tag for user in lock.find("users")] == ["ann", "cy", "default", "fay"]
    assert texts(lock, "profiles/fay_without_secrets/profile") == ["own"]
    assert lock.find("profiles/ann_without_secrets/profile").attrib == {"from_env": "CONFIGURATION_USERS_ANN_PROFILE"}
