"""Behind nginx with TLS and a URL prefix, set up as docs/guides/deploying.md says."""

import os
import re
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from project.sandbox.requirements import find_program
from tests.browser.support import button, without_reload
from tests.releases_app.releases.support import Release
from tests.support.server import REPOSITORY

PASSWORD = "the first admin's password"


@pytest.fixture(scope="module")
def server(cluster, serve_for_module):
    return serve_for_module(
        QUARTERDECK_PUBLIC_URL="https://ops.example.com/quarterdeck/",
        QUARTERDECK_BEHIND_TLS_PROXY="true",
        QUARTERDECK_HSTS_SECONDS=600,
        QUARTERDECK_ADMIN_PASSWORD=PASSWORD,
        QUARTERDECK_HOOK_WORKERS=1,
        QUARTERDECK_HELM_WORKERS=1,
        **cluster.environment,
    )


@contextmanager
def nginx(folder, upstream):
    if not (program := find_program("nginx")):
        pytest.skip("nginx is not installed.")
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key -out crt"
    )
    subprocess.run(["openssl", *certificate.split()], cwd=folder, check=True, capture_output=True)
    documented = re.search(r"```nginx\n(.*?)```", (REPOSITORY / "docs/guides/deploying.md").read_text(), re.DOTALL)[1]
    scratch = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        (folder / "nginx.conf").write_text(f"""
            daemon off; pid pid; error_log stderr; {"user root;" * (os.geteuid() == 0)} events {{}}
            http {{
                access_log off; {scratch}
                server {{
                    listen {address} ssl; ssl_certificate crt; ssl_certificate_key key;
                    {documented.replace("http://127.0.0.1:8000", upstream)}
                }}
            }}""")
        # nginx takes over the sockets that this variable names, so nobody can take the port in between.
        inherited = {"env": {"NGINX": f"{listener.fileno()};"}, "pass_fds": [listener.fileno()]}
        listener.setblocking(False)
        with subprocess.Popen([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"], **inherited) as process:
            try:
                yield f"https://{address}"
            finally:
                process.terminate()


def test_the_dashboard_stays_under_its_prefix(server, browser, cluster, namespace, tmp_path):
    shop = Release(cluster, server.api, namespace, tmp_path)
    shop.install()
    context = browser.new_context(ignore_https_errors=True, reduced_motion="reduce")  # it ends with the browser
    with nginx(tmp_path, server.url.removesuffix("/quarterdeck/")) as origin:
        home, page, answers = f"{origin}/quarterdeck/", context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("response", lambda response: answers.append((response.url, response.status)))

        release = f"{home}releases/default/{namespace}/shop"
        assert page.goto(release).headers["strict-transport-security"] == "max-age=600"
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        button(page, "Log in").click()
        expect(page).to_have_url(release)
        assert {(each["path"], each["secure"]) for each in context.cookies()} == {("/quarterdeck", True)}
        assert page.evaluate("document.fonts.load('1em Inter').then(fonts => fonts.length)")

        with without_reload(page):
            shop.helm("rollback", "1")
            expect(page.locator("main")).to_contain_text("Rollback to 1")

        page.goto(f"{release}/upgrade")
        page.get_by_label("New values", exact=True).fill("greeting: ahoy")
        page.get_by_role("button", name="Preview").click()
        button(page, "Upgrade").click()
        expect(page.locator("#state")).to_have_text("succeeded")
        assert shop.greeting == "ahoy"

        page.goto(home.rstrip("/"))
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        addresses = "[...document.querySelectorAll('a[href], form[action]')].map(each => each.href || each.action)"
        assert [each for each in page.evaluate(addresses) if not each.startswith(home.rstrip("/"))] == []

        page.goto(f"{home}api/v1/docs")
        expect(page.get_by_text("/quarterdeck/api/v1/clusters", exact=True).first).to_be_visible()

        page.goto(home)
        button(page, "Log out").click()
        expect(page).to_have_url(f"{home}login")
    outside = [url for url, _ in answers if url.startswith(origin) and not url.startswith(home.rstrip("/"))]
    assert outside == []
    assert [(url, status) for url, status in answers if status >= 400 and url.startswith(f"{home}static")] == []
    assert PASSWORD not in server.output


def test_probes_and_a_proxy_that_strips_the_prefix_are_answered(server):
    with httpx.Client(base_url=server.url.removesuffix("quarterdeck/"), trust_env=False, timeout=60) as http:
        for path in ("healthz", "readyz", "quarterdeck/readyz", "static/favicon.svg"):
            assert http.get(path).status_code == 200
        assert http.get("modules").headers["Location"] == "/quarterdeck/login?next=/quarterdeck/modules"
        assert http.get("quarterdeck/api/v1/modules").json()["instance"] == "/quarterdeck/api/v1/modules"
        in_the_clear = {"Host": "ops.example.com", "X-Forwarded-Proto": "http"}
        moved = http.get("quarterdeck/login?next=a", headers=in_the_clear)
        assert moved.headers["Location"] == "https://ops.example.com/quarterdeck/login?next=a"
        assert http.get("quarterdeck/login", headers={**in_the_clear, "X-Forwarded-Proto": "https"}).status_code == 200
