"""A server on loopback that speaks the bot's part of GitHub's API, and can misbehave."""

import hashlib
import hmac
import itertools
import json
import secrets
import threading
import time
import uuid
from collections import namedtuple
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

REPOSITORY = "acme/widget"
SECRET = "a secret for tests"
APP_ID, INSTALLATION = "4242", 77
APP_USER = {"login": "bisectrix[bot]", "type": "Bot"}
TOKEN_USER = {"login": "acme-robot", "type": "User"}

Call = namedtuple("Call", "method path authorization")
Fault = namedtuple("Fault", "method path_part status headers message after")
_NOT_FOUND = 404, {"message": "Not Found"}


def write_app_key(path):
    """As GitHub hands it out: PKCS #1. Gives the public key."""
    key = rsa.generate_private_key(65537, 2048)
    kind = serialization.PrivateFormat.TraditionalOpenSSL
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, kind, serialization.NoEncryption())
    )
    return key.public_key()


def payload(action, body, *, number=1, sender="maintainer", at="2025-01-01T00:00:00Z", **more):
    """An `issues` payload; with `comment`, an `issue_comment` one. `issue` adds to the issue."""
    issue = {
        "number": number,
        "title": "It broke",
        "body": body,
        "html_url": f"https://github.com/{REPOSITORY}/issues/{number}",
        "state": "closed" if action == "closed" else "open",
        "labels": [],
        "user": {"login": "reporter"},
        "updated_at": at,
    } | more.pop("issue", {})
    if "label" in more:
        more["label"] = {"name": more["label"]}
    if "comment" in more:
        more["comment"] = {"id": 1, "body": more["comment"], "created_at": at}
        more["comment"]["user"] = {"login": sender}
    return {
        "action": action,
        "issue": issue,
        "repository": {"id": 5, "full_name": REPOSITORY, "private": False},
        "sender": {"login": sender, "type": "Bot" if sender.endswith("[bot]") else "User"},
        "installation": {"id": INSTALLATION},
    } | more


def signed(data, *, event=None, delivery=None, secret=SECRET):
    """The `content` and `headers` of a delivery, for httpx. `data` may be the body's bytes."""
    body = data if isinstance(data, bytes) else json.dumps(data).encode()
    digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    is_comment = isinstance(data, dict) and "comment" in data
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": event or ("issue_comment" if is_comment else "issues"),
        "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
        "X-Hub-Signature-256": f"sha256={digest}",
    }
    return {"content": body, "headers": headers}


