"""A token service on loopback, and pull secrets as a kubelet reads them."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.waiting import eventually


class TokenService:
    """Rotates the refresh token at each use, and refuses an old one."""

    def __init__(self):
        self.lifetime = 3600
        self.wants_header = False
        self.answer = None  # a (status, body) to give in place of a token
        self.open = threading.Event()  # requests hang while it is clear
        self.requests, self.reuses, self.expiries = 0, 0, {}
        self.refresh_token = "refresh-0"
        self._lock = threading.Lock()

    def __enter__(self):
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                status, body = service._respond(form, self.headers["Authorization"])
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/token"
        self.open.set()
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def login(self):
        client = {"client_id": "deck", "client_secret": "s3cret+"}
        return {"username": "oauth2", "token_url": self.url, "refresh_token": self.refresh_token, **client}

    def _respond(self, form, authorization):
        with self._lock:
            self.requests += 1
        self.open.wait(120)
        in_header = authorization == f"Basic {base64.b64encode(b'deck:s3cret%2B').decode()}"
        in_form = (form.get("client_id"), form.get("client_secret")) == ("deck", "s3cret+")
        with self._lock:
            if self.answer:
                return self.answer
            if (in_header, in_form) != (self.wants_header, not self.wants_header):
                return 401, {"error": "invalid_client"}
            if (form["grant_type"], form["refresh_token"]) != ("refresh_token", self.refresh_token):
                self.reuses += 1
                return 400, {"error": "invalid_grant", "error_description": f"{form['refresh_token']} is no good"}
            number = len(self.expiries) + 1
            access, self.refresh_token = f"access-{number}", f"refresh-{number}"
            self.expiries[access] = time.monotonic() + self.lifetime
            return 200, {"access_token": access, "refresh_token": self.refresh_token, "expires_in": self.lifetime}


class Registry:
    """One registry of a running server, with a host of its own, and its Secret in the test's namespace."""

    def __init__(self, api, cluster, namespace, name):
        self.api, self.cluster, self.namespace, self.name = api, cluster, namespace, name
        self.host, self.path = f"{name}.registry.test", f"/registries/{name}"
        self.secret_name = f"quarterdeck-registry-{name}"
        self.secret_path = f"/api/v1/namespaces/{namespace}/secrets/{self.secret_name}"

    def create(self, status=201, **fields):
        login = {} if "token_url" in fields else {"username": "robot", "password": "hunter2"}
        return self.api.post("/registries", {"name": self.name, "address": self.host, **login, **fields}, status)

    def change(self, status=200, **fields):
        response = self.api.http.patch(self.path, json=fields)
        assert response.status_code == status, response.text
        return response.json()

    def renew(self, status=200):
        return self.api.post(f"{self.path}/renew", status=status)

    def notices(self):
        return [each for each in self.api.get("/notices")["items"] if f"registry {self.name} " in each["title"]]

    def logins(self):
        return json.loads(base64.b64decode(self.cluster.api.get(self.secret_path)["data"][".dockerconfigjson"]))[
            "auths"
        ]

    def password(self):
        login = self.logins()[self.host]
        assert base64.b64decode(login["auth"]).decode() == f"{login['username']}:{login['password']}"
        return login["password"]

    def wait_for_password(self, password):
        eventually(lambda: self.password() == password)
