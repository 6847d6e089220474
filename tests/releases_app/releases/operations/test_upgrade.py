import random

import pytest

from tests.releases_app.releases.support import SHOP, actions, archive_of


def test_a_stale_plan_is_refused(shop):
    shop.install()
    plan = shop.preview(values={"greeting": "moin"})["id"]

    assert "`values`" in shop.request(status=409, plan=plan, values={"greeting": "other"})["detail"]
    assert "another change" in shop.request("rollback", status=409, plan=plan)["detail"]
    shop.upgrade_with_cli(greeting="ahoy")
    assert "the release changed since the preview" in shop.request(status=409, plan=plan)["detail"]
    assert shop.greeting == "ahoy"


@pytest.mark.parametrize("fault", [{"refuse": "while planning"}, {"replicas": -1}])
def test_a_retry_does_not_undo_what_someone_else_deployed_meanwhile(shop, fault):
    shop.install()
    failed = shop.fail(values={"greeting": "moin", **fault})
    retry = f"/operations/{failed['id']}/retry"
    assert "stale" not in shop.api.finished(shop.api.post(retry))["error"]
    shop.upgrade_with_cli(greeting="ahoy")
    before = shop.statuses()

    assert "This change is stale" in shop.api.finished(shop.api.post(retry))["error"]
    assert (shop.greeting, shop.statuses()) == ("ahoy", before)


def test_bad_requests_name_their_cause_and_change_nothing(shop, publish):
    shop.install()
    refusals = [
        ({"values": "a: 1\nb: [2\nc: 3"}, 422, "Values, line 3, column 2"),
        ({"values": "- a"}, 422, "not a list"),
        ({"values": "a: " + "x" * (1 << 20)}, 413, "1 MiB"),
        ({"value": {}}, 422, "value: Extra inputs"),
        ({"version": "2.0.0"}, 422, "has version 1.0.0, not 2.0.0"),
        ({"chart": str(shop.chart)}, 422, "must be the URL of a chart archive"),
        ({"chart": publish(b"<html>")}, 422, "not a chart archive"),
        ({"chart": publish(b"<html>") + ".missing"}, 422, "404"),
        ({"chart": publish(b"<html>").replace("//", "//me:pw@")}, 422, "must not hold a user name"),
    ]
    for body, status, cause in refusals:
        assert cause in shop.request(status=status, **body)["detail"]
    assert "no release" in shop.api.post(f"{shop.path}s/upgrade", {}, 404)["detail"]
    assert shop.statuses() == ["deployed"]


def test_a_failing_template_fails_at_once_and_changes_nothing(shop, server):
    shop.install()
    values = {"greeting": "moin", "refuse": "unexpected EOF"}  # words that a lost connection also gives

    assert "templates/settings.yaml" in shop.preview(status=422, values=values)["detail"]
    operation = shop.request(values=values)
    failed = shop.api.wait_for(f"/operations/{operation['id']}", timeout=20, state="failed")

    assert "refused: unexpected EOF" in failed["error"]
    [logged] = [line for line in server.output.splitlines() if f"Operation {operation['id']} " in line]
    assert "Helm failed: execution error at (shop/templates/settings.yaml" in logged
    assert "unexpected EOF" not in logged
    assert [step["attempts"] for step in failed["steps"]] == [1, 0, 0, 0, 0, 0, 0]
    assert (shop.statuses(), shop.greeting) == (["deployed"], "hello")


def test_viewers_only_read_and_only_admins_reveal_or_name_a_chart(shop, server, publish):
    shop.install()
    viewer, operator = server.api_as("viewer"), server.api_as("operator")

    assert viewer.get(shop.path)["revision"] == 1
    for verb in ("upgrade", "rollback"):
        viewer.post(f"{shop.path}/{verb}", {}, 403)
        viewer.preview(f"{shop.path}/{verb}", {}, 403)
    for page in ("values", "manifest"):
        viewer.get(f"{shop.path}/{page}", 403, reveal=True)
        operator.get(f"{shop.path}/{page}", 403, reveal=True)
    operator.preview(f"{shop.path}/upgrade", {"chart": publish(archive_of(SHOP))}, 403)
    assert operator.succeeded(operator.post(f"{shop.path}/upgrade"))["requested_by"].startswith("token:operator#")


