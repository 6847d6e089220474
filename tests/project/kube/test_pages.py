from playwright.sync_api import expect

from tests.browser.support import link
from tests.support.waiting import eventually


def test_pages_and_the_api_show_a_plugins_own_words_until_the_login_is_back(site, serve, visit):
    site.file("script", "echo '<b>Token has expired and refresh failed' >&2; exit 255")
    server = serve(KUBECONFIG=site.open().write(site.plugin(". ./script")))
    error = "The credential plugin login exited with code 255. It said: <b>Token has expired and refresh failed."

    server.api.wait_for("/clusters/default", status="unreachable", error=error)
    page = visit(server)
    expect(page.locator("body")).to_contain_text(error)
    link(page, "Clusters").click()
    page.locator("#cluster-default").get_by_role("link").click()
    expect(page.locator("main")).to_contain_text(error)
    request = {"namespace": "default", "name": "shop", "chart": "uploads/shop", "version": "1.0.0"}
    eventually(lambda: server.api.preview("/clusters/default/releases", request, 503)["detail"] == error)
    assert site.front.seen == []

    site.file("script", site.prints(token=site.token))
    server.api.wait_for("/clusters/default", status="connected")
