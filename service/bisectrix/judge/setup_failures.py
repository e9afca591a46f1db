"""Recognises failures that come from where a script runs, not from the package under test."""

import re
import sys
from dataclasses import dataclass

from bisectrix_runner.contract import Ending, Raised


@dataclass(frozen=True)
class SetupFailure:
    lack: str  # completes "because it lacks"
    cure: str


NO_GPU = SetupFailure("a GPU", "Run it with --gpus 1 on a machine that has one.")
NO_TIME = SetupFailure("time", "Raise --timeout, or widen --range to a release that finishes.")
_NO_MEMORY = SetupFailure("memory", "Raise --memory, or make the script's data smaller.")
_NO_DISK = SetupFailure("disk space", "Have the script write less.")
NO_TESTS = SetupFailure("a test that runs", "Check the tests' names, and why any were skipped.")
# Nobody who is online sees this one, so it is not the bug even where other releases pass.
NO_HUB = SetupFailure("the network", "Runs have none: name its models and data sets with --hub.")
_NO_INPUT = SetupFailure("a person's input", "Put the values in the script.")
BROKEN_SCRIPT = SetupFailure("a working script", "Make it run on its own, then try again.")
_NO_PROCESSES = SetupFailure("processes", "Have the script start fewer processes and threads.")
_NO_ROOM = SetupFailure("room for its output", "Have the script print less.")

TIMED_OUT = "Timed out"
LIMITS = {
    Ending.TIMED_OUT: (TIMED_OUT, NO_TIME),
    Ending.OUT_OF_MEMORY: ("Ran out of memory", _NO_MEMORY),
    Ending.OUT_OF_DISK: ("Ran out of disk space", _NO_DISK),
    Ending.TOO_MANY_PROCESSES: ("Started too many processes", _NO_PROCESSES),
    Ending.TOO_MUCH_OUTPUT: ("Printed too much output", _NO_ROOM),
}

# The first match wins. A pattern's group, where it has one, fills the {} of the lack.
_RULES = [
    (
        r"no NVIDIA driver|not compiled with CUDA|No CUDA GPUs are available|cudaErrorNoDevice"
        r"|no CUDA-capable device|CUDA driver version is insufficient|cudaErrorInsufficientDriver"
        r"|CUDA_ERROR_NO_DEVICE|libcuda\.so|libnvidia-ml\.so|NVML Shared Library Not Found"
        r"|No supported gpu backend|torch\.cuda\.is_available\(\) is False|no GPUs? (?:found|avail)"
        r"|Unknown backend:? '?(?:gpu|cuda)|(?:CUDA|GPUs?) (?:is |are )?(?:not |un)available"
        r"|accelerator device when none is available|0 active drivers|nvidia-smi: .*not found"
        r"|(?:requires|needs) (?:a |an NVIDIA )?GPU|CUDAAccelerator` can ?not run on your system",
        NO_GPU,
    ),
    (
        r"huggingface\.co\b.*(?:Max retries|to load|dns error|resolve)|OfflineModeIsEnabled"
        r"|LocalEntryNotFoundError|Couldn't reach '.{1,200}' on the Hub|outgoing traffic has been"
        r"|cannot find the requested files in the|Cannot reach https://huggingface"
        r"|Model \".{1,200}\" on the Hub doesn't have a tokenizer",
        NO_HUB,
    ),
    (
        r"no file named .{1,200} found in directory (?![./])",
        SetupFailure("a model's weights", "Name them with --hub NAME:PATTERN."),
    ),
    (
        r"name resolution|Name or service not known|Network is unreachable|\bgaierror\b|\bURLError"
        r"|Max retries exceeded|NameResolutionError|Could not resolve host"
        r"|couldn't connect to '?http|No address associated with hostname|Connection refused",
        SetupFailure("the network", "Runs have none: have the script make its own data."),
    ),
    (
        r"No module named '?([\w.]+)|Missing optional dependency '([\w.-]+)"
        r"|No package metadata was found for ([\w.-]+)",
        SetupFailure("the module {}", "Name the package that provides it with --with."),
    ),
    (
        r"(?:ImportError|ModuleNotFoundError): .*(?:is required|not installed|[Pp]lease install"
        r"|requires the|not met)|\bpip3? install |[Ii]nstall \w+ with the \S+ extra"
        r"|\b(?:DistributionNotFound|PackageNotFoundError)\b",
        SetupFailure("an optional package", "Name it with --with."),
    ),
    (
        r"([\w.+-]{1,80}): cannot open shared object file",
        SetupFailure("the library {}", "Choose a base that has it with --os or --cuda."),
    ),
    (
        r"([\w.+-]{1,80}): command not found|\d: ([\w.+-]{1,80}): not found|(Ninja) is required"
        r"|No working (C\+\+) compiler|Failed to find (C) compiler"
        r"|(CUDA_HOME) environment variable is not set",
        SetupFailure("the tool {}", "Ask for it with --with, --gcc, --cuda or --os."),
    ),
    (
        r"FileNotFoundError|No such file|[Uu]nable to open (?:database )?file|Error opening '"
        r"|(?:\b(?:[Ff]ile|[Pp]ath|[Dd]irectory) \S{1,200}|OSError: \S{1,200}\.\w{2,8}) "
        r"(?:not found|does not exist)",
        SetupFailure("a file", "Have the script create it, or send it along with the script."),
    ),
    (
        r"Read-only file system|PermissionError: \[Errno 13\]",
        SetupFailure("a writable folder", "Have the script write to its working folder."),
    ),
    (
        r"EOFError: EOF when reading a line|no display name|the following arguments are required",
        _NO_INPUT,
    ),
    (r"\bMemoryError\b|Cannot allocate memory", _NO_MEMORY),
    (r"No space left on device", _NO_DISK),
    (r"^Skipped: ", NO_TESTS),
]
_COMPILED = [(re.compile(pattern), failure) for pattern, failure in _RULES]

