"""Settings that land where the server does not read them."""

import pytest

from releases_app.installations.desired.config import misplaced
from releases_app.installations.desired.objects import building
from tests.releases_app.installations.desired.support import installation

PATH = "spec.configuration."


def warnings(image=None, **configuration):
    return [each.replace(PATH, "") for each in misplaced.warnings(installation(image, **configuration))]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("profiles.max_memory_usage", "profiles.default/max_memory_usage"),
        ("profiles.readonly", "profiles.default/readonly"),
        ("profiles.max_memory_usgae", "profiles.default/max_memory_usage"),
        ("profiles.web.max_threads", "profiles.web/max_threads"),
        ("profiles.profiles/web/max_threads", "profiles.web/max_threads"),
        ("profiles.web/settings/max_threads", "profiles.web/max_threads"),
        ("profiles.web/max_thread", "profiles.web/max_threads"),
        ("profiles.web/max_threads/max", "profiles.web/constraints/max_threads/max"),
        ("profiles.constraints/max_threads/max", "profiles.default/constraints/max_threads/max"),
        ("profiles.default/mark_cache_size", "settings.mark_cache_size"),
        ("profiles.default/background_pool_size", "settings.background_pool_size"),
        ("profiles.default/max_suspicious_broken_parts", "settings.merge_tree/max_suspicious_broken_parts"),
        ("profiles.ann/password", "users.ann/password"),
        ("users.ann/max_memory_usage", "profiles.web/max_memory_usage"),
        ("users.ann/settings/readonly", "profiles.web/readonly"),
        ("users.default/readonly", "profiles.default/readonly"),
        ("users.networks/ip", "users.default/networks/ip"),
        ("profiles.default/listen_host", "settings.listen_host"),
        ("profiles.default/timezone", "settings.timezone"),
        ("profiles.default/merge_tree/parts_to_throw_insert", "settings.merge_tree/parts_to_throw_insert"),
        ("users.ann/ip", "users.ann/networks/ip"),
        ("users.ann/network/ip", "users.ann/networks/ip"),
        ("users.ann/grants", "users.ann/grants/query"),
        ("users.ann/allow_databases", "users.ann/allow_databases/database"),
        ("users.ann/pasword", "users.ann/password"),
        ("users.users/ann/password", "users.ann/password"),
        ("users.ann/colour", None),
        ("quotas.queries", "quotas.default/interval/queries"),
        ("quotas.interval/duration", "quotas.default/interval/duration"),
        ("quotas.web/errors", "quotas.web/interval/errors"),
        ("quotas.default/interval/max_queries", "quotas.default/interval/queries"),
        ("quotas.default/interval/querries", "quotas.default/interval/queries"),
        ("quotas.default/interval/keyed", "quotas.default/keyed"),
        ("settings.max_memory_usage", "profiles.default/max_memory_usage"),
        ("settings.default/max_threads", "profiles.default/max_threads"),
        ("settings.profiles/web/max_threads", "profiles.web/max_threads"),
        ("settings.quotas/web/interval/queries", "quotas.web/interval/queries"),
        ("settings.users/ann/password", "users.ann/password"),
        ("settings.ann/password", "users.ann/password"),
        ("settings.max_suspicious_broken_parts", "settings.merge_tree/max_suspicious_broken_parts"),
        ("settings.merge_tree/background_pool_size", "settings.background_pool_size"),
        ("settings.logger.level", "settings.logger/level"),
        ("settings.clickhouse/timezone", "settings.timezone"),
    ],
)
def test_a_misplaced_key_gets_the_likely_path(written, meant):
    section, _, key = written.partition(".")
    configuration = {"users": {"ann/profile": "web"}}
    configuration.setdefault(section, {})[key] = "hunter2"
    (warning,) = warnings(**configuration)
    assert warning.startswith(f"{written}: ") and "hunter2" not in warning
    assert warning.endswith(f" It may be meant as {meant}.") if meant else "meant" not in warning


@pytest.mark.parametrize("profile", [{}, {"bob/profile": "default"}])
def test_one_users_limit_is_not_sent_to_the_profile_of_all(profile):
    (warning,) = warnings(users={"bob/readonly": 1, **profile})
    assert warning.endswith("It may be meant as profiles.bob/readonly. Then set users.bob/profile to bob.")


def test_what_the_server_reads_gets_no_warning():
    keys = {
        "users": "ann/password ann/networks/host ann/grants/query ann/databases/db/t/filter ann/ldap/server",
        "profiles": "readonly/readonly web/profile web/constraints/max_threads/max web/SQL_own web/of_a_later_version",
        "quotas": "web/keyed_by_ip web/interval/duration web/interval/read_rows default/interval/errors",
        "settings": "max_concurrent_queries max_table_size_to_drop background_pool_size http_port macros/readonly "
        "merge_tree/parts_to_throw_insert merge_tree/of_a_later_version compression/case/method kafka/max_threads "
        "profiles/default/background_pool_size",
    }
    configuration = {section: dict.fromkeys(paths.split(), "1") for section, paths in keys.items()}
    configuration["users"] |= {"ann/quota": "web", "gone": "_removed_"}
    configuration["profiles"]["empty"] = ""
    assert warnings(**configuration) == []
    assert warnings("server:18.16", profiles={"default/background_pool_size": 4}) == []


def test_limits_need_a_duration_and_a_user():
    no_duration, no_user = warnings(quotas={"web/interval/queries": 5})
    assert "no effect without web/interval/duration" in no_duration and "no user has this quota" in no_user


def test_a_clusters_own_settings_are_checked_once_for_all_its_hosts():
    cluster = {"name": "main", "layout": {"shardsCount": 3}, "settings": {"logger.level": "debug"}}
    (warning,) = warnings(clusters=[cluster])
    assert warning.endswith("It may be meant as clusters[main].settings.logger/level.")


@pytest.mark.parametrize(
    ("key", "content", "meant"),
    [
        ("a.xml", "<users><ann><password/></ann></users>", "files.users.d/a.xml"),
        ("conf.d/a.xml", "<profiles><default><max_threads>1</max_threads></default></profiles>", "files.users.d/a.xml"),
        ("users.d/a.xml", "<logger><level>debug</level></logger>", "files.config.d/a.xml"),
        ("config.d/a.xml", "<max_threads>1</max_threads>", "profiles.default/max_threads"),
        ("users.d/a.xml", "<roles/><profiles><web/></profiles><office_networks/>", None),
        ("a.xml", "<compression><case/></compression>", None),
    ],
)
def test_a_file_in_the_wrong_folder_gets_the_likely_path(key, content, meant):
    found = warnings(files={key: f"<clickhouse>{content}</clickhouse>"})
    assert [each.rpartition("meant as ")[2] for each in found] == [f"{meant}."] * bool(meant)


def test_a_pods_field_on_the_wrong_level_is_left_out_as_altinitys_operator_does():
    container = {"name": "clickhouse", "volumes": [{"name": "disk"}], "securityContext": {"fsGroup": 1, "runAsUser": 2}}
    security = {"capabilities": {"add": ["IPC_LOCK"]}, "fsGroup": 3}
    chi = installation(pod={"spec": {"containers": [container], "securityContext": security}})
    pod = building.stateful_set(chi, chi.hosts[0])["spec"]["template"]["spec"]
    assert (pod["securityContext"], pod["containers"][0]["securityContext"]) == ({"fsGroup": 3}, {"runAsUser": 2})
    assert "volumes" not in pod["containers"][0] and len(chi.warnings) == 3
    assert chi.warnings[2].endswith("capabilities: this has no effect: it belongs in a container's securityContext.")
