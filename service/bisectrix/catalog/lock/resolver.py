"""Runs uv's resolver against an index on loopback that serves only the files it may choose.

uv sees names, versions and requirements, and never a real file, so it has nothing to build or run.
All requests to real indexes are our own, so an index that is down is never taken for a conflict.
"""

import contextlib
import json
import os
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from bisectrix.catalog.index.files import ARCHITECTURE, File, Target
from bisectrix.catalog.index.metadata import Metadata
from bisectrix.catalog.lock.snapshot import Snapshot
from bisectrix.knowledge.versions import parse_version
from bisectrix.model.errors import Unavailable

_SECONDS = 600
_UV_SETTINGS = {"UV_HTTP_TIMEOUT": str(_SECONDS), "UV_HTTP_RETRIES": "0", "UV_NO_WRAP": "1"}
_INHERITED = ("LD_LIBRARY_PATH", "TMPDIR")  # uv starts our own interpreter once, to inspect it
_PINNED = re.compile(r"^([\w.-]+)(?:\[(.*)\])?==(\S+)", re.MULTILINE)


class NoSolution(Exception):
    """The message tells a user why. `packages` are those involved in the conflict."""

    def __init__(self, message: str, packages: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.packages = set(packages)


class Solution(NamedTuple):
    files: dict[str, File]
    extras: dict[str, list[str]]  # those of each package that are in use


def resolve(
    requirements: list[str], snapshot: Snapshot, metadata: Callable[[File], Metadata], cache: Path
) -> Solution:
    """Raises NoSolution, or whatever the snapshot or `metadata` raised."""
    target = snapshot.target
    try:
        server = _UvIndexServer(snapshot, metadata)
    except OSError as error:
        raise Unavailable(f"Cannot listen on 127.0.0.1 for uv: {error}.") from None
    with contextlib.closing(server):
        done = _run_uv(requirements, target, server.url, "--cache-dir", str(cache))
        if done.returncode and "No solution" not in done.stderr and not server.errors:
            # Its cache may have been deleted while it ran, or be on a full disk.
            done = _run_uv(requirements, target, server.url, "--no-cache")
        if server.errors:
            raise server.errors[0]
    if done.returncode:
        reason = _explanation(done.stderr).replace(target.full_python, target.python)
        if "No solution" in done.stderr:
            raise NoSolution(reason, set(re.findall(r"[\w-]+", reason)) & set(server.shown))
        raise Unavailable(f"uv could not make a lock: {reason[:500]} Try again.")
    files, extras = {}, {}
    for name, in_use, version in _PINNED.findall(done.stdout):
        files[name] = next(f for f in server.shown[name] if f.parsed == parse_version(version))
        extras[name] = re.findall(r"[\w.-]+", in_use)
    return Solution(files, extras)


def _run_uv(
    requirements: list[str], target: Target, url: str, *options: str
) -> subprocess.CompletedProcess[str]:
    try:
        command = [
            *(find_uv_bin(), "pip", "compile", "-", "--default-index", url, *options),
            *("--no-config", "--no-build", "--no-python-downloads", "--color", "never"),
            *("--no-header", "--no-annotate", "--no-strip-extras", "--prerelease", "allow"),
            *("--python", sys.executable, "--python-version", target.full_python),
            *("--python-platform", f"{ARCHITECTURE}-unknown-linux-gnu"),
        ]
        return subprocess.run(
            command,
            input="\n".join(requirements),
            capture_output=True,
            encoding="utf-8",
            cwd="/",
            env=_UV_SETTINGS
            | {name: os.environ[name] for name in _INHERITED if name in os.environ},
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(
            f"uv found no lock in {_SECONDS} s. Pin the dependency that it is stuck on with --with."
        ) from None
    except OSError as error:
        raise Unavailable(f"Cannot start uv: {error}. Install Bisectrix again.") from None


def _explanation(stderr: str) -> str:
    """uv's error as one line, without its heading, warnings, hints and box drawing."""
    lines = [line for line in stderr.splitlines() if not line.startswith("warning:")]
    text = re.split(r"\bhint:", " ".join(lines))[0]
    text = re.sub(r"^.*No solution found[^:]*?dependencies:?|[^ -~]|\b(cause|error):", " ", text)
    return " ".join(text.split())


class _UvIndexServer(ThreadingTCPServer):
    """Serves one snapshot until it is closed. (HTTPServer would look up the host's name.)"""

    request_queue_size = 128
    daemon_threads = True

    def __init__(self, snapshot: Snapshot, metadata: Callable[[File], Metadata]) -> None:
        super().__init__(("127.0.0.1", 0), _UvIndexHandler)
        self._snapshot, self._metadata = snapshot, metadata
        self.token = secrets.token_hex(16)  # keeps out the machine's other users
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self.token}"
        self.shown: dict[str, list[File]] = {}
        self.errors: list[Exception] = []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        """uv hangs up on requests that it no longer needs."""

    def page(self, name: str) -> bytes:
        """Each candidate is listed as a pure-Python wheel, since its tags are already checked."""
        self.shown[name] = self._snapshot.candidates(name)
        stem = name.replace("-", "_")
        filenames = [f"{stem}-{file.version}-py3-none-any.whl" for file in self.shown[name]]
        files = [
            {"filename": f, "url": f"{at}/{quote(f)}", "hashes": {}, "core-metadata": True}
            for at, f in enumerate(filenames)
        ]
        return json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": files}).encode()

    def metadata_file(self, name: str, position: int) -> bytes:
        file = self.shown[name][position]
        metadata = self._metadata(file)
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {file.version}"]
        lines += [f"Requires-Dist: {requirement}" for requirement in metadata.requires]
        lines += [f"Provides-Extra: {extra}" for extra in metadata.extras]
        if metadata.requires_python:
            lines.append(f"Requires-Python: {metadata.requires_python}")
        return "\n".join([*lines, ""]).encode()


class _UvIndexHandler(BaseHTTPRequestHandler):
    server: _UvIndexServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        body = None
        try:
            match unquote(self.path).strip("/").split("/"):
                case [self.server.token, name]:
                    body = self.server.page(canonicalize_name(name))
                case [self.server.token, name, position, file] if file.endswith(".metadata"):
                    body = self.server.metadata_file(name, int(position))
        except Exception as error:
            self.server.errors.append(error)
        self.send_response(400 if body is None else 200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_: Any) -> None:
        pass