_NAME = r"[A-Za-z][\w.-]{0,60}\w"
_INSTALL = re.compile(rf"pip3? install (?:-[\w-]+ )*['\"`]?({_NAME}(?:\[[\w,-]{{1,60}}\])?)")
_EXTRA = re.compile(rf"[Ii]nstall ({_NAME}) with the ['\"`]?([\w-]{{1,40}})['\"`]? extra")
_NAMED = re.compile(
    rf"No module named '(\w{{1,60}})'|(?:optional dependency|[Rr]equirement|metadata was found for"
    rf"|requires the|[Pp]lease install|The) ['\"`]?({_NAME})"
    rf"|({_NAME})['\"`]? is (?:required|not installed)"
)


def setup_failure(error: str) -> SetupFailure | None:
    for pattern, failure in _COMPILED:
        if match := pattern.search(error):
            named = next(filter(None, match.groups()), "")
            return SetupFailure(failure.lack.format(named), failure.cure)
    return None


def behind_exception(raised: Raised, function: str, stderr: str) -> SetupFailure | None:
    """`function` is the one of a package that raised it."""
    is_mistake = raised.name in ("NameError", "SyntaxError", "IndentationError", "TabError")
    if is_mistake and raised.frames and raised.frames[-1].in_script:
        return BROKEN_SCRIPT
    # In offline mode, some releases take the name of a model for a folder.
    name = r"(?m)No such file or directory: '\w[\w.-]*+(?:/[\w.-]++)?(?<!\.json)(?<!\.txt)'$"
    if function.endswith(":from_pretrained") and re.search(name, raised.message):
        return NO_HUB
    if found := setup_failure(f"{raised.name}: {raised.message}"):
        return found
    # Only the last frame tells these two from any other IndexError or KeyError.
    ending = stderr[-2000:]
    if re.search(r"\bargv\[.*\n(?:[ ~^]+\n)?IndexError: list index.*\s*$", ending):
        return _NO_INPUT
    if re.search(r'\bos(?:>|\.py)", line \d+, in __getitem__\n(?: .*\n)*KeyError: .*\s*$', ending):
        return SetupFailure("a variable", "Set it with --env.")
    # Libraries wrap a failed download or a missing driver in errors of their own.
    cause = None if raised.name == "AssertionError" else setup_failure(raised.causes)
    return cause if cause and cause.lack in ("a GPU", "the network") else None


def package_named_in(error: str) -> str | None:
    """The requirement or the module that an error asks for."""
    if extra := _EXTRA.search(error):
        return f"{extra[1]}[{extra[2]}]"
    found = _INSTALL.search(error) or _NAMED.search(error)
    name = found and next(filter(None, found.groups()))
    # What another Python has built in is a stranger's package on the index.
    return None if name in sys.stdlib_module_names else name
