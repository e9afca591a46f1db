"""Wraps every request: checks its Host, adds the safety headers, and logs and times it."""

import ipaddress
import logging
import time
from urllib.parse import urlsplit

from fastapi import HTTPException
from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bisectrix.http import problems
from bisectrix.settings import Settings

log = logging.getLogger(__name__)
SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # or Back shows a private page after signing out
}
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_PROBES = ("/healthz", "/metrics")


class RequestMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, timings: Histogram) -> None:
        self._app = app
        self._timings = timings
        named = ["localhost", settings.host, settings.public_url or "", *settings.allowed_hosts]
        self._hosts = {_host_name(name) for name in named} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status, method = time.monotonic(), 500, scope["method"]
        if method == "HEAD":  # a copy: the server reads its own scope to leave out the body
            scope = {**scope, "method": "GET"}

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                if scope["path"].startswith("/static/"):  # not private, so a browser may keep it
                    headers.setdefault("Cache-Control", "no-cache")
                for name, value in SAFETY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._app_for(scope)(scope, receive, send_with_headers)
        finally:
            self._record(scope, method, status, time.monotonic() - began)

    def _app_for(self, scope: Scope) -> ASGIApp:
        """Refuses unknown host names, against DNS rebinding. An IP address cannot be rebound."""
        host = _host_name(Headers(scope=scope).get("host", ""))
        if self._hosts & {host, "*"} or _is_address(host) or scope["path"] == "/healthz":
            return self._app
        detail = (
            f"This service does not answer to the name {host[:100]!r}. Its operator can add that "
            "to allowed_hosts, or set public_url."
        )
        return problems.document(HTTPException(400, detail))

    def _record(self, scope: Scope, method: str, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        method = method if method in _METHODS else "other"
        self._timings.labels(method, route, status).observe(seconds)
        if route in _PROBES and status == 200:
            return
        caller = scope.get("state", {}).get("caller")
        fields = {
            "method": method,
            "path": scope["path"][:200],
            "status": status,
            "milliseconds": round(seconds * 1000, 1),
            "caller": caller and caller.name,
        }
        log.info("request", extra={"fields": fields})


def _host_name(address: str) -> str:
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
