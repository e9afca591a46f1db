"""A server on loopback that speaks the part of the Hugging Face hub's protocol that we use."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_the_operators_token"
_API = re.compile(r"/api/(?:models/|(?=datasets/))(.+?)/(revision|tree|auth-check)(?:/(.+))?")
_FILE = re.compile(r"/(.+?)/resolve/(\w+)/(.+)")


@dataclass
class Repository:
    access: str  # public, gated or private
    card: dict
    commits: dict = field(default_factory=dict)  # the files of each
    main: str = ""


class Hub:
    """Use as a context manager. `served` replaces a file's content after it has been listed."""

    def __init__(self):
        self.repositories, self.served = {}, {}
        self.downloads, self.tokens = [], set()
        self.status = None  # of every answer, to stage an outage
        self.page = None  # with it, a web page as the answer to each path that holds this text
        handler = type("Handler", (_Handler,), {"hub": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def push(self, name, files, access="public", **card):
        """Gives the new commit."""
        repository = self.repositories.setdefault(name, Repository(access, card))
        repository.main = hashlib.sha1(repr((self.url, name, files)).encode()).hexdigest()
        repository.commits[repository.main] = {path: text.encode() for path, text in files.items()}
        return repository.main


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.hub, unquote(urlsplit(self.path).path)
        hub.tokens.add(self.headers["Authorization"])
        if api := _API.fullmatch(path):
            name, route, revision = api.groups()
        elif found := _FILE.fullmatch(path):
            (name, revision, file), route = found.groups(), "file"
        if hub.page is not None:
            if hub.page in path:
                return self._send(hub.status, b"<html>Log in</html>", {"Content-Type": "text/html"})
        elif hub.status or not (api or found):
            return self._send(hub.status or 404)
        repository = hub.repositories.get(name)
        is_allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        if not repository or (repository.access == "private" and not is_allowed):
            return self._refuse(401, "RepoNotFound")
        if repository.access == "gated" and not is_allowed and route in ("file", "auth-check"):
            return self._refuse(401, "GatedRepo")
        commit = repository.main if revision in ("main", None) else revision
        if (files := repository.commits.get(commit)) is None:
            return self._refuse(404, "RevisionNotFound")
        if route == "file":
            content = hub.served.get(file, files[file])
            hub.downloads += [file] * (self.command == "GET")
            etag = hashlib.sha1(content).hexdigest()
            headers = {"X-Repo-Commit": commit, "ETag": f'"{etag}"'}
            if "lfs" in _entry(file, content):  # it is offered through Xet too, which is down
                headers |= {"X-Xet-Hash": "0" * 64, "X-Xet-Refresh-Route": f"{hub.url}/xet"}
            return self._send(200, content, headers)
        gated = repository.access == "gated" and "manual"
        about = {"id": name, "sha": commit, "gated": gated, "cardData": repository.card}
        answer = [_entry(*pair) for pair in files.items()] if route == "tree" else about
        return self._send(200, json.dumps(answer).encode())

    do_HEAD = do_GET

    def _refuse(self, status, code):
        self._send(status, b"{}", {"X-Error-Code": code})

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


def _entry(path, content):
    blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    entry = {"type": "file", "path": path, "size": len(content), "oid": blob}
    if path.endswith((".safetensors", ".bin")):
        sha256 = hashlib.sha256(content).hexdigest()
        entry["lfs"] = {"oid": sha256, "size": len(content), "pointerSize": 130}
    return entry
