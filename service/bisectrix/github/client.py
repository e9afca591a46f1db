"""GitHub's REST API, as an App or with a token: credentials, rate limits, pages."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import gidgethub
import httpx
import jwt
from gidgethub import apps, sansio

from bisectrix.model.errors import BadInput, BisectrixError, Unavailable
from bisectrix.settings import Settings

_REQUEST_SECONDS = 15
_RENEW_EARLY_SECONDS = 300
_LIMITED_SECONDS = 60  # GitHub's advice when it names no time
_LONGEST_PAUSE_SECONDS = 3700  # its limits are by the hour
_MOST_REDIRECTS = 3
_MOST_PAGES = 200
_APP = "the App"


class Refused(BisectrixError):
    """Asking again would get the same answer. A failure that may pass is `Unavailable`."""


class Missing(Refused):
    """GitHub answered 404."""


class _BadCredentials(Unavailable):
    pass


@dataclass(frozen=True)
class Repository:
    name: str  # owner/name
    installation: int | None = None


class GitHubClient:
    """It never sleeps. While a limit lasts, calls raise `Unavailable` and send nothing."""

    def __init__(self, settings: Settings) -> None:
        if settings.github_label.casefold() in map(str.casefold, settings.github_labels.values()):
            raise BadInput("github_labels has the label that starts the bot. Name another.")
        self._api = _api_url(settings.github_api)
        self._token = settings.github_token and settings.github_token.get_secret_value().strip()
        self._app = _app_credentials(settings)
        self.is_app, self.has_credentials = bool(self._app), bool(self._app or self._token)
        self._http = httpx.Client(timeout=_REQUEST_SECONDS, verify=ssl.create_default_context())
        self._installations: dict[str, int] = {}
        self._tokens: dict[int, tuple[str, float]] = {}  # by installation, with when to renew it
        # By the account that a limit binds: an installation, the App, or None for the token.
        self._paused_until: dict[object, float] = {}
        self._refusals: dict[object, int] = {}

    def close(self) -> None:
        self._http.close()

    def call(self, place: Repository | None, method: str, path: str, data: object = None) -> Any:
        """`path` is below the repository's, as in issues/1. With no repository, the request is
        about the App itself, or the token's account.
        """
        return self._request(place, method, _below(place, path), data)[0]

    def items(self, place: Repository | None, path: str, **query: str) -> Iterator[Any]:
        url: str | None = f"{_below(place, path)}?{httpx.QueryParams(per_page=100, **query)}"
        for _ in range(_MOST_PAGES):
            if not url:
                return
            page, url = self._request(place, "GET", url, None)
            yield from page
        raise Refused(f"{_below(place, path)} has over {_MOST_PAGES} pages.")

    def is_public(self, repository: Repository) -> bool:
        """Of a repository that could be read."""
        with suppress(Refused):
            return not self.has_credentials or self.call(repository, "GET", "")["private"] is False
        return False

    @cached_property
    def login(self) -> str | None:
        """The bot's own. GitHub will not tell it to a token that an App or a workflow was given."""
        try:
            found = self.call(None, "GET", "app" if self._app else "user")
        except Refused:
            return None
        return f"{found['slug']}[bot]" if self._app else str(found["login"])

    @cached_property
    def owner(self) -> str:
        """The login of the App's owner. An enterprise has none."""
        return (self.call(None, "GET", "app").get("owner") or {}).get("login") or ""

    def _request(
        self, place: Repository | None, method: str, url: str, data: object
    ) -> tuple[Any, str | None]:
        """Gives the answer, and the address of its next page."""
        if not self._app:
            return self._send(None, method, url, data, oauth_token=self._token or None)
        if not place:
            signed = apps.get_jwt(app_id=self._app[0], private_key=self._app[1])
            return self._send(_APP, method, url, data, jwt=signed)
        installation, token = self._installation_token(place)
        try:
            return self._send(installation, method, url, data, oauth_token=token)
        except _BadCredentials:
            self._tokens.pop(installation, None)  # revoked, or our clock is behind
            installation, token = self._installation_token(place)
            return self._send(installation, method, url, data, oauth_token=token)

    def _installation_token(self, repository: Repository) -> tuple[int, str]:
        if known := self._installations.get(repository.name, repository.installation):
            with suppress(Refused):  # the App may have been installed anew
                return known, self._token_of(known)
        found = int(self.call(None, "GET", f"repos/{repository.name}/installation")["id"])
        self._installations[repository.name] = found
        return found, self._token_of(found)

    def _token_of(self, installation: int) -> str:
        token, renew_at = self._tokens.get(installation, ("", 0))
        if time.time() >= renew_at:
            granted = self.call(None, "POST", f"app/installations/{installation}/access_tokens")
            token, expires = granted["token"], datetime.fromisoformat(granted["expires_at"])
            self._tokens[installation] = token, expires.timestamp() - _RENEW_EARLY_SECONDS
        return token

    def _send(
        self, account: object, method: str, url: str, data: object, **credentials: str | None
    ) -> tuple[Any, str | None]:
        if (left := self._paused_until.get(account, 0) - time.time()) > 0:
            raise Unavailable(f"GitHub's rate limit lasts another {left:.0f} s.")
        headers = sansio.create_headers("bisectrix", **credentials)  # type: ignore[arg-type]
        response = self._follow(method, self._api.join(url), headers, data)
        status, about = response.status_code, f"{method} {response.url.path}"
        if (pause := self._pause_for(account, response)) is not None:
            self._paused_until[account] = time.time() + pause
            if response.is_error:
                raise Unavailable(f"GitHub's rate limit was reached; it lasts {pause:.0f} s.")
        try:
            body, _, more = sansio.decipher_response(status, response.headers, response.content)
        except (gidgethub.HTTPException, ValueError, LookupError) as error:
            message = f"GitHub answered {about} with {status}: {str(error)[:200]}"
            if status == 401:
                raise _BadCredentials(f"{message}. Check the token, or the App's key.") from None
            if response.is_client_error and status != 408:
                raise (Missing if status == 404 else Refused)(message) from None
            raise Unavailable(message) from None
        if isinstance(body, str):
            raise Unavailable(f"The answer to {about} is not JSON. Check github_api.")
        return body, more

    def _follow(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], data: object
    ) -> httpx.Response:
        """A renamed repository redirects. Neither that nor a page takes credentials elsewhere."""
        for _ in range(_MOST_REDIRECTS + 1):
            if (url.scheme, url.netloc) != (self._api.scheme, self._api.netloc):
                raise Refused(f"GitHub pointed to {url.host}, which is not github_api's host.")
            try:
                response = self._http.request(method, url, headers=headers, json=data)
            except httpx.HTTPError as error:
                raise Unavailable(f"Cannot reach {self._api.host}: {error}") from None
            if not response.has_redirect_location:
                return response
            url = url.join(response.headers["location"])
        raise Refused(f"GitHub redirects {url.path} without end.")

    def _pause_for(self, account: object, response: httpx.Response) -> float | None:
        """Seconds of rate limit: what GitHub names, or else a minute, doubled at each refusal."""
        headers, status = response.headers, response.status_code
        pauses = []
        if response.is_error and headers.get("retry-after", "").isdecimal():
            pauses.append(float(headers["retry-after"]))
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            pauses.append(max(int(reset) - time.time(), 0) + 1)
        said = response.text.lower() if status == 403 else ""
        if not pauses and (status == 429 or "rate limit" in said or "abuse" in said):
            refusals = self._refusals.get(account, 0)
            self._refusals[account] = min(refusals + 1, 10)
            pauses.append(_LIMITED_SECONDS * 2**refusals)
        elif response.is_success and response.request.method != "GET":
            self._refusals.pop(account, None)
        return min(max(pauses), _LONGEST_PAUSE_SECONDS) if pauses else None


def _below(repository: Repository | None, path: str) -> str:
    return f"repos/{repository.name}/{path}".rstrip("/") if repository else path


def _api_url(setting: str) -> httpx.URL:
    try:
        url = httpx.URL(setting.strip().rstrip("/") + "/")
        if url.scheme in ("http", "https") and url.host:
            return url
    except httpx.InvalidURL:
        pass
    raise BadInput(f"github_api, {setting!r}, is not a web address. Start it with https://.")


def _app_credentials(settings: Settings) -> tuple[str, bytes] | None:
    app_id, path = settings.github_app_id, settings.github_private_key
    if not app_id and not path:
        return None
    if not app_id or not path:
        raise BadInput("A GitHub App needs both github_app_id and github_private_key. Set both.")
    try:
        key = path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
        apps.get_jwt(app_id=app_id, private_key=key)
    except (OSError, ValueError, TypeError, AttributeError, jwt.PyJWTError):
        # The value is not shown: it may be the key itself, pasted in place of a path.
        raise BadInput(
            "github_private_key is not a readable RSA private key. Give the path of the .pem "
            "file from the App's settings page."
        ) from None
    return app_id.strip(), key
