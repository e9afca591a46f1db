"""Finds, pulls or builds the Docker image of a base."""

import contextlib
import io
import os
import queue
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.utils import parse_repository_tag

from bisectrix_runner.contract import Base, Progress, Stage, content_key
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import (
    CancelFlag,
    LostError,
    NoRunError,
    UnbuildableError,
    stop_if_cancelled,
    tail_of,
)
from bisectrix_runner.sandboxes.docker.engine import ERRORS, connect, error_text
from bisectrix_runner.sandboxes.interface import Root

Event = dict[str, Any]

MEMORY = "catalog/docker"  # in the cache: what was slow to find out about the engine
_SECONDS_FOR_A_REGISTRY = 4
_SECONDS_TO_REMEMBER_FAILURE = 3600
_SECONDS_OF_SILENCE = 1800  # from a pull or a build
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_NO_SUCH_IMAGE = re.compile(
    r"manifest unknown|manifest for .* not found|name unknown|repository does not exist"
    r"|no matching manifest|invalid reference format|must be lowercase|: not found",
    re.IGNORECASE,
)
# apt reports a package as missing when it could not fetch the lists, too.
_TEMPORARY_ERROR = re.compile(
    r"Failed to fetch|Temporary failure|Could not (resolve|connect)|Connection (refused|reset)"
    r"|timed out|No space left|free space|Network is unreachable|(code:|status) (137|143)",
    re.IGNORECASE,
)
# But the packages of a release past its end of life are gone for good.
_GONE = re.compile(r"Failed to fetch \S+\s+404|(no longer has|does not have) a Release file")
# How Docker and Podman say that a step's command failed.
_STEP_FAILED = re.compile(r"returned a non-zero code|exit status \d+")
_NVIDIA_IMAGE = re.compile(r"(.+/)?nvidia/cuda:.+-ubuntu([\d.]+)")


class _NoSuchImage(UnbuildableError):
    pass


class BaseImages:
    def __init__(self, api: docker.APIClient) -> None:
        self._api = api
        self._deleted: set[str] = set()  # by NVIDIA, so that not every run asks again

    def default(self, lease: Lease) -> Root:
        """Fails quickly if the engine neither has it nor can pull it."""
        name = lease.config.base_image
        if root := self.find(name):
            return root
        try:
            _ask_registry(name, lease)
            return self._pull(name, lease)
        except NoRunError as error:
            raise LostError(
                f"{error.reason} Or set BISECTRIX_BASE_IMAGE to an image that the engine holds."
            ) from None

    def get(self, base: Base, lease: Lease) -> Root:
        name = base.image or lease.config.base_image
        try:
            return self._get(name, base, lease)
        except _NoSuchImage:
            # NVIDIA deletes its old images. conda-forge then supplies the toolkit, on plain Ubuntu.
            found = _NVIDIA_IMAGE.fullmatch(name)
            if not found or not (base.nvcc or base.cuda_libraries):
                raise
        self._deleted.add(name)
        plain = f"{found[1] + 'library/' if found[1] else ''}ubuntu:{found[2]}"
        return replace(self._get(plain, base, lease), facts={"image": plain})

    def _get(self, name: str, base: Base, lease: Lease) -> Root:
        root = self.find(name) or self._pull(name, lease)
        if not base.template:
            return root
        key = content_key(base.template, root.identity, dict(base.build_args))
        tag = f"bisectrix-base:{key}"
        if built := self.find(tag):
            return built
        with exclusively(lease.cache / "locks" / f"base-{key}", lease.cancel):
            return self.find(tag) or self._build(name, tag, base, lease)

    def find(self, name: str) -> Root | None:
        try:
            image = self._api.inspect_image(name)  # type: ignore[no-untyped-call]
        except NotFound:
            return None
        except APIError as error:
            if _NO_SUCH_IMAGE.search(error_text(error)):
                return None
            raise
        pairs = [entry.partition("=") for entry in (image.get("Config") or {}).get("Env") or ()]
        variables = {name: value for name, _, value in pairs}
        # Not its id, which differs between Docker's two stores: github.com/moby/moby/issues/48401.
        return Root(content_key(image["RootFS"].get("Layers"), variables), image["Id"], variables)

    def _pull(self, name: str, lease: Lease) -> Root:
        repository, tag = parse_repository_tag(name)
        if name in self._deleted:
            raise _NoSuchImage(f"NVIDIA no longer has the image {name}. Choose a newer `cuda`.")
        layers: dict[str, tuple[int, int]] = {}
        failure = ""
        lease.downloading(name)
        try:
            for event in _events(
                lambda api: api.pull(repository, tag or "latest", stream=True, decode=True),
                lease.cancel,
            ):
                failure = _error_in(event) or failure
                detail = event.get("progressDetail") or {}
                if event.get("status") == "Downloading" and detail.get("total"):
                    layers[event["id"]] = (detail.get("current", 0), detail["total"])
                    done, total = map(sum, zip(*layers.values(), strict=True))
                    lease.downloading(name, total, done)
        except APIError as error:
            failure = error_text(error)
        if not failure and (root := self.find(name)):
            return root
        if _NO_SUCH_IMAGE.search(failure):
            cure = "Check its name, or log in to its registry."
            if _NVIDIA_IMAGE.fullmatch(name):
                cure = "NVIDIA deletes its old images, so choose a newer `cuda`."
            raise _NoSuchImage(f"There is no image {name}: {failure}. {cure}")
        raise LostError(
            f"The image {name} could not be pulled: {failure or 'the pull broke off'}. "
            "Check the engine's network, or set BISECTRIX_REGISTRY_MIRROR."
        )

    def _build(self, name: str, tag: str, base: Base, lease: Lease) -> Root:
        lease.report(Progress(Stage.BUILDING, f"a base on {name}"))
        proxies = {key: os.environ[key] for key in _PROXIES if key in os.environ}
        network = lease.config.docker_build_network
        if not network and not any(net["Name"] == "bridge" for net in self._api.networks()):
            network = "host"

        def build(api: docker.APIClient) -> Iterable[Event]:
            return api.build(
                fileobj=io.BytesIO((base.template or "").encode()),
                tag=tag,
                buildargs={**proxies, **base.build_args, "BASE": name},
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
                timeout=_SECONDS_OF_SILENCE,
            )

        log, failure, is_permanent = "", "", False
        try:
            for event in _events(build, lease.cancel):
                text = event.get("stream", "")
                # Docker echoes each step's command, which must not be searched for error messages.
                log += "" if text.startswith(("Step ", "STEP ")) else text
                failure = _error_in(event) or failure
                is_permanent = bool(_STEP_FAILED.search(failure))
        except APIError as error:
            failure, is_permanent = error_text(error), error.status_code == 400
        if not failure and (root := self.find(tag)):
            return root
        message = tail_of(re.sub(r"\x1b\[\d*m", "", log), 400) or failure
        may_pass = _TEMPORARY_ERROR.search(log + failure[-20:]) and not _GONE.search(log)
        if is_permanent and not may_pass:
            raise UnbuildableError(
                f"No such base can be built on {name}: {message}. Choose another `os` or `gcc`."
            )
        raise LostError(
            f"Building a base on {name} failed: {message}. Check the engine's disk and network "
            "(BISECTRIX_DOCKER_BUILD_NETWORK)."
        )


