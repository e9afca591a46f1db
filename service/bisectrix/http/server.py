"""Binds the service's socket, and runs uvicorn on it with a limit on open connections."""

import asyncio
import resource
import signal
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from bisectrix.model.errors import BadInput
from bisectrix.settings import Settings

_GRACE_SECONDS = 5
_BACKLOG = 2048
_ACCEPTED_AT_ONCE = 16
_MOST_FILES = 16_384  # also bounds the memory that connections take
_FILES_PER_CONNECTION = 3  # its socket, a file that it may be sent, and one left for the jobs
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(settings: Settings) -> socket.socket:
    """Bound before anything slow starts, so that a port in use is reported at once."""
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port."
        ) from None
    # Connections inherit this. Without it each answer's body waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    application: FastAPI, listener: socket.socket, on_ready: Callable[[str], None]
) -> None:
    host, port = listener.getsockname()[:2]
    host = _EVERYWHERE.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                listener.listen(_BACKLOG)
                on_ready(url)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            application.state.service.changes.close()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        application,
        log_config=None,
        access_log=False,  # uvicorn's has the query, and a sign-in link's query is a secret
        http=_limited_protocol(_most_connections()),
        # asyncio accepts a whole backlog before we can count it. `startup` restores the kernel's.
        backlog=_ACCEPTED_AT_ONCE,
        ws="none",
        lifespan="off",
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = Server(config)
    with ExitStack() as restoring:
        # uvicorn raises its signal again when it is done, which would leave containers running.
        for one in (signal.SIGINT, signal.SIGTERM):
            restoring.callback(signal.signal, one, signal.signal(one, server.handle_exit))
        server.run([listener])


def _most_connections() -> int:
    """Raises the soft limit on open files first, which is often only 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return files // _FILES_PER_CONNECTION


def _limited_protocol(most: int) -> type[asyncio.Protocol]:
    """uvicorn's own limit answers 503 to everyone, and lets idle connections keep their places.

    Here a new connection takes the place of the oldest one of whoever holds the most. All that
    have shown no token count as one holder.
    """
    oldest_first: dict[H11Protocol, None] = {}

    class LimitedProtocol(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            if len(oldest_first) >= most:
                holders = [_holder(connection) for connection in oldest_first]
                [(largest, _)] = Counter(holders).most_common(1)
                dropped = list(oldest_first)[holders.index(largest)]
                del oldest_first[dropped]
                dropped.transport.abort()
            oldest_first[self] = None

        def connection_lost(self, exc: Exception | None) -> None:
            oldest_first.pop(self, None)
            super().connection_lost(exc)

    return LimitedProtocol


def _holder(connection: H11Protocol) -> str | None:
    """The name of the token in its latest request."""
    caller = connection.scope.get("state", {}).get("caller") if connection.scope else None
    return caller.name if caller else None