@pytest.mark.parametrize("verb", ["upgrade", "rollback"])
def test_a_field_that_kubectl_took_over_is_named_and_taken_back_only_by_choice(shop, verb):
    shop.install().upgrade_with_cli(greeting="moin")
    early = shop.preview(verb, force_conflicts=True)["id"]
    shop.cluster.kubectl("scale", "deployment/web", "--replicas=1", "--namespace", shop.namespace)
    assert "stale: the fields that others manage" in shop.fail(verb, plan=early)["error"]

    (refusal,) = shop.preview(verb)["refusals"]
    error = shop.fail(verb)["error"]

    assert (refusal["reason"], refusal["kind"], refusal["name"]) == ("conflict", "Deployment", "web")
    for part in ("conflict", f"{shop.namespace}/web", ".spec.replicas", '"kubectl"'):
        assert part in error
    assert shop.statuses() == ["superseded", "deployed"]
    assert shop.preview(values={"replicas": 1})["refusals"] == []

    plan = shop.preview(verb, force_conflicts=True)
    assert plan["refusals"] == []
    assert "takes over fields of Deployment" in plan["notes"][0]
    shop.apply(verb, plan=plan["id"])
    assert shop.cluster.api.get(f"/apis/apps/v1/namespaces/{shop.namespace}/deployments/web")["spec"]["replicas"] == 0


def test_a_plan_is_stale_once_what_the_chart_looks_up_has_changed(shop):
    lookup = """
        {{- $banner := lookup "v1" "ConfigMap" .Release.Namespace "banner" }}
        {apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {{ $banner.data | default dict | toJson }} }
    """
    shop.install(files={**SHOP, "templates/copy.yaml": lookup})
    plan = shop.preview()["id"]
    shop.cluster.api.patch(f"/api/v1/namespaces/{shop.namespace}/configmaps/banner", {"data": {"new": "yes"}})

    assert "what the chart looks up changed" in shop.fail(plan=plan)["error"]
    shop.apply(plan=shop.preview()["id"])
    assert shop.config_map("copy") == {"new": "yes"}


def test_a_number_that_helm_would_print_as_a_float_is_pointed_out(shop):
    shop.install({}, SHOP, "--set=greeting=12345678")

    (note,) = shop.preview()["notes"]

    assert "print /greeting as a float" in note
    assert shop.preview(values={"greeting": "12345678"})["changes"] == []


def test_a_chart_too_large_for_helms_record_names_its_largest_files(shop, publish):
    shop.install()
    heavy = archive_of({**SHOP, "files/blob.bin": random.Random(1).randbytes(1 << 20)})

    (refusal,) = shop.preview(chart=publish(heavy))["refusals"]
    error = shop.fail(chart=publish(heavy))["error"]

    assert refusal["message"] in error
    assert "1 MiB" in error
    assert "files/blob.bin (1,024 KiB)" in error
    assert shop.statuses() == ["deployed"]


def test_another_chart_in_the_same_release_is_pointed_out(shop, publish):
    shop.install()
    other = archive_of({"Chart.yaml": "{apiVersion: v2, name: other, version: 2.0.0}"})

    plan = shop.preview(chart=publish(other))

    assert set(actions(plan).values()) == {"delete"}
    assert plan["notes"] == ["This replaces the chart shop with a different one, other."]


def test_rollback_goes_to_the_last_revision_that_deployed_or_the_one_named(shop):
    shop.install({"greeting": "one"})
    assert "no earlier revision" in shop.request("rollback", status=409)["detail"]
    shop.upgrade_with_cli(greeting="two")
    shop.fail(values={"greeting": "three", "replicas": -1}, accept_refusals=["Deployment/web"])
    shop.upgrade_with_cli(greeting="four")

    shop.apply("rollback")
    assert shop.greeting == "two"
    shop.apply("rollback", revision=1)
    assert shop.greeting == "one"

    assert "Revision 3 was never deployed" in shop.preview("rollback", revision=3)["notes"][0]
    assert "no revision 9. Helm keeps 1, 2, 3, 4, 5, 6." in shop.request("rollback", status=404, revision=9)["detail"]


def test_a_plan_names_an_api_that_the_cluster_no_longer_serves(shop):
    shop.install()
    old = shop.payload(1)
    old["manifest"] += "\n---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: old}}\n"
    shop.write_record(37, "failed", old)
    shop.write_record(40, "pending-rollback", old)

    of_the_record, of_the_target = refusals = shop.preview("rollback", revision=37)["refusals"]

    assert all(each["reason"] == "helm" and "policy/v1beta1" in each["message"] for each in refusals)
    assert "repair-record" in of_the_record["message"] and "repair-record" not in of_the_target["message"]
