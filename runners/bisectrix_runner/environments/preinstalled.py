"""Inspects the host's preinstalled environment, without running any of its packages."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from bisectrix_runner.contract import Preinstalled, content_key
from bisectrix_runner.launch import BindMount, Layer, Python
from bisectrix_runner.obstacles import UnrunnableError

# Under -S no .pth file is read, so this loads the standard library and nothing else.
_PRINT_LAYOUT = """
import json, os, site, sys, sysconfig
value = lambda name: sysconfig.get_config_var(name) or ""
print(json.dumps({
    "version": "%d.%d.%d" % sys.version_info[:3],
    "executable": sys.executable,
    "prefix": sys.base_prefix,
    "sites": site.getsitepackages([sys.base_prefix]),
    "modules": os.path.join(os.path.dirname(os.__file__), "lib-dynload"),
    "parts": [
        os.path.dirname(os.__file__),
        value("INCLUDEPY"),
        "/usr/include/%s/python%d.%d" % (value("MULTIARCH"), *sys.version_info[:2]),
        os.path.join(value("LIBDIR"), value("INSTSONAME")) if value("Py_ENABLE_SHARED") else "",
    ],
}))
"""
_LINKED_MODULES = ("_ctypes", "_ssl", "_sqlite3", "_bz2", "_lzma", "_uuid", "zlib", "pyexpat")
_GLIBC = re.compile(r"lib(c|m|dl|rt|util|pthread)\.so")
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


def inspect(interpreter: Path) -> tuple[Preinstalled, Python]:
    layout = _read_layout(interpreter)
    started_as, prefix = Path(layout["executable"]), Path(layout["prefix"])
    program, venv = started_as.resolve(), started_as.parent.parent
    minor = layout["version"].rpartition(".")[0]
    if program.is_relative_to(venv) and (prefix / f"bin/python{minor}").exists():
        program = (prefix / f"bin/python{minor}").resolve()  # a venv may hold a copy
    sites = [Path(site) for site in layout["sites"]]
    # The system's prefix cannot be mounted over a base, so its Python goes in piece by piece.
    parts = [program, *map(Path, filter(None, layout["parts"]))]
    needed = parts if prefix in _SYSTEM_PREFIXES else [prefix, program]
    programs = [prefix / "bin"] if prefix not in _SYSTEM_PREFIXES else []
    if (venv / "pyvenv.cfg").is_file():
        settings = (venv / "pyvenv.cfg").read_text(errors="replace")
        inherits = re.search(r"include-system-site-packages\s*=\s*true", settings, re.IGNORECASE)
        sites = [venv / f"lib/python{minor}/site-packages", *(sites if inherits else [])]
        needed.append(venv)
        programs = [venv / "bin"]
    sites = [site for site in sites if site.is_dir()]
    packages = _packages(sites)
    layer = Layer(
        mounts=tuple(BindMount(path, str(path)) for path in _outermost([*needed, *sites])),
        image_only_mounts=_system_libraries(program, Path(layout["modules"]), prefix),
        search={"PATH": tuple(map(str, programs))},
    )
    python = Python(layout["version"], program, str(program), layer, tuple(map(str, sites)))
    identity = content_key(str(started_as), python.version, packages)
    return Preinstalled(identity, minor, packages), python


def _read_layout(interpreter: Path) -> Any:
    try:
        return json.loads(
            subprocess.run(
                [interpreter, "-I", "-S", "-B", "-c", _PRINT_LAYOUT],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=60,
            ).stdout
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        raise UnrunnableError(
            f"{interpreter} is not a Python that starts. Set BISECTRIX_PREINSTALLED to an "
            "environment's interpreter, as in /opt/venv/bin/python."
        ) from None


def _packages(sites: list[Path]) -> dict[str, str]:
    from importlib.metadata import distributions

    from packaging.utils import canonicalize_name

    packages: dict[str, str] = {}
    for distribution in distributions(path=list(map(str, sites))):
        head = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        name = re.search(r"^Name: *(\S+)", head, re.MULTILINE)
        version = re.search(r"^Version: *(\S+)", head, re.MULTILINE)
        if name and version:
            packages.setdefault(canonicalize_name(name[1]), version[1])
    return packages


def _system_libraries(program: Path, modules: Path, prefix: Path) -> tuple[BindMount, ...]:
    """The libraries that Python links to. They go in /usr/lib, so a base's own come first."""
    files = [file for name in _LINKED_MODULES for file in modules.glob(f"{name}.*.so")]
    try:
        listing = subprocess.run(["ldd", program, *files], capture_output=True, text=True).stdout
    except OSError:
        return ()
    return tuple(
        BindMount(Path(path), f"/usr/lib/{name}")
        for name, path in dict(re.findall(r"(lib[^\s/]+) => (/\S+)", listing)).items()
        if not _GLIBC.match(name)
        and (prefix in _SYSTEM_PREFIXES or prefix not in Path(path).parents)
    )


def _outermost(paths: list[Path]) -> list[Path]:
    present = sorted({path for path in paths if path.exists()})
    return [path for path in present if not any(parent in present for parent in path.parents)]
