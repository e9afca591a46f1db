"""Exports one cell as a Docker build context that needs nothing of Bisectrix."""

import base64
import json
import re
import shlex
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisectrix import bundled
from bisectrix.model.cell import OverlayKind
from bisectrix.model.errors import Conflict
from bisectrix.model.job import CellDetail, Job
from bisectrix.model.request import JobRequest
from bisectrix.redaction.addresses import Addresses
from bisectrix.report import words
from bisectrix.report.export_hub import HUB_STAGE, hub_export
from bisectrix.report.standalone import plain_script
from bisectrix.settings import Settings
from bisectrix_runner.config import DEFAULT_BASE_IMAGE
from bisectrix_runner.contract import SCRIPT_NAMES, Base, Language, Lock
from bisectrix_runner.environments import recipes
from bisectrix_runner.launch import ENVIRONMENT, RUN, Layer, variables_of
from bisectrix_runner.obstacles import without_credentials

_OWN_AUTHORITIES = Path("/usr/local/share/ca-certificates")


def export(
    job: Job,
    detail: CellDetail,
    settings: Settings,
    attached: Mapping[str, Path | bytes] = {},
    authorities: bytes = b"",
) -> dict[str, Path | bytes]:
    """Contents by path. `authorities` are certificates that the build should trust too."""
    lock, base, cell = detail.lock, detail.base, detail.cell
    if not lock or not base:
        raise Conflict(f"Cell {cell.number} has no environment to export. {cell.detail}")
    if cell.patch.overlay.kind not in (OverlayKind.NONE, OverlayKind.PUBLISHED):
        raise Conflict(
            f"Cell {cell.number} ran code that is not published as such, so it is not exported. "
            "Export the cell of a release."
        )
    if lock.preinstalled:
        raise Conflict(
            f"Cell {cell.number} is layered on a preinstalled environment, which no Dockerfile can "
            "rebuild. Run the job on a machine that reaches an index, and export that."
        )
    request = job.as_run
    facts = detail.runs[0].facts if detail.runs else {}
    image = facts.get("image", base.image)  # NVIDIA's may have been deleted
    tools = _conda_tools(lock, base, facts)
    channel, endpoint = Addresses(settings).without_credentials(
        (settings.conda_channel, settings.hub_endpoint or "")
    )
    links = {f"{RUN}/{name}": path for one in tools for name, path in one.layer.links.items()}
    folders = {one.inside: one.specs for one in tools}
    conda = {"channel": channel, "folders": folders, "links": links}
    requirements, wheels = _requirements(lock)
    about = " ".join(words.plain(words.cell_label(cell, job.package)).split())
    hub_texts, hub_commands = hub_export(job, lock, endpoint) if job.hub else ({}, "")
    texts = {
        "Dockerfile": f"# One cell ({about}); its verdict was {cell.verdict}.\n"
        f"#   docker build -t repro . && {run_command(job, detail)}\n\n"
        + _dockerfile(base, image, settings, has_hub=bool(job.hub)),
        "requirements.txt": requirements,
        "run.sh": hub_commands + _run_script(request, detail.variables, tools),
        **hub_texts,
        "setup/conda.json": json.dumps(conda, indent=2) + "\n",
        "setup/conda.py": (bundled.DOCKERFILES / "export_conda.py").read_text(),
        "setup/tools.txt": "".join(f"{name}=={version(name)}\n" for name in ("py-rattler", "uv")),
        f"work/{SCRIPT_NAMES[request.language or Language.PYTHON]}": plain_script(request, detail),
        **{f"work/{path}": text for path, text in request.files.items()},
    }
    return {
        **{path: text.encode() for path, text in texts.items()},
        **{f"work/{path}": base64.b64decode(x) for path, x in request.binary_files.items()},
        **{f"work/{path}": content for path, content in attached.items()},
        **wheels,
        "setup/authorities.pem": authorities,
    }


def run_command(job: Job, detail: CellDetail) -> str:
    gpus = job.as_run.gpus or any("gpu" in run.facts for run in detail.runs)
    return f"docker run --rm --network none --shm-size 1g{' --gpus all' * bool(gpus)} repro"


def own_authorities() -> bytes:
    """The certificate authorities added to this machine, as on a network that inspects TLS."""
    return b"\n".join(path.read_bytes() for path in sorted(_OWN_AUTHORITIES.rglob("*.crt")))


