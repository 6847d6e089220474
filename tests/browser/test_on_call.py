"""The dashboard as someone on call uses it, to find out what hooks did and to change things.

All tests share one demo that also runs installations and dogus.
"""

import json
import re
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from tests.browser import auditing
from tests.browser.support import button, link, without_reload
from tests.modules_app.support import hook, loading
from tests.releases_app.installations import site
from tests.support.cluster import Cluster
from tests.support.files import write_files
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

FAILING_HOOK = """\
#!/bin/sh
if [ "$1" = --config ]; then echo '{"configVersion": "v1", "beforeHelm": 1}'; exit; fi
echo "$(date -u +%FT%T.%NZ) request $(cat /proc/sys/kernel/random/uuid): <b>the tape is full</b>" >&2
exit 1
"""
SHOP = "/clusters/default/releases/shop/storefront"


@pytest.fixture(scope="module")
def demo(browser, serve_for_module, tmp_path_factory):
    examples = tmp_path_factory.mktemp("demo") / "examples"
    shutil.copytree(REPOSITORY / "examples", examples, ignore=shutil.ignore_patterns("installations", "stack"))
    write_files(examples, {"modules/020-backups/hooks/tape": FAILING_HOOK})
    environment = {"QUARTERDECK_CONTROLLERS": "installations,dogus", "QUARTERDECK_CLICKHOUSE_SQL": "off"}
    server = serve_for_module("--sandbox", "--examples", examples, QUARTERDECK_SANDBOX_PODS="simulated", **environment)
    server.examples = examples
    server.cluster = Cluster(kubeconfig=server.folder / "data" / "sandbox" / "kubeconfig")
    server.api.wait_for("/modules/gateway", status="ready")
    return server


@pytest.fixture(scope="module")
def rollout(demo):
    """An installation whose pods stay unready until they are released."""
    installation = site.Site(demo, demo.cluster, "default")
    eventually(lambda: installation.preview(site.manifest()))
    installation.submit(site.manifest(holds=True))
    return installation


@contextmanager
def three_clicks_from_the_overview(page):
    """The browser counts them, across pages. Nothing in the block may go to an address."""
    page.context.add_init_script(
        "window.counter ??= () => sessionStorage.clicks++; addEventListener('click', counter, true)"
    )
    page.goto("/")
    page.evaluate("sessionStorage.clicks = 0")
    yield
    assert 0 < int(page.evaluate("sessionStorage.clicks")) <= 3


def test_why_a_module_fails_and_since_when(demo, visit):
    page = visit(demo)
    with three_clicks_from_the_overview(page):
        page.locator("#troubles li").filter(has_text="backups").get_by_role("link", name="Find the cause").click()
        expect(page.locator("#trouble")).to_contain_text("<b>the tape is full</b>")
        link(page, "Errors by cause").click()
        expect(page.locator(".cause .tally b")).to_have_text(re.compile(r"^([2-9]|\d\d+)$"))
        expect(page.locator(".cause")).to_contain_text("still failing")
        link(page, "Latest run").click()
        expect(page.locator("#content")).to_contain_text("the tape is full")
    (group,) = demo.api_as("viewer").get("/hook-errors", module="backups")["items"]
    assert group["first_at"] < group["last_at"]


def test_an_upgrade_is_undone_and_each_revision_names_its_author(demo, visit):
    values = {"banner": "Night sale", "payments": {"apiKey": "another-key-456"}}
    demo.api.succeeded(demo.api_as("operator").post(f"{SHOP}/upgrade", {"values": values}))
    demo.api.wait_for(SHOP, revision=3, status="deployed")
    page = visit(demo)
    with three_clicks_from_the_overview(page):
        link(page.locator("#upgraded li").filter(has_text="shop/storefront"), "Undo…").click()
        button(page, "Roll back to revision 2").click()
        expect(page.locator("#state")).to_have_text("succeeded")
    assert demo.cluster.config_map("shop", "storefront") == {"index.html": "Winter sale"}

    demo.cluster.helm("rollback", "storefront", "3", "-n", "shop")
    with three_clicks_from_the_overview(page):
        link(page, "Releases").click()
        page.locator("a[href$='/shop/storefront']").click()
        link(page, "Changes").click()
        authors = ["Outside Quarterdeck", "admin", re.compile("operator"), "Outside Quarterdeck", "Outside Quarterdeck"]
        expect(page.locator(".edit h2")).to_have_text(authors)
    upgrade = page.locator(".edit").nth(2)
    expect(upgrade.locator("td")).to_contain_text(
        ["banner", "Winter sale", "Night sale", "payments.apiKey", "<secret:"]
    )
    assert not re.search("example-key|another-key", page.content())
    found = demo.api_as("viewer").get(f"{SHOP}/changes", q="APIKEY")["items"]
    assert [(each["revision"], len(each["changes"])) for each in found] == [(5, 1), (4, 1), (3, 1), (2, 1)]


