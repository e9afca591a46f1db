"""A client of the service's REST API."""

import ssl
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, RootModel, SecretStr, ValidationError

from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.job import Job
from bisectrix.model.request import JobRequest
from bisectrix.model.sweep import Sweep, SweepRequest

_OUTAGE_SECONDS = 120  # an accepted job outlasts a restart of the service, so we wait for it
_Model = TypeVar("_Model", bound=BaseModel)


class _Upload(BaseModel):
    sha256: str


class ServiceClient:
    def __init__(self, server: str, token: SecretStr | None) -> None:
        self.address = (server if "://" in server else f"http://{server}").rstrip("/")
        secret = token.get_secret_value().strip() if token else ""
        if not secret.isascii() or not secret.isprintable():
            raise BadInput("BISECTRIX_TOKEN is not a token. Copy it again.")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {secret}"} if secret else {},
            verify=ssl.create_default_context(),
            timeout=60,
        )

    def close(self) -> None:
        self._http.close()

    def submit(self, request: JobRequest) -> Job:
        body = request.model_dump(mode="json", exclude_defaults=True)
        once = {"Idempotency-Key": str(uuid.uuid4())}
        return self._call(Job, "POST", "jobs", 2, json=body, headers=once)

    def sweep(self, request: SweepRequest) -> Sweep:
        body = request.model_dump(mode="json", exclude_defaults=True)
        return self._call(Sweep, "POST", "sweeps", json=body, timeout=900)

    def get_sweep(self, sweep_id: str) -> Sweep:
        return self._call(Sweep, "GET", f"sweeps/{quote(sweep_id, safe='')}", _OUTAGE_SECONDS)

    def upload(self, path: Path) -> str:
        """Gives the SHA-256 by which a request names it."""
        with path.open("rb") as content:
            return self._call(_Upload, "POST", "files", content=content).sha256

    def verify(self, job_id: str, wheel: Path | None, ref: str | None, repo: str | None) -> Job:
        path = f"{_path_of(job_id)}/verify"
        if not wheel:
            return self._call(Job, "POST", path, json={"ref": ref, "repo": repo})
        with wheel.open("rb") as content:
            return self._call(Job, "POST", f"{path}/wheel", content=content)

    def get(self, job_id: str) -> Job:
        return self._call(Job, "GET", _path_of(job_id), _OUTAGE_SECONDS)

    def cancel(self, job_id: str) -> Job:
        return self._call(Job, "POST", f"{_path_of(job_id)}/cancel")

    def set_public(self, job_id: str, public: bool) -> Job:
        return self._call(Job, "PATCH", _path_of(job_id), json={"public": public})

    def grid(self, query: Mapping[str, Any]) -> dict[str, Any]:
        return self._call(RootModel[dict[str, Any]], "GET", "grid", params=query).root

    def _call(
        self, model: type[_Model], method: str, path: str, retry_seconds: float = 0, **more: Any
    ) -> _Model:
        deadline = time.monotonic() + retry_seconds
        while True:
            try:
                response = self._http.request(method, f"{self.address}/api/v1/{path}", **more)
                if response.status_code < 500:
                    return self._read(model, response)
                trouble = _problem(response)
            except (httpx.InvalidURL, httpx.UnsupportedProtocol):
                raise BadInput(
                    f"{self.address!r} is not a web address. Write it like http://localhost:8000."
                ) from None
            except httpx.HTTPError as error:
                trouble = str(error) or type(error).__name__
            if time.monotonic() >= deadline:
                raise Unavailable(f"{self.address} does not answer: {trouble}. Is it running?")
            time.sleep(1)

    def _read(self, model: type[_Model], response: httpx.Response) -> _Model:
        if response.status_code == 401:
            raise BadInput(
                f"{self.address} wants a token. Set BISECTRIX_TOKEN to one that "
                "`bisectrix token create NAME` printed there."
            )
        if response.is_error:
            raise (Unavailable if response.status_code == 429 else BadInput)(_problem(response))
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise BadInput(
                f"{self.address} did not answer as this version of Bisectrix does. Check the "
                "address, and upgrade if the service is newer."
            ) from None


def _path_of(job_id: str) -> str:
    """An agent's id may hold anything, and must not lead to another route."""
    return f"jobs/{quote(job_id, safe='')}"


def _problem(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"{response.url} answered {response.status_code} {response.reason_phrase}"
