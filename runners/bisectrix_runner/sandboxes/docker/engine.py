"""The connection to a Docker engine, and how that engine sees our files."""

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import docker
from docker.auth import AuthConfig
from docker.credentials import StoreError
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException
from urllib3.exceptions import HTTPError

from bisectrix_runner.obstacles import LostError, UnrunnableError, tail_of

log = logging.getLogger(__name__)

ERRORS = (DockerException, RequestException, HTTPError, ConnectionError, TimeoutError)
_SECONDS_TO_ANSWER = 10
_SECONDS_TO_WORK = 120
_MOUNT_INFO = Path("/proc/self/mountinfo")
# Docker mounts these files from a folder that is named after the container.
_OWN_CONTAINER = re.compile(r"/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname ")


class _Logins(AuthConfig):
    """The user's registry logins. A broken credential helper must not stop a public image.

    The SDK raises instead (docker/auth.py), and has no public way to build without asking it.
    """

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        try:
            return super().resolve_authconfig(registry)
        except (DockerException, StoreError, ValueError, KeyError) as error:
            log.warning("Docker's credential helper failed, so it is not used: %s", error)
            return AuthConfig({"auths": self.auths}).resolve_authconfig(registry)

    def get_all_credentials(self) -> dict[str, Any]:
        """Only builds ask, and ours start from an image that is already pulled."""
        return {}


def connect(seconds: int = _SECONDS_TO_WORK) -> docker.APIClient:
    try:
        api = docker.from_env(timeout=_SECONDS_TO_ANSWER, max_pool_size=64).api
    except ERRORS as error:
        if "Permission denied" in str(error):
            raise LostError(
                "This user may not open Docker's socket. Add it to the group `docker`."
            ) from None
        raise LostError("No Docker engine answers. Start one, or set DOCKER_HOST.") from None
    api.timeout = seconds
    vars(api)["_auth_configs"] = _Logins(vars(api)["_auth_configs"])
    return api


def error_text(error: BaseException) -> str:
    if isinstance(error, APIError) and error.explanation:
        return tail_of(str(error.explanation))
    return tail_of(str(error), 200)


@contextlib.contextmanager
def errors_as_lost() -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        message = error_text(error)
        hint = "Check that it is running and has disk space."
        if "bind source path does not exist" in message:
            hint = "It must see BISECTRIX_CACHE at the same path, unless that was just deleted."
        elif re.search("unknown (or invalid )?runtime", message, re.IGNORECASE):
            hint = "Check BISECTRIX_DOCKER_RUNTIME against `docker info`."
        raise LostError(f"The Docker engine failed: {message}. {hint}") from None


def own_container(api: docker.APIClient) -> Mapping[str, Any] | None:
    """The engine's description of the container that we run in, if it is one of its own."""
    if found := _OWN_CONTAINER.search(_MOUNT_INFO.read_text(errors="replace")):
        # An engine that does not know our container runs inside it, and sees what we see.
        with contextlib.suppress(NotFound):
            return dict(api.inspect_container(found[1]))
    return None


def host_path(path: Path, container: Mapping[str, Any] | None) -> str:
    """An engine mounts its own host's paths. If we are in one of its containers, ours differ."""
    path = path.resolve()
    if not container:
        return str(path)
    mounts = {Path(one["Destination"]): Path(one.get("Source", "")) for one in container["Mounts"]}
    for inside in (path, *path.parents):
        if inside in mounts and mounts[inside].is_absolute():
            return str(mounts[inside] / path.relative_to(inside))
    raise UnrunnableError(
        f"Bisectrix runs in a container, and the Docker engine cannot see {path} in it. "
        "Mount a volume or a folder of the host there."
    )