def test_who_changed_a_value_of_a_module(demo, visit):
    change = {"values": {"replicas": 3}}
    demo.api.succeeded(demo.api_as("operator").post("/modules/gateway/settings", change))
    page = visit(demo)
    with three_clicks_from_the_overview(page):
        page.locator("#node-gateway").click()
        link(page, "Changes").click()
        expect(page.locator(".edit h2")).to_contain_text(["operator"])
        expect(page.locator(".edit td")).to_have_text(["gateway.replicas", "2", "3"])
    with without_reload(page):
        patch = json.dumps({"data": {"gateway": "replicas: 1"}})
        demo.cluster.kubectl("-n", "quarterdeck", "patch", "configmap", "addon-operator", "-p", patch)
        expect(page.locator(".edit").first).to_contain_text(re.compile(r"Outside Quarterdeck\s+with kubectl-patch"))
        expect(page.locator(".edit").first.locator("td")).to_have_text(["gateway.replicas", "3", "1"])
    (generated,) = demo.api.get("/modules/credentials/changes")["items"]
    assert generated["source"] == "hook"
    assert generated["changes"][0]["after"].startswith("<secret:")


def open_ready(page, name):
    page.goto("/")
    expect(page.locator(f"#node-{name}")).to_contain_text("ready")
    page.locator(f"#node-{name}").click()


def test_settings_are_edited_in_a_form_and_as_yaml(demo, visit):
    page = visit(demo)
    open_ready(page, "gateway")
    link(page, "Settings").click()
    page.get_by_label("Replicas").fill("40")
    button(page, "Preview").click()
    expect(page.locator("#fields [role=alert]")).to_contain_text("at most 10")

    page.get_by_label("Replicas").fill("4")
    page.get_by_label("Level").select_option(label="debug")
    button(page, "Preview").click()
    expect(page.locator("#plan .added").filter(has_text="replicas: 4")).to_have_count(2)
    button(page, "Save and apply").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    assert (
        demo.cluster.config_map("quarterdeck", "addon-operator")["gateway"] == "replicas: 4\nlogging:\n  level: debug\n"
    )

    page.goto("/modules/gateway/settings")
    link(page, "Edit as YAML").click()
    page.get_by_label("Settings as YAML").fill("replicas: 1")
    demo.cluster.kubectl(
        "-n", "quarterdeck", "patch", "cm", "addon-operator", "-p", '{"data": {"gateway": "replicas: 2"}}'
    )
    button(page, "Preview").click()
    expect(page.locator("#plan")).to_contain_text("you changed it too")
    expect(page.get_by_label("Settings as YAML")).to_have_value("replicas: 1\n")


def test_a_value_leads_to_the_run_that_set_it_which_can_be_replayed(demo, visit):
    page = visit(demo)
    open_ready(page, "gateway")
    link(page, "Values").click()
    routes = page.get_by_role("row").filter(has_text="gateway.internal.routes")
    with without_reload(page):
        demo.cluster.kubectl("-n", "shop-staging", "label", "service", "storefront", "harbour.test/public=true")
        expect(routes).to_contain_text("/shop-staging/storefront")
    expect(page.get_by_role("row").filter(has_text="gateway.logging.access")).to_contain_text("schema default")

    routes.get_by_role("link").click()
    expect(page.locator(".facts")).to_contain_text("Service shop-staging/storefront was added")
    expect(page.locator("#inputs")).to_contain_text("watchEvent: Added")
    link(page, "Replay…").click()
    expect(page.get_by_text("The script itself runs again")).to_be_visible()
    button(page, "Run the script").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    page.locator(".runs").get_by_role("link").click()
    expect(page.get_by_text("was not applied")).to_be_visible()
    expect(page.locator("#effects")).to_contain_text("path: /gateway/internal/routes")

    link(page, "routes.py").click()
    link(page, "2 objects").click()
    expect(page.locator("#content")).to_contain_text("filterResult: /shop/storefront")


