"""The HTTP client for indexes, with retries. Passwords are added here and appear nowhere else."""

import ssl
from collections.abc import Callable, Container, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, InvalidStateError, wait
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

from bisectrix.background import in_daemon_thread
from bisectrix.model.errors import Unavailable
from bisectrix.redaction.addresses import tokens_in_path

if TYPE_CHECKING:  # imported late, since a job whose locks are all cached does not need it
    import httpx

T = TypeVar("T")
MISSING = (404, 410)
_PAUSES = (0.1, 0.3, 0.8, 2.0, 4.0)  # seconds between tries
_CONNECTION_TRIES = 3  # a host that is not there should be reported soon
_LONGEST_PAUSE = 30.0
_NEVER_PROXIED = ("all://127.0.0.1", "all://localhost", "all://[::1]")


def without_login(url: str) -> str:
    scheme, slashes, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    return scheme + slashes + host.rpartition("@")[2] + slash + path


def missing_statuses(sparse: bool) -> tuple[int, ...]:
    """The PyTorch index, which is `sparse`, answers 403 for what it lacks, even a listed file.

    See https://github.com/pytorch/pytorch/issues/109102.
    """
    return (*MISSING, 403) if sparse else MISSING


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or host.startswith("127.")


class IndexClient:
    def __init__(self) -> None:
        # By scheme and host. None where a token is in the address's path instead.
        self._logins: dict[tuple[str, str], tuple[str, str] | None] = {}
        self._closed: Future[Any] = Future()

    def take_credentials(self, url: str) -> str:
        """Keep the URL's user and password for its host, and return it without them."""
        parts, bare = urlsplit(url), without_login(url)
        if parts.username or parts.password:
            login = unquote(parts.username or ""), unquote(parts.password or "")
            self._logins[urlsplit(bare)[:2]] = login
        elif tokens_in_path(bare):
            self._logins.setdefault(urlsplit(bare)[:2], None)
        return bare

    def needs_credentials(self, url: str) -> bool:
        return urlsplit(url)[:2] in self._logins

    def fetch(
        self,
        url: str,
        read: Callable[["httpx.Response"], T],
        *,
        headers: Mapping[str, str] | None = None,
        missing: Container[int] = MISSING,
        method: str = "GET",
        seconds: float | None = None,
    ) -> T | None:
        """`read(response)`, or None for a status in `missing`. Raises Unavailable.

        With `seconds`, for what we can do without, it tries once and waits no longer than that.
        Once the client is closed it raises CancelledError, even in the middle of a request.
        """

        def try_once() -> T | None:
            auth = self._logins.get(urlsplit(url)[:2])
            with self._httpx.stream(method, url, headers=headers, auth=auth) as response:
                if response.is_success:
                    return read(response)
                response.read()
            if response.status_code not in missing:
                response.raise_for_status()
            return None

        if not self._closed.done():
            pauses = () if seconds else _PAUSES
            answer = in_daemon_thread(lambda: self._retry(try_once, url, pauses))
            wait([answer, self._closed], seconds, FIRST_COMPLETED)
        if self._closed.done():
            raise CancelledError
        if not answer.done():
            raise Unavailable(f"{urlsplit(url).hostname} did not answer in {seconds} s.")
        return answer.result()

    def close(self) -> None:
        with suppress(InvalidStateError):  # it is closed already
            self._closed.set_result(None)
        if client := vars(self).pop("_httpx", None):
            client.close()

    def _retry(self, try_once: Callable[[], T], url: str, pauses: tuple[float, ...]) -> T:
        import httpx

        for attempt, pause in enumerate((*pauses, 0), 1):
            try:
                return try_once()
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                problem = f"it answered {status} {error.response.reason_phrase}"
                if status < 500 and status not in (408, 429):
                    break
                asked = error.response.headers.get("Retry-After", "")
                if pause and asked.isdecimal():
                    # "Retry-After: 0" still gets a short pause, so that the tries are spread out.
                    pause = min(max(float(asked), pause / 10), _LONGEST_PAUSE)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                problem = str(error) or type(error).__name__
                absent = isinstance(error, httpx.ConnectError | httpx.TimeoutException)
                if absent and attempt >= _CONNECTION_TRIES:
                    break
            if wait([self._closed], pause).done:
                break
        raise Unavailable(
            f"Cannot reach the index at {url.partition('?')[0]}: {problem.rstrip('.')}. Check the "
            "network, and the index's address and credentials, then try again."
        )

    @cached_property
    def _httpx(self) -> "httpx.Client":
        import httpx

        try:
            return httpx.Client(
                verify=ssl.create_default_context(),
                mounts=dict.fromkeys(_NEVER_PROXIED),
                follow_redirects=True,
                timeout=httpx.Timeout(60, connect=10, pool=None),
                headers={"User-Agent": "bisectrix"},
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            raise Unavailable(
                "The proxy named in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
                "Write it like http://host:port."
            ) from None
