"""The data that the service and a runner exchange: a Task goes out, a Run or NoRun comes back."""

import ast
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum

# Raise it when a runner of the previous version would misread a task; such a runner is refused.
CONTRACT_VERSION = 7


def content_key(*parts: object) -> str:
    """A stable name for JSON-like content. Stored runs are found by these: never change it."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Language(StrEnum):
    PYTHON = "python"
    CUDA = "cuda"
    SHELL = "shell"


# The script's name in the work folder, as tracebacks and compiler messages show it.
SCRIPT_NAMES = {Language.PYTHON: "repro.py", Language.CUDA: "repro.cu", Language.SHELL: "repro.sh"}


class SandboxKind(StrEnum):
    DOCKER = "docker"
    BUBBLEWRAP = "bubblewrap"
    NONE = "none"


@dataclass(frozen=True)
class Wheel:
    name: str  # normalised as in PEP 503
    version: str  # with its +local label, if it has one
    filename: str
    url: str  # http(s), or file: for a path on the service's machine, which a pool must ship
    sha256: str | None  # None only where the index gives none, as for torch's nightlies
    size: int | None = None
    # The hash of the source archive, for a wheel that we built: builds are not bit for bit equal.
    built_from: str | None = None


@dataclass(frozen=True)
class Lock:
    """The exact wheels of a cell, and the interpreter that they are for."""

    python: str  # X.Y, or X.Y.Z for one patch release
    wheels: tuple[Wheel, ...] = ()
    # The identity of the runner's preinstalled environment, when the wheels are layered on it.
    preinstalled: str | None = None

    @property
    def key(self) -> str:
        contents = sorted((w.filename, w.built_from or w.sha256 or "") for w in self.wheels)
        return content_key(self.python, contents, self.preinstalled)

    @property
    def versions(self) -> dict[str, str]:
        return {wheel.name: wheel.version for wheel in self.wheels}


@dataclass(frozen=True)
class Base:
    """The root file system of a cell, and the compilers that it must have."""

    # Docker only. None is the runner's default base; under bubblewrap it is always the host's.
    image: str | None = None
    # Docker only. With a template, the base is built from it with BASE=image and these arguments.
    template: str | None = None
    build_args: Mapping[str, str] = field(default_factory=dict)
    # The run compiles, so it needs gcc, g++, cc and c++ on its PATH.
    compiles: bool = False
    # The major version wanted. Where the root has no such g++, it comes from conda-forge.
    gcc: str | None = None
    # The CUDA X.Y whose nvcc is wanted, or "any". Where the root has none such, likewise.
    nvcc: str | None = None
    # The CUDA X.Y whose libraries (NVRTC, cuBLAS) the root must have, as CuPy needs. Likewise.
    # "any" is that of its nvcc.
    cuda_libraries: str | None = None
    # The major version of cuDNN. It comes from conda-forge, and then so do those libraries.
    cudnn: str | None = None


@dataclass(frozen=True)
class Limits:
    seconds: float = 120.0
    memory: int = 4 << 30
    processes: int = 512
    disk: int = 1 << 30
    output: int = 16 << 20  # a run that prints more is stopped


@dataclass(frozen=True)
class Needs:
    """What a runner must have to take a task."""

    sandbox: SandboxKind
    gpus: int = 0
    gpu_kind: str | None = None  # Gpu.name; set for every task that has GPUs
    min_driver: str | None = None
    whole_gpu: bool = False  # otherwise runs of one group may share one; see gpu_sharing.py
    runner: str | None = None  # one runner by name, for timings that are compared
    alone: bool = False  # no other run beside it on that runner, for the same reason
    # The pool copies these from the task, so that one job's runs can be compared.
    default_base: str | None = None
    preinstalled: str | None = None


class MountPoint(StrEnum):
    PACKAGES = "packages"  # over the environment's site-packages
    HUB = "hub"  # models and data sets, in the folders that `environments/hub.py` names
    WORK = "work"  # beside the script, for files too large to send with each task
    WORK_COPY = "work-copy"  # the same, as copies that the run may change


@dataclass(frozen=True)
class MountedFile:
    path: str  # relative to the mount point
    sha256: str | None  # None hides the file that is already at this path
    url: str = ""  # file: for a path on the service's machine, which a pool must ship


@dataclass(frozen=True)
class Mount:
    """Files that a run sees, read-only, on top of what is already at the mount point."""

    point: MountPoint
    files: tuple[MountedFile, ...]

    @property
    def key(self) -> str:
        return content_key(self.point, sorted((one.path, one.sha256 or "") for one in self.files))


class Observe(StrEnum):
    """What a run records of each step, beside the script's output."""

    NOTHING = ""
    TIMED = "timed"  # only what costs no time
    STEPS = "steps"
    # Also the value of each expression. It goes on after an error, as an interactive session does.
    SESSION = "session"


