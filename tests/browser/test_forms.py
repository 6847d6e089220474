"""Forms that meet someone else's newer edit, an ended session or a double click."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser import auditing
from tests.browser.support import button
from tests.modules_app.support import Platform, chart, enabled
from tests.releases_app.releases.support import Release

SCHEMA = {"type": "object", "properties": {"size": {"type": "integer"}, "name": {"type": "string"}}}
GO_ON = "Where we both changed something"


@pytest.fixture(scope="module")
def platform(browser, tmp_path_factory, cluster, serve_for_module):
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "forms"}})
    platform = Platform(tmp_path_factory.mktemp("tree"), cluster, "forms", serve_for_module)
    schema = {"modules/store/openapi/config-values.yaml": json.dumps(SCHEMA)}
    platform.start(chart("store"), enabled("store"), schema, QUARTERDECK_GATE_STABLE_FOR="0s")
    platform.settle()
    yield platform
    cluster.api.delete("/api/v1/namespaces/forms")


@pytest.fixture
def page(platform, visit):
    return visit(platform.server)


@pytest.fixture(scope="module")
def ada(platform):
    return platform.server.api.post("/people", {"name": "ada", "role": "admin"}, 201)


def notice(page):
    return page.locator("[data-newer-edit]")


def log_in(page, name, password):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    button(page, "Log in").click()


def test_a_modules_form_takes_in_a_newer_edit_and_asks_before_it_replaces_one(page, platform):
    def save(values):
        platform.api.succeeded(platform.api.post("/modules/store/settings", {"values": values}))

    page.goto("/modules/store/settings")
    page.get_by_label("size").fill("3")
    save({"name": "theirs"})
    button(page, "Preview").click()
    expect(notice(page)).to_contain_text("token:admin")
    expect(page.get_by_label("name", exact=True)).to_have_value("theirs")

    save({"name": "theirs", "size": 2})
    button(page, "Preview").click()
    expect(notice(page)).to_contain_text("you changed it too")
    button(page, "Preview").click()
    expect(page.get_by_label(GO_ON)).to_be_focused()
    page.get_by_label(GO_ON).check()
    button(page, "Preview").click()
    button(page, "Save and apply").click()

    expect(page.locator("#state")).to_have_text("succeeded")
    assert platform.api.get("/modules/store/settings")["values"] == {"name": "theirs", "size": 3}


def test_a_releases_editor_takes_in_a_newer_secret_without_showing_it(page, platform, cluster, namespace, tmp_path):
    shop = Release(cluster, platform.api, namespace, tmp_path).install({"replicas": 1, "password": "first-Secret-1"})
    page.goto(f"/releases/default/{namespace}/shop/upgrade")
    editor = page.get_by_label("New values")
    editor.fill(editor.input_value() + "note: mine  # why\n")
    page.goto("/operations")
    platform.api.succeeded(
        platform.api.post(f"{shop.path}/upgrade", {"values": {"replicas": 1, "password": "second-Secret-2"}})
    )
    page.go_back()  # the browser puts the typing into a page that was rendered after the other edit

    button(page, "Preview").click()

    expect(notice(page)).to_contain_text("token:admin")
    expect(notice(page).locator("li")).to_have_count(1)
    expect(notice(page).locator("tbody")).to_contain_text("password")
    assert "-Secret-" not in page.content() + editor.input_value()
    assert "note: mine  # why" in editor.input_value()
    button(page, "Preview").click()
    button(page, "Upgrade").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    values = json.loads(cluster.helm("get", "values", "shop", "-n", namespace, "-o", "json"))
    assert values == {"replicas": 1, "password": "second-Secret-2", "note": "mine"}


def test_a_row_from_an_older_page_does_not_reactivate_a_person(page, platform, visit, ada):
    api = platform.server.api
    zoe = api.post("/people", {"name": "zoe", "role": "viewer"}, 201)
    row = page.locator(f"#person-{zoe['id']}")
    page.goto("/people")
    row.get_by_label("Role").select_option("operator")
    other = visit(platform.server, "ada", ada["password"])
    other.goto("/people")
    other.locator(f"#person-{zoe['id']}").get_by_label("May log in").uncheck()
    other.locator(f"#person-{zoe['id']}").get_by_label("Role").select_option("admin")
    button(other.locator(f"#person-{zoe['id']}"), "Save").click()
    expect(other.get_by_text("Saved.", exact=True)).to_be_visible()
    page.get_by_placeholder("Search people").fill("zoe")  # which fetches the rows again
    expect(page.locator("tbody tr")).to_have_count(1)

    button(row, "Save").dblclick(delay=150)

    expect(notice(page)).to_contain_text("ada")
    expect(row.get_by_label("May log in")).not_to_be_checked()
    assert auditing.findings(page) == []
    button(row, "Save").click()
    expect(page.get_by_label(GO_ON)).to_be_focused()
    page.get_by_label(GO_ON).check()
    button(row, "Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    (saved,) = (each for each in api.get("/people")["items"] if each["id"] == zoe["id"])
    assert (saved["role"], saved["is_active"]) == ("operator", False)


def test_typing_outlasts_a_session_for_the_same_person_only(page, platform, ada):
    page.goto("/registries")
    for name, text in {"name": "acme", "address": "images.test", "username": "u", "password": "typed-secret"}.items():
        page.fill(f"[name={name}]", text)
    page.context.clear_cookies(name="quarterdeck_session")

    button(page, "Add registry").click()

    expect(page.get_by_text("Your session has ended")).to_be_visible()
    expect(page.locator("[name=address]")).to_have_count(0)
    assert page.evaluate("Object.values({...localStorage, ...sessionStorage})") == ["/registries"]  # htmx's note
    log_in(page, "admin", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("is wrong")
    log_in(page, "admin", platform.server.password)
    expect(page.locator("[name=address]")).to_have_value("images.test")
    expect(page.locator("[name=password]")).to_have_value("typed-secret")
    button(page, "Add registry").click()
    expect(page.get_by_role("heading", name="acme")).to_be_visible()

    page.goto("/tokens")  # a form that htmx does not send
    page.get_by_label("Name").fill("private")
    page.context.clear_cookies()
    button(page, "Create token").click()
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    log_in(page, "ada", ada["password"])
    expect(page.locator(".who")).to_have_text("ada")
    page.goto("/tokens")
    expect(page.get_by_label("Name")).to_have_value("")

    page.get_by_label("Name").fill("private")
    button(page, "Log out").click()
    log_in(page, "admin", platform.server.password)
    expect(page.locator(".who")).to_have_text("admin")
    page.evaluate("history.go(-2)")
    expect(page.get_by_role("heading", name="Tokens", exact=True)).to_be_visible()
    page.wait_for_function("() => document.readyState === 'complete' && !history.state")
    expect(page.get_by_label("Name")).to_have_value("")


def test_a_page_with_typing_hides_at_a_logout_and_returns_with_a_login_in_another_tab(page, platform):
    page.goto("/change-control")
    page.get_by_label("Reason").fill("Stocktaking")
    page.get_by_label("Where").first.fill("default/default")
    other = page.context.new_page()
    other.goto("/")
    button(other, "Log out").click()
    rule = platform.server.api.post(
        "/approval-rules", {"scope": "default/kube-public"}, 201
    )  # the open page hears of it
    expect(page.get_by_text("Your session has ended")).to_be_visible()

    log_in(other, "admin", platform.server.password)

    expect(page.get_by_label("Reason")).to_have_value("Stocktaking")
    expect(page.locator(f"#rule-{rule['id']}")).to_be_visible()
    button(page, "Freeze").dblclick()
    expect(button(page, "Lift")).to_have_count(1)
    assert platform.server.api.get("/freezes")["count"] == 1


def test_a_double_click_shows_the_one_new_token(page, platform):
    page.goto("/tokens")
    page.get_by_label("Name").fill("twice")

    button(page, "Create token").dblclick()

    expect(page.locator("#secret")).to_contain_text("qd_")
    assert [each["name"] for each in platform.server.api.get("/tokens")["items"]].count("twice") == 1
