"""What every sandbox has."""

import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Base, Run
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.launch import Launch
from bisectrix_runner.obstacles import CancelFlag, UnrunnableError


@dataclass(frozen=True)
class Root:
    """A base that is ready to be used."""

    identity: str  # the same on every machine that has this base
    image: str = ""  # what this machine's engine calls it
    variables: Mapping[str, str] = field(default_factory=dict)  # those that its image sets
    facts: Mapping[str, str] = field(default_factory=dict)


class Sandbox(ABC):
    """Its methods raise NoRunError. So does making one that does not work on this machine.

    Unless it has images, its only base is the host's own system.
    """

    def __init__(self, config: RunnerConfig) -> None:
        self._config = config
        try:
            release = platform.freedesktop_os_release()
        except OSError:
            release = {}
        system = f"{release.get('ID', 'linux')}-{release.get('VERSION_ID', 'rolling')}"
        self.default = Root(f"{system} {os.confstr('CS_GNU_LIBC_VERSION')} {platform.machine()}")

    def root(self, base: Base, lease: Lease) -> Root:
        if base.image:
            raise UnrunnableError(
                f"This cell needs the image {base.image}, and only Docker runs images. "
                "Start a Docker engine and use `--sandbox docker`, or leave out `os`."
            )
        return self.default

    @abstractmethod
    def run(self, launch: Launch, root: Root, cancel: CancelFlag) -> Run: ...

    def get_ready(self, launch: Launch, root: Root) -> None:  # noqa: B027
        """Such a launch will come soon. This does not wait for its sandbox."""

    def close(self) -> None:  # noqa: B027
        """Returns once nothing of it is left."""