@dataclass(frozen=True)
class Task:
    script: str
    language: Language
    lock: Lock
    needs: Needs
    base: Base = Base()
    files: Mapping[str, bytes] = field(default_factory=dict)  # by path relative to the script
    variables: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = Limits()
    # Runner.sandboxes[needs.sandbox] when the job began, so a changed default base is a new run.
    default_base: str = ""
    # Modules of the lock that the script imports: for bytecode, and for the choice of canary.
    imports: tuple[str, ...] = ()
    # A glob under the work folder, with no `**`; its files come back in Run.collected.
    collect: str | None = None
    group: str = ""  # the job; its tasks are cancelled together
    mounts: tuple[Mount, ...] = ()
    # The pool is shared evenly among owners, and an owner's share evenly among its groups.
    owner: str = ""
    observe: Observe = Observe.NOTHING
    # A regular expression. The lines that match it are kept from the middle of a long output.
    search_for: str | None = None

    @property
    def key(self) -> str:
        """Identifies stored runs: equal for repeats of a task, different if a run could differ."""
        return content_key(
            self.script,
            self.language,
            {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()},
            self.lock.key,
            # Only what differs from the default, so a field added later leaves old keys alone.
            {name: value for name, value in asdict(self.base).items() if value},
            self.default_base,
            dict(self.variables),
            [float(self.limits.seconds), self.limits.memory, self.limits.processes],
            [self.limits.disk, self.limits.output],
            [self.needs.sandbox, self.needs.gpus, self.needs.gpu_kind],
            [self.needs.runner, self.needs.alone],
            *(mount.key for mount in self.mounts),
            *filter(None, [self.observe]),
        )


# The end of the line that replaces the middle of a long output.
LEFT_OUT = " left out ...]"
# A fact of a run whose long output was searched: the `search_for` of its task.
SEARCHED_FOR = "searched_for"
# Facts of a run on a GPU: "yes" if it made a CUDA context, and why its cell's control failed.
GPU_USED, GPU_CONTROL = "gpu_used", "gpu_control"


class Ending(StrEnum):
    EXITED = "exited"
    SIGNALLED = "signalled"
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_DISK = "out_of_disk"
    TOO_MANY_PROCESSES = "too_many_processes"
    TOO_MUCH_OUTPUT = "too_much_output"


@dataclass(frozen=True)
class Frame:
    path: str
    line: int
    function: str
    source: str = ""  # the first line of the statement

    @property
    def in_script(self) -> bool:
        return self.path.rpartition("/")[2] == SCRIPT_NAMES[Language.PYTHON] and not self.module

    @property
    def module(self) -> str | None:
        """Its path under site-packages; Cython frames give that path alone."""
        if match := re.search(r"(?:site|dist)-packages/(.+)", self.path):
            return match[1]
        return self.path if self.path.endswith((".pyx", ".pxi")) else None


@dataclass(frozen=True)
class Raised:
    """A Python exception."""

    name: str
    message: str  # may run over several lines
    frames: tuple[Frame, ...] = ()  # outermost first
    causes: str = ""  # the exceptions that it was chained from
    headline: str = ""  # if it was read from text: the line that names it


class StepKind(StrEnum):
    STATEMENT = "statement"  # at the top level of a Python script
    COMMAND = "command"  # a line of a shell script
    TEST = "test"


def statement_name(statement: ast.stmt) -> str:
    """The same however the statement is spaced and quoted, and wherever it stands."""
    return " ".join(ast.unparse(statement).split())[:200]