def test_a_module_is_enabled_its_stuck_task_skipped_its_drift_repaired_and_disabled(demo, visit):
    watching = {"kind": "ConfigMap", "nameSelector": {"matchNames": ["poison"]}, "executeHookOnSynchronization": False}
    script = hook(kubernetes=[watching]).partition("exit; fi")[0] + "exit; fi\necho 'cannot digest it' >&2; exit 1"
    demo.api.wait_for("/modules/status-page", status="ready")
    with loading(demo.api):
        write_files(demo.examples, {"modules/040-tracing/hooks/picky": script})
    page = visit(demo)
    page.goto("/modules/tracing")
    link(page, "Enable…").click()
    expect(page.get_by_text("1 to create")).to_be_visible()
    button(page, "Enable tracing").click()
    expect(page.locator("#state")).to_have_text("succeeded")

    with without_reload(page, "/modules/tracing"):
        expect(page.locator("#hooks")).to_contain_text("picky")
        expect(page.locator("#status")).to_have_text("ready")
        demo.cluster.kubectl("-n", "default", "create", "configmap", "poison")
        expect(page.locator("#queue-mainmoduletracing")).to_contain_text("cannot digest it")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Skip").click()
    expect(page.locator("#queue-mainmoduletracing .badge")).to_have_text("empty")

    demo.cluster.kubectl("-n", "quarterdeck", "patch", "cm", "tracing", "-p", '{"data": {"sampleRate": "1"}}')
    page.goto("/modules/tracing/drift")
    expect(page.locator(".removed")).to_contain_text("sampleRate")
    link(page, "Repair…").click()
    button(page, "Run the module").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    assert demo.cluster.config_map("quarterdeck", "tracing") == {"sampleRate": "0.1"}

    link(page, "module tracing").click()
    link(page, "Disable…").click()
    button(page, "Disable and uninstall tracing").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    assert demo.cluster.config_map("quarterdeck", "tracing") is None


def test_a_rollout_is_followed(demo, rollout, visit):
    page = visit(demo)
    with three_clicks_from_the_overview(page):
        page.locator(".halves section").first.get_by_role("link", name=re.compile(r"\bdb\b")).click()
        link(page, "installation default/db").click()
        expect(page.locator("#state")).to_have_text("rolling out")
        expect(page.locator(".host").first).to_contain_text("Wait for the server")


def test_a_hosts_page_draws_a_new_reading_by_itself(demo, rollout, visit):
    page, host = visit(demo), rollout.host_shows("0-0")["stateful_set"]
    page.route_web_socket("**/ws/live", lambda socket: None)  # nothing announces a reading
    page.goto(f"{rollout.path}/hosts/{host}")
    expect(page.locator("#metrics")).to_contain_text("sends no SQL")
    point = "INSERT INTO hosts_hostpoint (host_id, at, parts) SELECT id, datetime(), 37 FROM hosts_host"
    with closing(sqlite3.connect(demo.folder / "data/quarterdeck.sqlite3", 60)) as database, database:
        database.execute(point)
    expect(page.get_by_role("img", name="Active parts in the last 1 h: at most 37")).to_be_visible()


