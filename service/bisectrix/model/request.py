"""A job's request. Its fields are also the one table of options.

A field made with `_option` becomes a flag of the command line and of `/bisect`, a key in REST and
in a script's header, and a field of the web form. `model/options.py` reads the table for them.
"""

from collections.abc import Container
from enum import Flag, auto
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bisectrix.model import checked
from bisectrix.model.builds import with_builds_as_options
from bisectrix.model.hub import MAX_REPOSITORIES, HubOption
from bisectrix.model.reading import (
    MAX_PASSAGES,
    MAX_READINGS,
    MAX_TEXT,
    Passage,
    PossiblePackage,
    Reading,
    TriedScript,
)
from bisectrix.model.verification import Verification
from bisectrix_runner.contract import Language

MAX_CELLS = 2000
MAX_NOT_UTF8 = 10
DEFAULT_RUNS = 600  # of a bisection
FILE_FIELDS = ("files", "binary_files", "attachments")


class Door(Flag):
    """A way in which options reach Bisectrix."""

    CLI = auto()
    REST = auto()
    FORM = auto()
    HEADER = auto()  # of a script
    BOT = auto()  # a /bisect comment


class OptionUse(NamedTuple):
    """What the doors need to know of an option, beyond its type and its description."""

    section: str  # of the form: job, axes, bug, run, about or readers
    label: str  # in the form
    metavar: str = ""  # in --help; none for a flag or a choice
    example: str = ""  # shown in the form's empty field
    flag: str = ""  # if it is not the option's name with dashes
    mode: Literal["bisect", "grid"] | None = None  # the only kind of job that uses it
    doors: Door = ~Door(0)  # Door.CLI for an option that names a path on the service's machine


def _option(description: str, use: OptionUse, default: Any = None, **limits: Any) -> Any:
    field = Field(default, description=description, **limits)
    field.metadata.append(use)
    return field


class Reported(BaseModel):
    """What a bug report says, beyond the options that it implies."""

    model_config = ConfigDict(extra="forbid")

    environment: dict[checked.Line, checked.Line] = Field(
        {}, max_length=100, description="os, gcc, gpu, driver, python, cuda and package versions."
    )
    why_not: checked.Line | None = Field(None, description="What the report seems to lack.")
    question: checked.Line | None = Field(None, description="What to ask the reporter about that.")
    readings: list[Reading] = Field(
        [], max_length=MAX_READINGS, description="The scripts to try, the likeliest first."
    )
    passages: list[Passage] = Field(
        [], max_length=MAX_PASSAGES, description="The report's text, which says what the bug is."
    )
    releases: list[checked.ReleaseVersion] = Field(
        [], max_length=10, description="Other releases of the package that the report names."
    )
    date: checked.Day | None = Field(None, description="The day on which it was written.")
    packages: list[PossiblePackage] = Field(
        [], max_length=4, description="That it may be about, if there is a choice; likeliest first."
    )
    text: str = Field("", max_length=MAX_TEXT, description="Its start, for a language model.")
    model_calls: int = Field(0, ge=0, description="Set by Bisectrix: how often that was asked.")
    tried: list[TriedScript] = Field(
        [], max_length=2 * MAX_READINGS, description="Set by Bisectrix: the scripts until then."
    )


class JobRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True, serialize_by_alias=True)

    script: checked.Script = Field(description="The reproducer, at most 1 MB.")
    files: checked.Files = Field({}, description="Text files beside the script, by path.")
    binary_files: checked.BinaryFiles = Field({}, description="The same, in base64.")

    mode: Literal["bisect", "grid"] | None = _option(
        "bisect finds the first bad release, and grid runs every combination. Default: grid if "
        "there are `axes` and no `over`.",
        OptionUse("job", "Kind of job", doors=Door.REST | Door.FORM | Door.HEADER),
    )
    package: checked.PackageName | None = _option(
        "The package to test. Default: from the script's imports.",
        OptionUse("job", "Package", "NAME"),
    )
    range: checked.Specifier | None = _option(
        "The releases, as in '>=2.1,<2.4'. Default: all.", OptionUse("job", "Releases", "SPEC")
    )
    good: checked.ReleaseVersion | None = _option(
        "A release that you believe works. It is checked first.",
        OptionUse("job", "Good release", "VERSION", mode="bisect"),
    )
    bad: checked.ReleaseVersion | None = _option(
        "A release that you believe has the bug. It is checked first.",
        OptionUse("job", "Bad release", "VERSION", mode="bisect"),
    )

    python: checked.PythonVersion | None = _option(
        "The Python version.", OptionUse("axes", "Python", "X.Y", "3.11, 3.12")
    )
    cuda: checked.CudaVersion | None = _option(
        "The CUDA version of wheels and toolkit, or cpu.", OptionUse("axes", "CUDA", "X.Y", "11.8")
    )
    os: checked.Name | None = _option(
        "The operating system, as in ubuntu22.04.", OptionUse("axes", "OS", "NAME")
    )
    gcc: checked.GccVersion | None = _option(
        "The gcc version.", OptionUse("axes", "gcc", "N", "7, 9")
    )
    gpu: checked.Line | None = _option(
        "Part of the GPU's name, as in H100.", OptionUse("axes", "GPU kind", "NAME")
    )
    gpus: int | None = _option(
        "GPUs for each run. Default: what the script uses.",
        OptionUse("axes", "GPUs", "N"),
        ge=0,
        le=64,
    )
    requires_python: checked.Specifier | None = _option(
        "The Pythons that the script allows, as in '>=3.9'.",
        OptionUse("axes", "Python range", "SPEC"),
    )
    over: checked.AxisName | None = _option(
        "Bisect over something other than the releases, such as gcc or python.",
        OptionUse("axes", "Bisect over", "AXIS", mode="bisect"),
    )
    axes: checked.Axes = _option(
        "Something to vary, such as a variable or another package, with its values or a range.",
        OptionUse("axes", "Also vary", "NAME=V1,V2", "env.MODE=a,b\nnumpy=1.26.4,2.0.0", "--axis"),
        {},
    )

    expect: checked.Regex | None = _option(
        "The bug shows when the output matches this regular expression, whatever the exit code.",
        OptionUse("bug", "The bug's output", "REGEX"),
    )
    slower_than: float | None = _option(
        "Count it as the bug when a release is this many times slower.",
        OptionUse("bug", "Slower than", "RATIO", "1.5", mode="bisect"),
        gt=1,
        le=1e6,
    )
    more_memory_than: float | None = _option(
        "Count it as the bug when a release needs this many times more memory.",
        OptionUse("bug", "More memory than", "RATIO", "2", mode="bisect"),
        gt=1,
        le=1e6,
    )
    stop_at: Literal["first-bad", "release", "fix"] | None = _option(
        "End early. With release, the function and the commit are not looked for. With first-bad, "
        "neither are the fix, the conditions or a dependency that is to blame. With fix, only "
        "the release that fixed it is.",
        OptionUse("bug", "Stop at", mode="bisect"),
    )
    nightlies: bool = _option(
        "Also search the release candidates and the nightly builds.",
        OptionUse("bug", "Nightlies", mode="bisect"),
        False,
    )
    repeats: int = _option(
        "How often a grid runs each test. Default: 1.",
        OptionUse("bug", "Repeats", "N", mode="grid"),
        1,
        ge=1,
        le=1000,
    )
    candidates: list[checked.ReleaseVersion] = _option(
        "A pre-release to try after the newest release.",
        OptionUse("bug", "Pre-releases", "VERSION", flag="--candidate", mode="bisect"),
        [],
        max_length=10,
    )

    with_: list[checked.Requirement] = _option(
        "Another package to install.",
        OptionUse("run", "More requirements", "REQ", "numpy<2"),
        [],
        alias="with",
        max_length=100,
    )
    env: checked.Variables = _option(
        "An environment variable for the script.", OptionUse("run", "Variables", "NAME=VALUE"), {}
    )
    hub: list[HubOption] = _option(
        "A model, or datasets/NAME, to fetch from the Hugging Face hub before the runs; or none. "
        "Default: the names in the script.",
        OptionUse("run", "Models and data sets", "NAME", "openai-community/gpt2"),
        [],
        max_length=MAX_REPOSITORIES,
    )
    language: Language | None = _option(
        "The script's language. Default: from its file name or text.",
        OptionUse("run", "Language", doors=~Door.HEADER),  # it is needed to read the script at all
    )
    timeout: float | None = _option(
        "Seconds for one run. Default: 120.",
        OptionUse("run", "Time limit", "SECONDS"),
        gt=0,
        le=86400,
    )
    memory: checked.Memory | None = _option(
        "Memory for one run. Default: 4G.", OptionUse("run", "Memory limit", "SIZE")
    )
    fresh: bool = _option(
        "Run everything again, and reuse no earlier job's runs.",
        OptionUse("run", "Fresh runs"),
        False,
    )
    max_runs: int | None = _option(
        f"The most runs for the whole job. Default: {DEFAULT_RUNS} for a bisection.",
        OptionUse("run", "Run budget", "N"),
        ge=1,
        le=1_000_000,
    )
    max_seconds: float | None = _option(
        "The most seconds for the whole job.",
        OptionUse("run", "Time budget", "SECONDS"),
        gt=0,
        le=1e7,
    )

    title: checked.Title | None = _option(
        "The job's name in lists and in the compatibility grid.",
        OptionUse("about", "Title", "TEXT"),
    )
    source_url: checked.Url | None = _option(
        "The bug report that the script came from.", OptionUse("about", "Link", "URL", "https://")
    )
    reported_on: checked.Day | None = _option(
        "The day of the bug report. Its newest release is tried first, if none is named.",
        OptionUse("about", "Reported on", "DATE", "2025-03-27", mode="bisect"),
    )

    callback_url: checked.Url | None = Field(None, description="Gets the finished job, signed.")
    reported: Reported | None = Field(
        None, description="Set by the triage route: what the report says."
    )
    pins: list[checked.Requirement] = Field(
        [],
        max_length=1000,
        description="The reporter's versions of other packages. They are tried if the bug does "
        "not show without them, or shows on every release.",
    )
    bad_cuda: checked.CudaVersion | None = Field(
        None, description="The CUDA of the bad build. A label in `bad`, such as +cu124, sets it."
    )

    shrink: bool = _option(
        "Also find the shortest script that shows the same bug.",
        OptionUse("bug", "Shortest script", mode="bisect"),
        False,
    )
    repo: checked.Url | None = _option(
        "The package's git repository, on a host that the operator allows. Default: the one in "
        "its metadata.",
        OptionUse("job", "Repository", "URL", "https://", mode="bisect", doors=~Door.CLI),
    )
    # Apart from `repo`, so that no script, comment or request can pass for the command's owner.
    own_repo: checked.Line | None = _option(
        "The package's git repository. Default: the one in its metadata, if repo_hosts has its "
        "host.",
        OptionUse("job", "Repository", "PATH|URL", flag="--repo", mode="bisect", doors=Door.CLI),
    )
    verify: Verification | None = Field(None, description="Set only by the verify routes.")
    attachments: checked.Attachments = Field(
        {}, description="More files beside the script, by path: the SHA-256 of each upload."
    )
    exhaustive: bool = _option(
        "Try every release, and repeat each if the bug does not show. Default: a sample, closest "
        "around the reported release.",
        OptionUse("bug", "Exhaustive search", mode="bisect"),
        False,
    )
    public: bool | None = _option(
        "Let anyone who reaches the service read the job. Default: only if it comes from a public "
        "GitHub issue or is a bundled example.",
        OptionUse("readers", "Public", doors=Door.CLI | Door.REST | Door.FORM),
    )
    replaced_secrets: list[checked.Line] = Field(
        [],
        max_length=100,
        description="Set by Bisectrix: where the reproducer had a secret, and now has a stand-in.",
    )
    not_utf8: list[checked.Line] = Field(
        [], max_length=MAX_NOT_UTF8, description="Set by Bisectrix: files read as Windows-1252."
    )

    @property
    def is_grid(self) -> bool:
        return self.mode == "grid" if self.mode else bool(self.axes) and not self.over

    @property
    def nothing_to_run(self) -> str | None:
        """For a report in which no script was found: what it lacks."""
        return self.reported.why_not if self.reported and not self.reported.readings else None

    @property
    def file_names(self) -> list[str]:
        """Of all that lies beside the script."""
        return [*self.files, *self.binary_files, *self.attachments]

    def without_files(self, names: Container[str]) -> "JobRequest":
        kept = {
            field: {name: one for name, one in getattr(self, field).items() if name not in names}
            for field in FILE_FIELDS
        }
        return self.model_copy(update=kept)

    @model_validator(mode="before")
    @classmethod
    def _read_labels(cls, options: Any) -> Any:
        return with_builds_as_options(options) if isinstance(options, dict) else options