@dataclass(frozen=True)
class StepRecord:
    """What one step of a script did."""

    name: str  # its code, or the test's name. It is the same in every run of one script.
    kind: StepKind
    # Where its output ends in the run's streams. It starts where the step before it ended.
    stdout_end: int = 0
    stderr_end: int = 0
    values: tuple[str, ...] = ()  # that a session would show
    warnings: tuple[str, ...] = ()
    raised: Raised | None = None
    caught: tuple[Raised, ...] = ()  # by the script
    in_child: Raised | None = None  # ended a Python that this step started
    exit_code: int = 0  # of a command
    in_threads: tuple[Raised, ...] = ()  # ended other threads while this step ran
    skipped: tuple[str, ...] = ()  # tests, and the later statements if the script exits here


@dataclass(frozen=True)
class Run:
    """What happened when a script ran once. Whether that shows the bug is decided elsewhere."""

    ending: Ending
    exit_code: int | None = None  # with EXITED
    signal: str | None = None  # with SIGNALLED: its name, as in SIGSEGV
    stdout: str = ""  # long output keeps its start and its end
    stderr: str = ""
    seconds: float = 0.0  # of the script alone
    peak_memory: int | None = None
    runner: str = ""
    # What it really ran on, for reports: sandbox, os, python, shell, gcc, nvcc, gpu, driver.
    # A compiler's entry says where it came from, as in "7.5.0 (conda-forge)".
    facts: Mapping[str, str] = field(default_factory=dict)
    collected: Mapping[str, bytes] = field(default_factory=dict)
    # The service fills these in when it stores the run: for whom, and when by its own clock.
    job_id: str | None = None
    finished_at: float = 0.0
    trial: int = 0  # its number among the stored runs with its key
    steps: tuple[StepRecord, ...] = ()  # those that it began, if they were observed

    @property
    def is_excerpt(self) -> bool:
        return LEFT_OUT in self.stdout or LEFT_OUT in self.stderr

    @property
    def used_gpu(self) -> bool | None:
        """None if it was given none, or if that could not be seen."""
        return self.facts[GPU_USED] == "yes" if GPU_USED in self.facts else None


class Obstacle(StrEnum):
    UNBUILDABLE = "unbuildable"  # this lock or base cannot be had, however often we try
    UNRUNNABLE = "unrunnable"  # no runner fits
    LOST = "lost"  # our fault or the network's: try again
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class NoRun:
    """Why a task gave no run. Never evidence for or against a bug."""

    obstacle: Obstacle
    reason: str  # what went wrong and what to do, for a person
    runner: str = ""
    starved: bool = False  # lost because other work took the cores


Outcome = Run | NoRun


class Stage(StrEnum):
    DOWNLOADING = "downloading"
    BUILDING = "building"
    BUILT = "built"  # this task built the environment named in `subject` (a Lock.key)
    RUNNING = "running"


@dataclass(frozen=True)
class Progress:
    stage: Stage
    subject: str
    bytes_done: int | None = None
    bytes_total: int | None = None


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    capability: str  # as in "9.0"
    memory: int


@dataclass(frozen=True)
class Preinstalled:
    """An environment that the runner's host already has, as in an NGC image."""

    identity: str
    python: str  # X.Y
    packages: Mapping[str, str]  # normalised name to version


@dataclass(frozen=True)
class Runner:
    """A runner's description of itself: its sandboxes, hardware and cache."""

    name: str
    # The sandboxes that it may use, best first, each with the identity of its default base.
    sandboxes: Mapping[SandboxKind, str]
    slots: int = 1
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    os: str = ""
    glibc: str = ""
    free_disk: int = 0
    preinstalled: Preinstalled | None = None
    environments: frozenset[str] = frozenset()  # the Lock.key of each that is built
    wheels: frozenset[str] = frozenset()  # the file name of each that need not be fetched
    # Why a sandbox is missing from `sandboxes`, and how to get it.
    missing_sandboxes: Mapping[SandboxKind, str] = field(default_factory=dict)
    sick: str | None = None  # set while all its GPUs have failed their check: why
    # The most GPU memory that one run has taken, for recent groups.
    gpu_memory_per_run: Mapping[str, int] = field(default_factory=dict)