def _dockerfile(base: Base, image: str | None, settings: Settings, *, has_hub: bool) -> str:
    arguments = {"BASE": image or settings.base_image, **base.build_args}
    template = base.template or "ARG BASE\nFROM ${BASE}\n"
    mirror = f"{settings.registry_mirror}/library/" if settings.registry_mirror else ""

    def with_default(line: re.Match[str]) -> str:
        return f"{line[0]}={json.dumps(arguments[line[1]])}" if line[1] in arguments else line[0]

    template = re.sub(r"(?m)^ARG (\w+)$", with_default, template)
    template = re.sub(r"(?m)^FROM \S+$", r"\g<0> AS base", template)
    rest = (bundled.DOCKERFILES / "export.Dockerfile").read_text()
    rest = rest.replace("\nFROM base\n", HUB_STAGE) if has_hub else rest
    return f"ARG TOOLS={mirror}{DEFAULT_BASE_IMAGE}\n{template}\n{rest}"


def _conda_tools(lock: Lock, base: Base, facts: Mapping[str, str]) -> list[recipes.Recipe]:
    """What the runs used and the base image does not have."""

    def lacking(tool: str, parts: int, wanted: str | None) -> str | None:
        """The tool's version, cut to so many parts, if conda has to supply it."""
        used = facts.get(tool)
        if not used:
            return None if facts or base.template else wanted
        in_image = facts.get("sandbox") == "docker" and "conda-forge" not in used
        return None if in_image else ".".join(used.split()[0].split(".")[:parts])

    tools = [recipes.python(facts.get("python", lock.python))]
    if gcc := lacking("gcc", 1, base.gcc or (recipes.DEFAULT_GCC if base.compiles else None)):
        tools.append(recipes.gcc(gcc))
    if nvcc := lacking("nvcc", 2, base.nvcc):
        tools.append(recipes.nvcc(nvcc))
    if (libraries := lacking("cuda_libraries", 2, base.cuda_libraries)) and libraries != "any":
        tools.append(recipes.cuda_libraries(libraries, base.cudnn))
    return tools


def _requirements(lock: Lock) -> tuple[str, dict[str, bytes]]:
    """The lock as text, and the wheels that only this machine has."""
    lines, copied = [], {}
    for wheel in sorted(lock.wheels, key=lambda wheel: wheel.name):
        line = f"{wheel.name} @ {without_credentials(wheel.url)}"
        if wheel.url.startswith("file:"):
            line = f"./wheels/{wheel.filename}"
            try:
                content = Path(unquote(urlsplit(wheel.url).path)).read_bytes()
            except OSError:
                raise Conflict(f"{wheel.filename} is gone. Run the job again first.") from None
            copied[f"setup/wheels/{wheel.filename}"] = content
        lines.append(line + (f" --hash=sha256:{wheel.sha256}" if wheel.sha256 else ""))
    return "".join(f"{line}\n" for line in lines), copied


def _run_script(
    request: JobRequest, variables: Mapping[str, str], tools: list[recipes.Recipe]
) -> str:
    """A shell script, since its quoting is exact and a Dockerfile's is not."""
    layers = [Layer(search={"PATH": (f"{ENVIRONMENT}/bin",)}), *(one.layer for one in tools)]
    lines = []
    for name, value in variables_of(layers, {}).items():
        of_image = f"${{{name}:+:${name}}}" * any(name in layer.search for layer in layers)
        lines.append(f"export {name}={shlex.quote(value)}{of_image}")
    lines.append('mkdir -p "$HOME"')
    # As in a run, the wheels' own CUDA libraries go before a toolkit's.
    own = f"$(printf %s: {ENVIRONMENT}/lib/python*/site-packages/nvidia/*/lib)"
    lines.append(f"case $LD_LIBRARY_PATH in *cuda*) LD_LIBRARY_PATH={own}$LD_LIBRARY_PATH ;; esac")
    settings = [f"{name}={value}" for name, value in variables.items()]
    language = request.language or Language.PYTHON
    if language is Language.CUDA:
        arguments = recipes.nvcc_arguments(request.script, request.files)
        lines.append(f"nvcc {shlex.join(arguments)} || exit")
        start = [recipes.BINARY]
    else:
        program = "/bin/bash" if language is Language.SHELL else f"{ENVIRONMENT}/bin/python"
        start = [program, SCRIPT_NAMES[language]]
    # Not exec: as process 1, the script would ignore the signals that it sends itself.
    lines += [shlex.join(["env", *settings, *start]), "exit"]
    return "".join(f"{line}\n" for line in lines)