class GitHub:
    """Use as a context manager. Like an Enterprise server's, its `url` has a path."""

    def __init__(self):
        self.token = "token-for-tests"
        self.app_key = None  # the public one
        self.app_owner = "Acme"
        self.token_seconds = 3600
        self.installation_tokens = {}  # each with its expiry
        self.permissions = {"maintainer": "write", "owner": "admin", "reader": "read"}
        self.repository = REPOSITORY
        self.issues = {}
        self.labels = {}  # by an issue's number
        self.pulls = {}
        self.commits = {}
        self.comments = {}
        self.downloads = {}  # by path: a file's bytes, or where it redirects to
        self.is_private = False
        self.hook_url = None  # of the repository's webhook, if the token may read that
        self.deliveries = []  # the newest first
        self.calls = []
        self.faults = []
        self._ids = itertools.count(1000)
        self._lock = threading.RLock()
        handler = type("Handler", (_Handler,), {"github": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = self.pages_url = f"http://127.0.0.1:{self._server.server_port}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_comment(self, body, user, number=1):
        with self._lock:
            comment = {"id": next(self._ids), "body": body, "user": user, "number": number}
            self.comments[comment["id"]] = comment
            return comment

    def record_delivery(self, data, status_code, guid=None, hours_ago=0):
        """As GitHub lists an attempt to deliver. Gives its guid."""
        attempt = {
            "id": next(self._ids),
            "guid": guid or str(uuid.uuid4()),
            "delivered_at": f"{datetime.now(UTC) - timedelta(hours=hours_ago):%Y-%m-%dT%H:%M:%SZ}",
            "status_code": status_code,
            "event": "issue_comment" if "comment" in data else "issues",
            "request": {"payload": data},
        }
        self.deliveries.insert(0, attempt)
        return attempt["guid"]

    def transfer(self, repository, number):
        """Moves the comments there, under new ids. The old repository is served no more."""
        with self._lock:
            moved, self.comments, self.repository = self.comments.values(), {}, repository
            for comment in moved:
                self.add_comment(comment["body"], comment["user"], number)

    def said(self, number=1):
        """The texts of the bot's comments on an issue."""
        return [one["body"] for one in self._on(number) if one["user"] in (APP_USER, TOKEN_USER)]

    def writes(self):
        """The method of each call that would change a comment."""
        return [c.method for c in self.calls if c.method != "GET" and "comments" in c.path]

    def fail(self, method, path_part, status, headers=None, message="No", times=1, after=False):
        """Answer with `status`, or hang up if it is None; with `after`, having done the work."""
        self.faults += [Fault(method, path_part, status, headers or {}, message, after)] * times

    def answer(self, method, target, authorization, data):
        path = unquote(urlsplit(target).path).removeprefix("/api/v3")
        with self._lock:
            self.calls.append(Call(method, path, authorization))
            fits = (f for f in self.faults if f.method in (method, "*") and f.path_part in path)
            if fault := next(fits, None):
                self.faults.remove(fault)
            if not fault or fault.after:
                status, body, *headers = self._route(method, path, target, authorization, data)
            if fault:
                return fault.status, {"message": fault.message}, fault.headers
            return status, body, headers[0] if headers else {}

    def _route(self, method, path, target, authorization, data):
        scheme, _, credential = (authorization or "").partition(" ")
        if path.startswith("/app") or path.endswith("/installation"):
            return self._for_app(method, path, target, scheme, credential)
        user = TOKEN_USER if credential == self.token else None
        if self.installation_tokens.get(credential, 0) > time.time():
            user = APP_USER
        is_public = method == "GET" and ("/issues" in path or "/git/" in path)
        if not user and (authorization or not is_public):
            return 401, {"message": "Bad credentials"}
        if path == "/user":
            refusal = {"message": "Resource not accessible by integration"}
            return (200, user) if user is TOKEN_USER else (403, refusal)
        if len((data or {}).get("body", "")) > 65536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        if (method, path) == ("GET", f"/repos/{self.repository}"):
            return 200, {"full_name": self.repository, "private": self.is_private}
        match method, path.removeprefix(f"/repos/{self.repository}/").split("/"):
            case "GET", ["hooks"] if self.hook_url:
                return 200, [{"id": 9, "config": {"url": self.hook_url}}]
            case "GET", ["hooks", "9", "deliveries", *_]:
                return self._deliveries(path, target)
            case "GET", ["collaborators", login, "permission"] if login in self.permissions:
                return 200, {"permission": self.permissions[login]}
            case _, ["issues", "comments", number] if int(number) in self.comments:
                if method == "DELETE":
                    del self.comments[int(number)]
                    return 204, None
                self.comments[int(number)] |= data or {}
                return 200, self.comments[int(number)]
            case "GET", ["issues"]:
                query = parse_qs(urlsplit(target).query)
                wanted = {*query["labels"][0].split(",")} if "labels" in query else set()
                found = [
                    issue
                    for number, issue in sorted(self.issues.items(), reverse=True)
                    if issue["state"] == "open" and wanted <= {*self.labels.get(number, ())}
                ]
                return self._page(found, path, query)
            case _, ["issues", number, "labels", *name]:
                labels = self.labels.setdefault(int(number), [])
                if name and name[0] not in labels:
                    return _NOT_FOUND
                labels[:] = sorted({*labels, *(data or {}).get("labels", ())} - {*name})
                return 200, [{"name": label} for label in labels]
            case "GET", ["issues", number] if int(number) in self.issues:
                return 200, self.issues[int(number)]
            case "GET", ["git", "commits", sha] if sha in self.commits:
                return 200, self.commits[sha]
            case "GET", ["pulls", number] if int(number) in self.pulls:
                return 200, self.pulls[int(number)]
            case "GET", ["issues", number, "comments"]:
                return self._page(self._on(int(number)), path, parse_qs(urlsplit(target).query))
            case "POST", ["issues", number, "comments"]:
                return 201, self.add_comment(data["body"], user, int(number))
        return _NOT_FOUND

    def _for_app(self, method, path, target, scheme, credential):
        try:
            claims = jwt.decode(credential, self.app_key, ["RS256"], issuer=APP_ID)
            assert scheme.lower() == "bearer" and claims["exp"] <= time.time() + 600
        except (jwt.PyJWTError, AssertionError):
            return 401, {"message": "A JSON web token could not be decoded"}
        if (method, path) == ("POST", f"/app/installations/{INSTALLATION}/access_tokens"):
            token, expires = "ghs_" + secrets.token_hex(8), time.time() + self.token_seconds
            self.installation_tokens[token] = expires
            when = datetime.fromtimestamp(expires, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            return 201, {"token": token, "expires_at": when}
        if path.startswith("/app/hook/deliveries"):
            return self._deliveries(path, target)
        known = {
            "/app": {"id": int(APP_ID), "slug": "bisectrix", "owner": {"login": self.app_owner}},
            f"/repos/{REPOSITORY}/installation": {"id": INSTALLATION},
        }
        return (200, known[path]) if path in known else _NOT_FOUND

    def _deliveries(self, path, target):
        """One, with its payload; or a list without those, two on a page and with a cursor."""
        if not path.endswith("deliveries"):
            return 200, next(one for one in self.deliveries if path.endswith(f"/{one['id']}"))
        start = int(parse_qs(urlsplit(target).query).get("cursor", [0])[0])
        page = [one | {"request": None} for one in self.deliveries[start : start + 2]]
        link = f'<{self.url}{path}?cursor={start + 2}>; rel="next"'
        return 200, page, {"Link": link} if self.deliveries[start + 2 :] else {}

    def _page(self, items, path, query):
        size, page = min(int(query.get("per_page", [30])[0]), 100), int(query.get("page", [1])[0])
        following = urlencode(query | {"page": page + 1}, doseq=True)
        link = f'<{self.pages_url}{path}?{following}>; rel="next"'
        headers = {"Link": link} if len(items) > page * size else {}
        return 200, items[(page - 1) * size : page * size], headers

    def _on(self, number):
        with self._lock:
            return [dict(one) for one in self.comments.values() if one["number"] == number]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path in self.github.downloads:
            return self._download(self.github.downloads[self.path])
        return self._answer()

    def _download(self, found):
        self.github.calls.append(Call("GET", self.path, self.headers.get("Authorization")))
        is_file = isinstance(found, bytes)
        self.send_response(200 if is_file else 302)
        self.send_header(*(("Content-Length", len(found)) if is_file else ("Location", found)))
        self.end_headers()
        self.wfile.write(found if is_file else b"")

    def _answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, headers = self.github.answer(
            self.command, self.path, self.headers.get("Authorization"), json.loads(sent or "null")
        )
        if status is None:
            return
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(content)}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
