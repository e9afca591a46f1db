"""A wheel that no index has: what it is, and what it needs."""

import hashlib
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from bisectrix.catalog.index.archives import ZIP_DAMAGE, read_member
from bisectrix.catalog.index.files import File, Target, parse_filename
from bisectrix.catalog.index.metadata import (
    Metadata,
    Requirement,
    omitted_requirements,
    parse_requirements,
)
from bisectrix.catalog.matrix.pythons import nearest
from bisectrix.knowledge import pythons
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Wheel, content_key

_MAX_METADATA_BYTES = 4 << 20
_MAX_UNPACKED_BYTES = 16 << 30
_CURE = "Give a .whl file, as `python -m build --wheel` makes one."


@dataclass(frozen=True)
class OwnWheel:
    file: File
    requires: list[Requirement]
    modules: frozenset[str]  # its top-level names
    path: Path

    @classmethod
    def read(cls, path: Path) -> "OwnWheel":
        """Its name comes from its contents, since an upload has none."""
        try:
            with zipfile.ZipFile(path) as archive:
                names, size = archive.namelist(), sum(x.file_size for x in archive.infolist())
                [info] = {n[:-6] for n in names if re.fullmatch(r"[^/]+\.dist-info/WHEEL", n)}
                about = read_member(archive, f"{info}/WHEEL", _MAX_METADATA_BYTES)
                metadata = read_member(archive, f"{info}/METADATA", _MAX_METADATA_BYTES)
        except (*ZIP_DAMAGE, ValueError):
            raise BadInput(f"That is not a wheel, or it is damaged. {_CURE}", "wheel") from None
        except OSError as error:
            raise BadInput(f"Cannot read {path.name}: {error.strerror}. {_CURE}", "wheel") from None
        tags = zip(*re.findall(r"(?m)^Tag: *([\w.]+)-([\w.]+)-([\w.]+)\s*$", about), strict=True)
        name, _, version = info.removesuffix(".dist-info").rpartition("-")
        parts = [name.replace("-", "_"), version, *(".".join(dict.fromkeys(one)) for one in tags)]
        file = parse_filename("-".join(parts) + ".whl")
        if not file or len(file.filename) > 200:
            raise BadInput(f"That wheel has no valid name, version and tag. {_CURE}", "wheel")
        if size > _MAX_UNPACKED_BYTES:
            raise BadInput("That wheel unpacks to over 16 GB. Strip its libraries.", "wheel")
        parsed = Metadata.parse(metadata)
        requires = parse_requirements(parsed.requires) + omitted_requirements("assumes", file)
        modules = frozenset(re.split(r"[/.]", name)[0] for name in names)
        return cls(file._replace(requires_python=parsed.requires_python), requires, modules, path)

    def python_for(self, wanted: str) -> str:
        """That Python if the wheel can be installed on it, and else the nearest on which it can."""
        fitting = [one for one in (wanted, *pythons.known()) if Target(one).fit(self.file)]
        if not fitting:
            message = f"{self.file.filename} is for no Python on Linux. Build it on Linux."
            raise BadInput(message, "wheel")
        return nearest(fitting, wanted)

    def for_lock(self, job_id: str) -> Wheel:
        """Its key is the job's, so no other job finds its environment or its runs."""
        with self.path.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        file, size, key = self.file, self.path.stat().st_size, content_key(job_id, sha256)
        return Wheel(file.name, file.version, file.filename, self.path.as_uri(), sha256, size, key)
