"""Describes what a sandbox is to start: its commands, mounts, variables and limits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from bisectrix_runner.contract import Limits

# Places inside a sandbox. They are the same in every cell, so that tracebacks can be compared.
INSIDE = "/bisectrix"
PYTHON = f"{INSIDE}/python"
ENVIRONMENT = f"{INSIDE}/env"
COMPILERS = f"{INSIDE}/gcc"
CUDA = f"{INSIDE}/cuda"
DRIVER = f"{INSIDE}/driver"
HUB = f"{INSIDE}/hub"
ATTACHED = f"{INSIDE}/attached"  # the script's large files, linked to from WORK
RUN = f"{INSIDE}/run"  # read-only: Layer.files and Layer.links
WORK = "/work"  # writable, and the current folder: Launch.files
TMP = "/tmp"
_DELAY_FACTOR, _DELAY_SECONDS = 3, 60
_DEFAULTS = {
    "HOME": f"{TMP}/home",
    "TMPDIR": TMP,
    "USER": "nobody",
    "LOGNAME": "nobody",
    "LANG": "C.UTF-8",
    "PYTHONUNBUFFERED": "1",
    "PYTHONFAULTHANDLER": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # These allocations need NUMA calls that containers forbid. Later NCCLs notice and fall back
    # (ncclCuMemHostEnable in cudawrap.cc), but 2.26.2, which torch 2.7 brings, does not.
    "NCCL_CUMEM_HOST_ENABLE": "0",
    # Open MPI 4 will not start without ssh, even on one machine, and Lightning starts it wherever
    # mpi4py is installed. A sandbox has no other machine to reach.
    "OMPI_MCA_plm_rsh_agent": "/bin/false",
}


@dataclass(frozen=True)
class BindMount:
    """A file or folder of this machine, seen read-only inside."""

    source: Path
    target: str


@dataclass(frozen=True)
class Layer:
    """The mounts and variables that add an environment, a compiler or a driver to a base."""

    mounts: tuple[BindMount, ...] = ()
    image_only_mounts: tuple[BindMount, ...] = ()  # the host's libraries, which an image may lack
    # Folders to put in front of PATH, LD_LIBRARY_PATH and the like.
    search: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Folders of libraries that wheels bring, and that a toolkit's copies must not replace.
    own_libraries: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)  # by path under RUN
    links: Mapping[str, str] = field(default_factory=dict)  # likewise, to a path inside
    work_links: Mapping[str, str] = field(default_factory=dict)  # the same, by path under WORK
    work_copies: frozenset[str] = frozenset()  # those of them to copy instead
    facts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class GpuAccess:
    uuids: tuple[str, ...] = ()
    devices: tuple[Path, ...] = ()
    driver: Layer = Layer()


@dataclass(frozen=True)
class Python:
    """The interpreter that an environment is built on. Started with -I -S it loads no package."""

    version: str  # X.Y.Z
    on_host: Path
    inside: str
    layer: Layer
    site_packages: tuple[str, ...] = ()  # of the preinstalled environment

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def packages(self) -> PurePosixPath:
        """Where an environment keeps its packages."""
        return PurePosixPath(f"lib/python{self.minor}/site-packages")

    def bytecode_of(self, source: Path, optimization: str = "") -> Path:
        tag = "cpython-" + self.minor.replace(".", "")
        return source.parent / "__pycache__" / f"{source.stem}.{tag}{optimization}.pyc"

    def command(self, program: str, *arguments: str) -> tuple[str, ...]:
        """The command that runs one of the programs in `guest/`, once it is in RUN."""
        return (self.inside, "-I", "-S", "-B", f"{RUN}/{program}", *arguments)


@dataclass(frozen=True)
class Step:
    command: tuple[str, ...]
    seconds: float

    @property
    def most_delay(self) -> float:
        """How much longer it may take while it is stopped, or waits for cores that others use.

        Enough for a script that gets a quarter of a core, and far less if its time-out is short.
        """
        return _DELAY_FACTOR * self.seconds + _DELAY_SECONDS


@dataclass(frozen=True)
class Launch:
    steps: tuple[Step, ...]  # one after another, until one fails
    python: Python  # runs the supervisor
    layers: tuple[Layer, ...]  # the first is searched first
    limits: Limits
    files: Mapping[str, bytes] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)  # untrusted: only the steps get them
    collect: str | None = None
    gpus: GpuAccess = GpuAccess()
    # Receives all of stdout, for a step of our own that reports through it.
    on_stdout: Callable[[bytes], object] | None = None
    script: str = ""  # by which the observed statements are named
    search_for: str | None = None  # as in Task
    is_timed: bool = False  # its time is compared with others', so a delay spoils it
    may_repeat: bool = False  # and a core is idle, on which the next sandbox can be started

    @property
    def most_seconds(self) -> float:
        return sum(step.seconds + step.most_delay for step in self.steps)


def guest_launch(
    python: Python, layers: Sequence[Layer], limits: Limits, program: str, *arguments: str
) -> Launch:
    """Runs one of the programs in `guest/`."""
    step = Step(python.command(program, *arguments), limits.seconds)
    return Launch(
        (step,), python, (*layers, Layer(files={program: guest_program(program)})), limits
    )


def variables_of(layers: Sequence[Layer], of_base: Mapping[str, str]) -> dict[str, str]:
    """Those of a run or of an exported cell, before the script's own."""
    # An image's settings for its own Python would break ours.
    variables = {k: v for k, v in of_base.items() if not k.startswith(("PYTHONHOME", "PYTHONPATH"))}
    variables |= _DEFAULTS
    for layer in reversed(layers):
        variables |= layer.variables
        for name, folders in layer.search.items():
            variables[name] = ":".join(filter(None, [*folders, variables.get(name)]))
    # LD_LIBRARY_PATH wins over a wheel's RUNPATH, so torch would get a toolkit's cuBLAS or
    # nvJitLink: https://github.com/pytorch/pytorch/issues/111469. With no toolkit on the path,
    # a wheel that cannot find its own libraries has a bug, which must still show.
    path = variables.get("LD_LIBRARY_PATH", "")
    if "cuda" in path or any("cuda_libraries" in layer.facts for layer in layers):
        own = (folder for layer in layers for folder in layer.own_libraries)
        variables["LD_LIBRARY_PATH"] = ":".join([*own, path])
    return variables


def guest_program(name: str) -> bytes:
    return (Path(__file__).parent / "guest" / name).read_bytes()
