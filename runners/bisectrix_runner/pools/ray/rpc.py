"""Calls the methods of an object in another process of this machine, over a Unix socket.

A generator method streams its values. While it waits it should yield None now and then: that is
not sent, but lets the server close the generator soon after the caller has hung up.
"""

import os
import shutil
import socketserver
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from bisectrix_runner.locks import try_lock

POLL_SECONDS = 0.1
DISCONNECTED = (EOFError, OSError)  # raised when the method failed or the other process has gone
SOCKET_VARIABLE = "BISECTRIX_AGENT_SOCKET"  # where an actor finds its agent
_PREFIX = "bx-ray-"
# A socket's path has at most 107 bytes, and Ray takes about 70 of them.
_LONGEST_PARENT = 20


class RpcServer(socketserver.ThreadingUnixStreamServer):
    """Serves each call in a thread. Leaving its `with` block waits for the calls in progress."""

    request_queue_size = 4096

    def __init__(self, path: Path, target: object) -> None:
        super().__init__(str(path), socketserver.BaseRequestHandler)
        self._target = target
        threading.Thread(target=self.serve_forever, args=(POLL_SECONDS,), daemon=True).start()

    def finish_request(self, request: Any, _address: Any) -> None:
        with Connection(os.dup(request.fileno())) as caller, suppress(*DISCONNECTED):
            method, arguments = caller.recv()
            result = getattr(self._target, method)(*arguments)
            values = result if isinstance(result, Generator) else (one for one in [result])
            with closing(values):
                for value in values:
                    if caller.poll():  # a caller sends nothing more, so it has hung up
                        return
                    if value is not None:
                        caller.send(value)
            caller.send(None)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def stream(path: Path, method: str, *arguments: object) -> Generator[Any, None, None]:
    """The values that a method yields, with a None after each POLL_SECONDS of silence."""
    with Client(str(path), "AF_UNIX") as server:
        server.send((method, arguments))
        while True:
            if not server.poll(POLL_SECONDS):
                yield None
            elif (value := server.recv()) is not None:
                yield value
            else:
                return


def call(path: Path, method: str, *arguments: object) -> Any:
    """What a method returns."""
    values = [value for value in stream(path, method, *arguments) if value is not None]
    return values[0] if values else None


@contextmanager
def socket_folder() -> Iterator[Path]:
    """A private folder for a node's sockets, since a path in the cache would be too long.

    It is locked while in use. Making one also removes those whose owners were killed.
    """
    preferred = tempfile.gettempdir()
    parent = Path(preferred if len(os.fsencode(preferred)) <= _LONGEST_PARENT else "/tmp")
    for other in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (lock := try_lock(other, flags=os.O_DIRECTORY)) is not None:
                shutil.rmtree(other, ignore_errors=True)
                os.close(lock)
    lock = None
    while lock is None:  # another process may take a new folder for an abandoned one
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        lock = try_lock(folder, flags=os.O_DIRECTORY)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)
