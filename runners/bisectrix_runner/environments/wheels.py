"""Has uv unpack one wheel into an entry of its own, which environments then link to.

With one entry for each wheel, wheels can be evicted singly and two builds share one download.
"""

import functools
import json
import os
import platform
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisectrix_runner.contract import Wheel, content_key
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import read_url, save
from bisectrix_runner.environments.entries import CacheEntry, CacheKind, Notes
from bisectrix_runner.environments.run_tool import run_tool
from bisectrix_runner.launch import Python
from bisectrix_runner.obstacles import LostError, NoRunError, UnbuildableError, tail_of
from bisectrix_runner.scratch import make_folders, scratch

PACKAGES = "site-packages"  # in a wheel's entry, which serves any Python that the wheel does

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_AMOUNT = r"([\d.]+) (B|KiB|MiB|GiB)"
_PROGRESS_BAR = re.compile(f"{_AMOUNT}/{_AMOUNT}")
_UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_USER_SETTINGS = re.compile(r"(UV_(?!HTTP_)|PIP_|PYTHON|CONDA|VIRTUAL_ENV|RUST_LOG)")


def entry_name(wheel: Wheel) -> str:
    if not re.fullmatch(r"[\w.+!-]{1,230}\.whl", wheel.filename):
        raise UnbuildableError(f"{wheel.filename!r} is not the name of a wheel.")
    return f"{content_key(wheel.sha256 or wheel.url)[:16]}-{wheel.filename}"


def filename_of(entry_name: str) -> str:
    return entry_name.partition("-")[2]


def unpacked(wheel: Wheel, python: Python, lease: Lease) -> CacheEntry:
    def build(root: Path) -> Notes:
        lease.downloading(wheel.filename, wheel.size, 0)
        with scratch(lease.cache) as folder:
            # uv unpacks as it downloads, so it cannot say whether the wheel or the download is at
            # fault. If it fails, we fetch and check the file ourselves, and let it try that.
            # So we do at once for a wheel with no hash, which a lock file must have (PEP 751).
            work, file = folder / "uv", folder / wheel.filename
            if not wheel.sha256 or _install(wheel, python, work, lease):
                shutil.rmtree(work, ignore_errors=True)
                copy = replace(wheel, url=file.as_uri(), sha256=_download(wheel, file, lease))
                if error := _install(copy, python, work, lease):
                    raise error
            _move_to_entry(work / "venv", python, root)
        if wheel.size:
            lease.downloading(wheel.filename, wheel.size, wheel.size)
        return {}

    return lease.get(CacheKind.WHEEL, entry_name(wheel), build)


def _install(wheel: Wheel, python: Python, folder: Path, lease: Lease) -> NoRunError | None:
    """Returns uv's error, if any. The venv is empty, so uv's Python finds no package to run."""
    from uv import find_uv_bin

    def on_output(text: str) -> None:
        for done, done_unit, total, total_unit in _PROGRESS_BAR.findall(text)[-1:]:
            size = wheel.size or int(float(total) * _UNITS[total_unit])
            lease.downloading(name, size, min(size, int(float(done) * _UNITS[done_unit])))

    name, venv = wheel.filename, folder / "venv"
    make_folders(venv / "bin")
    make_folders(venv / python.packages)
    (venv / "bin/python").symlink_to(python.on_host)
    (venv / "pyvenv.cfg").write_text(
        f"home = {python.on_host.parent}\n"
        "include-system-site-packages = false\nrelocatable = true\n"
    )
    (folder / "pylock.toml").write_text(_pylock(wheel))
    command = [find_uv_bin(), "pip", "install", "--requirements", "pylock.toml"]
    command += ["--python", str(venv / "bin/python"), "--cache-dir", "cache", "--no-config"]
    command += ["--no-build", "--no-python-downloads", "--link-mode", "hardlink"]
    command += _platform_option(wheel)
    variables = {k: v for k, v in os.environ.items() if not _USER_SETTINGS.match(k)}
    variables = {"UV_HTTP_RETRIES": "1", **variables, "UV_SYSTEM_CERTS": "1"}
    status, output = run_tool(command, folder, variables, lease, on_output)
    if status == 0:
        return None
    error = re.split("error: |\N{MULTIPLICATION SIGN} ", _COLOURS.sub("", output), maxsplit=1)
    message = tail_of(error[-1].replace(str(folder.parent), ""), 400)
    if status not in (1, 2) or not message:
        message = f"uv was stopped (os error {status})"
    if "os error" in message:
        return LostError(f"{name} could not be unpacked: {message}. Check the disk.")
    return UnbuildableError(f"{name} cannot be installed: {message}. Leave this release out.")


def _download(wheel: Wheel, file: Path, lease: Lease) -> str:
    """Returns its hash."""
    report = functools.partial(lease.downloading, wheel.filename, wheel.size)
    digests: list[str] = []
    # The PyTorch index, whose builds have a +label, answers 403 for a file that it lacks.
    gone = (403, 404, 410) if "+" in wheel.version else (404, 410)
    for _ in range(2):
        chunks = read_url(wheel.url, wheel.filename, gone=gone)
        digests.append(save(chunks, file, lease, report))
        if not wheel.sha256 or digests[-1] == wheel.sha256.lower():
            return digests[-1]
    with file.open("rb") as copy:
        is_a_page = copy.read(64).lstrip().startswith(b"<")  # such as a proxy's login page
    # The same wrong file twice is what the index holds, so trying again will not help.
    failure = LostError if is_a_page or digests[0] != digests[1] else UnbuildableError
    raise failure(
        f"{wheel.filename} has the hash {digests[-1][:12]}, and its index promised "
        f"{(wheel.sha256 or '')[:12]}. It was not installed. Check the index and any proxy.",
    )


def _move_to_entry(venv: Path, python: Python, root: Path) -> None:
    (venv / python.packages).rename(root / PACKAGES)
    for ours in ("bin/python", "pyvenv.cfg", ".lock", "lib64"):
        if not (venv / ours).is_dir():
            (venv / ours).unlink(missing_ok=True)
    version_folder = (venv / python.packages).parent
    if not any(version_folder.iterdir()):
        version_folder.rmdir()
    for rest in venv.iterdir():
        if rest.name != PACKAGES:
            rest.rename(root / rest.name)


def _pylock(wheel: Wheel) -> str:
    """A lock file makes uv install without resolving. JSON's strings are TOML's too."""
    text = functools.partial(json.dumps, ensure_ascii=False)
    parts, hashes = urlsplit(wheel.url), f"sha256 = {text((wheel.sha256 or '').lower())}"
    is_file = parts.scheme == "file"
    place = f"path = {text(unquote(parts.path))}" if is_file else f"url = {text(wheel.url)}"
    return (
        'lock-version = "1.0"\ncreated-by = "bisectrix"\n[[packages]]\n'
        f"name = {text(wheel.name)}\nversion = {text(wheel.version)}\n"
        f"wheels = [{{ name = {text(wheel.filename)}, {place}, hashes = {{ {hashes} }} }}]\n"
    )


def _platform_option(wheel: Wheel) -> list[str]:
    """A wheel is for the base's glibc, which may be newer than the host's."""
    needed = min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.filename)), default=0)
    host = int((os.confstr("CS_GNU_LIBC_VERSION") or "0.0").split(".")[1])
    if needed <= host:
        return []
    return ["--python-platform", f"{platform.machine()}-manylinux_2_{max(needed, 40)}"]
