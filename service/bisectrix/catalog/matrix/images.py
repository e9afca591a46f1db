"""Reads the tables of os and CUDA images: the operator's own, then dockerfiles/bases.toml."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from bisectrix import bundled
from bisectrix.knowledge.versions import major_minor, numbers
from bisectrix.model.errors import BadInput
from bisectrix.settings import Settings

_Gcc = Annotated[str, BeforeValidator(str), Field(pattern=r"^\d\d?$")]
_Image = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.:/@{}-]*$")]


class OsImage(BaseModel, extra="forbid"):
    name: str = ""
    image: _Image
    aliases: list[str] = []
    glibc: Annotated[str, Field(pattern=r"^2\.\d+$")]
    gcc: _Gcc | None = None
    apt_gcc: list[_Gcc] = []

    @property
    def spellings(self) -> set[str]:
        return {_simplified(name) for name in (self.name, self.image, *self.aliases)}


class _CudaImages(BaseModel, extra="forbid"):
    os: str
    image: _Image
    versions: list[Annotated[str, Field(pattern=r"^\d+\.\d+(\.\d+)?$")]]


class _BasesFile(BaseModel, extra="forbid"):
    os: dict[Annotated[str, AfterValidator(str.lower)], OsImage] = {}
    cuda: list[_CudaImages] = []


class ImageTable:
    def __init__(self, settings: Settings) -> None:
        self.default, mirror = settings.base_image, settings.registry_mirror
        built_in = _read(bundled.DOCKERFILES / "bases.toml")
        own = _read(settings.bases) if settings.bases else _BasesFile()
        self._mirror = mirror and re.sub(r"^https?://", "", mirror.strip()).rstrip("/")
        self._own_images = {row.image for row in own.os.values()} | {r.image for r in own.cuda}
        self._all = [*own.os.values(), *(s for n, s in built_in.os.items() if n not in own.os)]
        for name, system in (*built_in.os.items(), *own.os.items()):
            system.name = name
        # An os that the operator redefines still answers to the built-in one's names.
        for name in own.os.keys() & built_in.os.keys():
            own.os[name].aliases += built_in.os[name].spellings
        self._cuda = [(self.named(row.os), row) for row in (*own.cuda, *built_in.cuda)]

    def oldest_first(self) -> list[OsImage]:
        return sorted(self._all, key=lambda system: numbers(system.glibc))

    def find(self, name: str) -> OsImage | None:
        """By a name, an image, or a description such as "Ubuntu 22.04.4 LTS"."""
        spellings = [_simplified(name), _simplified(name.rpartition("/")[2]).removesuffix("slim")]
        if match := re.match(r"(?i)(ubuntu)\D*(\d\d\.\d\d)|(debian)\D*(\d+)", name):
            spellings.append(_simplified("".join(match.groups(""))))
        return next((s for each in spellings for s in self._all if each in s.spellings), None)

    def named(self, name: str) -> OsImage:
        """Like `find`, but raises BadInput."""
        if system := self.find(name):
            return system
        names = [system.name for system in self.oldest_first()]
        close = difflib.get_close_matches(name, names, n=1)
        raise BadInput(
            f"There is no base for the os {name!r}. {f'Did you mean {close[0]}? ' if close else ''}"
            f"Choose from {', '.join(names)}, or add your own with BISECTRIX_BASES.",
            "os",
        )

    def image(self, system: OsImage) -> str:
        return self._mirrored(system.image, system.image)

    def with_cuda(
        self, cuda: str | None, flavour: str | None, system: OsImage | None
    ) -> tuple[OsImage, str] | None:
        """The first CUDA image of that version, for this os or for any: its os and its name."""
        for offered, row in self._cuda:
            version = next((each for each in row.versions if major_minor(each) == cuda), None)
            if version and flavour and system in (None, offered):
                image = row.image.replace("{version}", version).replace("{flavour}", flavour)
                return offered, self._mirrored(image, row.image)
        return None

    def _mirrored(self, image: str, pattern: str) -> str:
        """The operator's own images are pulled as written, and not from the mirror."""
        if not self._mirror or pattern in self._own_images:
            return image
        return f"{self._mirror}/{image if '/' in image else f'library/{image}'}"


def _simplified(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _read(path: Path) -> _BasesFile:
    try:
        return _BasesFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (OSError, ValueError) as error:
        problem = str(error)
    raise BadInput(f"Cannot read the bases in {path}: {problem}. See docs/matrix.md.")