def _ask_registry(name: str, lease: Lease) -> None:
    """Fails fast if the registry is unreachable, unless the operator chose Docker."""
    if lease.config.sandbox:
        return
    failure_file = lease.cache / MEMORY / content_key(name)
    with contextlib.suppress(OSError):
        if time.time() - failure_file.stat().st_mtime < _SECONDS_TO_REMEMBER_FAILURE:
            raise LostError(failure_file.read_text())
    try:
        with connect(_SECONDS_FOR_A_REGISTRY) as api:
            api.inspect_distribution(name)  # type: ignore[no-untyped-call]
    except ERRORS as error:
        message = error_text(error) if isinstance(error, APIError) else "no registry answered"
        reason = f"The image {name} cannot be pulled: {message}. Try `docker pull {name}`."
        with contextlib.suppress(OSError):
            failure_file.parent.mkdir(parents=True, exist_ok=True)
            failure_file.write_text(reason)
        raise LostError(reason) from None


def _error_in(event: Event) -> str:
    """`error` is deprecated from API 1.48 on."""
    return str((event.get("errorDetail") or {}).get("message") or event.get("error") or "")


def _events(
    request: Callable[[docker.APIClient], Iterable[Event]], cancel: CancelFlag
) -> Iterator[Event]:
    """The SDK's streams block, so a thread reads them, and a cancel hangs up on the engine."""
    api = connect(_SECONDS_OF_SILENCE)
    events: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()
    responses: list[Any] = []
    api.hooks["response"].append(lambda response, **_: responses.append(response))

    def read() -> None:
        try:
            for event in request(api):
                events.put(event)
            events.put(None)
        except Exception as error:
            events.put(error)

    threading.Thread(target=read, name="bisectrix-docker-stream", daemon=True).start()
    try:
        deadline = time.monotonic() + _SECONDS_OF_SILENCE
        while time.monotonic() < deadline:
            stop_if_cancelled(cancel)
            try:
                event = events.get(timeout=0.05)
            except queue.Empty:
                continue
            if event is None:
                return
            if isinstance(event, Exception):
                raise event
            yield event
            deadline = time.monotonic() + _SECONDS_OF_SILENCE
    finally:
        for response in responses:
            with contextlib.suppress(OSError, AttributeError):
                response.raw.connection.sock.shutdown(socket.SHUT_RDWR)
        api.close()
