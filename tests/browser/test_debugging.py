"""Finding out what hooks did, and changing a module, in the demo."""

from playwright.sync_api import expect

from tests.browser.support import button, link, without_reload
from tests.modules.support import hook, loading
from tests.support.files import write_files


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
