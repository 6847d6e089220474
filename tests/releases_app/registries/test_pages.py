from playwright.sync_api import expect

from tests.browser.support import button, link, without_reload

REFRESH_BEFORE_THE_NEXT_PAGE = """async ({ form }) => {
  await fetch(form.action, { method: "POST", body: new FormData(form), redirect: "manual" });
  const regions = await import(new URL("regions.js?apart", document.querySelector("script[src*=main]").src));
  await regions.refresh();
}"""


def test_an_admin_adds_repairs_and_deletes_a_registry(server, registry, tokens, visit):
    page = visit(server)
    page.on("dialog", lambda dialog: dialog.accept())
    link(page, "Image registries").click()
    expect(page.get_by_text("No image registries")).to_be_visible()
    page.fill("[name=password]", "typed, and then hidden")
    page.select_option("[name=login]", "oauth")
    for name, value in {"name": registry.name, "address": "acme", "namespaces": "b, a", **tokens.login}.items():
        page.fill(f"[name={name}]", value)
    button(page, "Add registry").click()

    expect(page.get_by_role("alert")).to_contain_text("must start with a registry's host")
    expect(page.locator("[name=refresh_token]")).to_have_value("refresh-0")
    tokens.answer = (400, {"error": "invalid_grant"})
    page.fill("[name=address]", registry.host)
    button(page, "Add registry").click()

    expect(page.get_by_role("heading", name=registry.name)).to_be_visible()
    with without_reload(page):
        expect(page.locator("#content").get_by_role("alert")).to_contain_text("was revoked")
        page.fill("[name=namespaces]", "c")
        tokens.answer = None
        registry.renew()
        expect(page.locator("#status")).to_have_text("ready")
    assert not any(word in page.content() for word in ("access-", "refresh-0", "refresh-1", "s3cret"))
    button(page, "Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    button(page, "Renew now").click()
    expect(page.get_by_text("The token is renewed.")).to_be_visible()
    assert server.api.get(registry.path)["namespaces"] == ["c"]

    button(page, "Renew now").evaluate(REFRESH_BEFORE_THE_NEXT_PAGE)
    page.reload()
    expect(page.get_by_text("The token is renewed.")).to_be_visible()

    button(page, "Delete").click()
    expect(page.get_by_text(f"The image registry {registry.name} is deleted.")).to_be_visible()
