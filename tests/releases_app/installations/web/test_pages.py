"""An installation's life in the browser, on simulated pods."""

import pytest
from playwright.sync_api import expect

from tests.browser import auditing
from tests.browser.support import button, link, without_reload
from tests.releases_app.installations.web.support import manifest, serving
from tests.support.waiting import eventually

NAMESPACE = "hosts-pages"
HERE = f"/installations/{NAMESPACE}/shop"


@pytest.fixture(scope="module")
def server(cluster, serve_for_module):
    with serving(cluster, serve_for_module, NAMESPACE) as server:
        yield server


def test_an_installation_is_created_changed_taken_back_and_deleted(server, cluster, visit):
    page = visit(server)
    page.on("dialog", lambda dialog: dialog.accept())
    editor, state, planned = page.get_by_label("Manifest"), page.locator("#state"), page.locator("#planned-hosts")
    first, second = (page.locator(f"#host-chi-shop-main-0-{replica}") for replica in (0, 1))

    link(page, "Installations").click()
    link(page, "Write a manifest here").click()
    page.get_by_label("Namespace").fill(NAMESPACE)
    button(page, "Preview").click()
    expect(planned).to_contain_text("1 to add")  # the manifest that the editor starts with
    editor.fill("spec:\n\tstop: yes")
    expect(page.locator("#values-problems")).to_contain_text("Line 2, column 1")
    editor.fill(manifest("shop", shards=2))
    button(page, "Preview").click()
    expect(planned).to_contain_text("4 to add")
    button(page, "Apply").click()
    expect(editor).to_have_count(0)
    eventually(lambda: server.api.get(HERE))
    with without_reload(page, HERE):
        expect(page.locator("#rollout")).to_contain_text("4 of 4 hosts")
        expect(state).to_have_text("completed")
        expect(page.locator(".shards > li")).to_have_count(2)
        expect(page.locator(".host.good:not(.out)")).to_have_count(4)

    link(page, "Edit…").click()
    assert "horse" not in editor.input_value()
    never_ready = editor.input_value().replace('start-seconds: "0"', 'start-seconds: "3600"')
    editor.fill(never_ready.replace("clickhouse:1", "clickhouse:2"))
    button(page, "Preview").click()
    expect(planned).to_contain_text("4 to restart")
    expect(planned).to_contain_text("Wave 2")
    button(page, "Apply").click()
    expect(first).to_contain_text("Wait for the server")
    expect(first).to_contain_text("out of traffic")
    expect(second).to_contain_text("to restart")
    expect(second).to_contain_text("in traffic")
    button(page, "Pause").click()
    expect(state).to_have_text("paused")
    button(page, "Resume").click()
    expect(state).to_have_text("rolling out")

    first.click()
    expect(page.locator("#host-objects")).to_contain_text("PersistentVolumeClaim")
    expect(page.locator("#events")).to_contain_text("Scheduled")
    link(page, "shop").click()
    link(page, "Go back to the last good spec…").click()
    button(page, "Go back").click()
    expect(state).to_have_text("completed")
    expect(page.locator(".host.good:not(.out)")).to_have_count(4)
    assert {host["image"] for host in server.api.get(HERE)["hosts"]} == {"clickhouse:1"}

    link(page, "Delete…").click()
    expect(page.locator("#losses li")).to_have_count(4)
    page.get_by_label("Type shop to confirm").fill("shoe")
    button(page, "Delete and destroy the data").click()
    expect(page.locator("#refusal")).to_contain_text("Nothing was done")
    page.get_by_label("Type shop to confirm").fill("shop")
    button(page, "Delete, but ask first").click()
    expect(button(page, "Go on, but keep the volumes")).to_be_visible()
    link(page, "Overview").click()
    expect(page.locator("#troubles .question.bad li")).to_have_count(4)
    link(page, "Review").click()
    expect(page.locator("#losses li")).to_have_count(4)
    claims = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims"
    assert len(cluster.api.items(claims)) == 4
    button(page, "Destroy the data and go on").click()
    expect(state).to_have_text("succeeded")
    eventually(lambda: not cluster.api.items(claims))
    link(page, "Installations").click()
    expect(page.locator("#installations")).to_contain_text("No installations yet")