def test_search_and_filters_work_from_the_keyboard(demo, rollout, visit):
    page = visit(demo)
    box, chosen = page.get_by_role("combobox", name="Find anything"), page.get_by_role("option", selected=True)
    with without_reload(page):
        page.keyboard.press("/")
        page.keyboard.insert_text("storefront shop")  # at once, so that no later answer resets the choice
        expect(chosen).to_contain_text("shop · storefront")
        page.keyboard.press("ArrowDown")
        expect(chosen).to_contain_text("shop-staging")
        expect(box).to_have_attribute("aria-activedescendant", chosen.get_attribute("id"))
        assert auditing.findings(page) == []
    page.keyboard.press("Enter")
    page.wait_for_url("**/releases/default/shop-staging/storefront")

    page.keyboard.press("Control+k")
    page.keyboard.type("modules")
    page.keyboard.press("Enter")
    page.wait_for_url("**/modules")
    page.get_by_label("Search names").press_sequentially("a/")
    expect(page.get_by_text("No module matches")).to_be_visible()
    expect(box).to_be_hidden()
    page.keyboard.press("Backspace")
    page.get_by_label("Status").select_option("failing")
    expect(page).to_have_url(re.compile(r"/modules\?q=a&status=failing$"))
    page.reload()
    expect(page.locator("tbody a")).to_have_text(["backups"])
    page.keyboard.press("Control+k")
    expect(box).to_be_focused()
    page.keyboard.press("Escape")
    expect(box).to_be_hidden()


def test_a_silently_dead_socket_is_noticed_and_the_page_catches_up(demo, visit):
    page, is_dead = visit(demo), []

    def relay(socket):
        socket.connect_to_server().on_message(lambda message: is_dead or socket.send(message))

    page.clock.install()
    page.route_web_socket("**/ws/live", relay)
    with without_reload(page, "/releases?q=latecomer"):
        is_dead.append(True)
        page.clock.run_for(45_000)
        expect(page.locator("#offline")).to_contain_text(re.compile(r"last in touch \d+ (s|min) ago"))
        expect(page.locator("#offline")).to_be_visible()
        demo.cluster.helm("install", "latecomer", demo.examples / "charts/storefront", "-n", "kube-public")
        eventually(lambda: demo.api.get("/clusters/default/releases/kube-public/latecomer"))
        is_dead.clear()
        page.clock.run_for(15_000)
        expect(page.locator("#offline")).to_be_hidden()
        expect(link(page, "latecomer")).to_be_visible()


def test_every_page_passes_axe_in_both_themes_and_fits_a_phone(demo, rollout, visit):
    dogu = {"metadata": {"name": "ldap"}, "spec": {"name": "official/ldap", "version": "2.4.48-4"}}
    dogu |= {"apiVersion": "k8s.cloudogu.com/v2", "kind": "Dogu"}
    demo.cluster.api.create("/apis/k8s.cloudogu.com/v2/namespaces/default/dogus", dogu)

    def found(kind, q):
        return eventually(lambda: demo.api.get("/search", kind=kind, q=q)["items"])[0]["url"]

    release, run = "/releases/default/shop/storefront", demo.api.get("/hook-runs", state="succeeded")["items"][-1]
    paths = [
        *(hit["url"] for hit in demo.api.get("/search")["items"]),
        *(found(*each) for each in [("hook", "routes"), ("host", "db"), ("dogu", "ldap"), ("chart", "invoicing")]),
        *(found(*each) for each in [("operation", "backups"), ("cluster", "default"), ("installation", "db")]),
        *(f"/modules/gateway{tab}" for tab in ("", "/settings", "/values", "/changes")),
        *(f"{release}{tab}" for tab in ("", "/objects", "/changes", "/compare", "/guard", "/upgrade", "/rollback")),
        *(f"/hooks/runs/{run['id']}", "/search?q=store", "/installations/new", "/repositories/-/add"),
    ]
    page, findings = visit(demo), {}
    page.route_web_socket("**/ws/live", lambda socket: None)  # so that a page holds still while it is examined
    for path in paths:
        assert page.goto(path).ok, path
        findings[path] = auditing.findings(page)
    assert not any(findings.values()), "\n".join(f"{path}: {it}" for path, each in findings.items() for it in each)

    page.set_viewport_size(auditing.PHONE)
    expect(link(page, "Charts")).to_be_hidden()
    button(page, "Menu").click()
    link(page, "Charts").click()
    expect(page.get_by_role("heading", name="Charts", exact=True)).to_be_visible()