def test_a_loss_is_confirmed_once_and_a_dismissed_question_sends_nothing(server, cluster, visit):
    server.api.succeeded(server.api.post("/installations", {"manifest": manifest("shop", 2), "namespace": NAMESPACE}))
    server.api.wait_for(HERE, state="completed")
    page, sent = visit(server), []
    page.goto(f"{HERE}/edit")
    page.get_by_label("Manifest").fill(manifest("shop", 1))
    button(page, "Preview").click()
    expect(page.locator("#losses li")).to_have_count(2)
    page.on("request", lambda request: "plan=" in (request.post_data or "") and sent.append(request))

    page.once("dialog", lambda dialog: dialog.dismiss())
    button(page, "Apply and destroy the data").click()
    page.evaluate("fetch(location.href)")  # whatever the click sent has gone out before this
    assert sent == []
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Apply and destroy the data").click()

    eventually(lambda: len(cluster.api.items(f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims")) == 2)


def test_an_older_editor_takes_in_what_others_changed_and_names_them(server, cluster, visit):
    api = server.api
    api.succeeded(api.post("/installations", {"manifest": manifest("shop"), "namespace": NAMESPACE}))
    api.wait_for(HERE, state="completed")
    page = visit(server)
    page.goto(f"{HERE}/edit")
    editor, notice = page.get_by_label("Manifest"), page.locator("[data-newer-edit]")
    editor.fill(editor.input_value().replace("shardsCount: 1", "shardsCount: 2"))
    theirs = manifest("shop").replace("Timeout: 1", "Timeout: 2").replace("reader/password: ", "reader/password: new-")
    api.succeeded(api.post("/installations", {"manifest": theirs, "namespace": NAMESPACE}))
    cluster.kubectl("-n", NAMESPACE, "label", "chi", "shop", "team=data")

    button(page, "Preview").click()

    expect(notice.locator("li")).to_contain_text(["token:admin", "outside Quarterdeck, with kubectl-label"])
    expect(notice.locator("li")).to_have_count(2)
    expect(notice.locator("tbody tr")).to_have_count(3)
    assert all(line in editor.input_value() for line in ("shardsCount: 2", "Timeout: 2", "team: data"))
    assert "horse" not in page.content() + editor.input_value()
    button(page, "Preview").click()
    expect(page.locator("#planned-hosts")).to_contain_text("2 to add")


def test_a_limited_operator_seconds_a_plan_on_the_grid_and_a_stale_button_approves_no_loss(server, cluster, visit):
    api, claims = server.api, f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims"
    api.succeeded(api.post("/installations", {"manifest": manifest("shop", 2), "namespace": NAMESPACE}))
    rule = api.post("/approval-rules", {"scope": f"default/{NAMESPACE}"}, 201)
    lee = api.post("/people", {"name": "lee", "role": "operator", "scopes": [f"default/{NAMESPACE}"]}, 201)
    ada = api.post("/people", {"name": "ada", "role": "operator"}, 201)
    shrinking = api.post("/installations", {"manifest": manifest("shop", 1), "namespace": NAMESPACE})
    api.http.delete(f"/approval-rules/{rule['id']}")
    limited, stale = (visit(server, person["name"], person["password"]) for person in (lee, ada))
    stale.route_web_socket("**/ws/live", lambda socket: None)
    for page in (limited, stale):
        page.goto(HERE)

    button(limited, "Approve this plan").click()
    expect(limited.locator(".question.bad li")).to_have_count(2)
    expect(limited.locator(".question button")).to_have_text(["Cancel"])
    button(stale, "Approve this plan").click()

    expect(stale.get_by_role("status").filter(has_text="your answer was not taken")).to_be_visible()
    assert (stale.url.endswith(HERE), len(cluster.api.items(claims))) == (True, 4)
    assert auditing.findings(stale) == []
    button(stale, "Go on, but keep the volumes").click()
    api.succeeded(shrinking)
    assert not any("deletionTimestamp" in claim["metadata"] for claim in cluster.api.items(claims))
