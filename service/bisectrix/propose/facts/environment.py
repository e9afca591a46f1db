"""Reads what the reporter had installed, from the listings that issue templates ask for."""

import re

from packaging.requirements import Requirement

from bisectrix.judge.cues import cues_in
from bisectrix.knowledge.names import PLATFORM, package_named
from bisectrix.propose.facts.mentions import VERSION, Mention
from bisectrix.propose.split.blocks import Block

_MAX_PACKAGES = 2000
_EXAMPLE = re.compile(r"(?i)\((?:e\.?g|for example|ex\b|such as|GPU\?|use |you |if |or )[^()]*+\)")
_FIELD = re.compile(r"[\s#>*`'\"{\[|-]*+(?P<key>[A-Za-z][^:|]{0,70}+)[:|][\s*`'\"]*+(?P<value>.*)")
_LISTED = re.compile(
    r"[\s>*`-]*+(?:\[(?:pip3?|conda)\] )?(?P<name>[A-Za-z][\w.-]{0,60}+)(?:\[[\w,]++\])?"
    r"(?:\s*+==?\s*+|\s++)"
    rf"v?(?P<version>{VERSION})(?:\s++(?:\S*[_/]\S*+|pypi|\d|<pip>)(?:\s++\S++)?)?[\s`]*+"
)
_FIRST_VERSION = re.compile(rf"(?:[Vv]ersion:? |v)?({VERSION})(?![\w])")
_KEY_NOISE = re.compile(
    r"(?i)\([^()]*+\)|[`*'\"]|\b(?:versions?|installed|your|the)\b|\.?__version__"
)
_NOT_A_PACKAGE = re.compile("|current|previous|old|new|last")  # as in "Current version: 2.1"
_SYSTEM = (
    r"(?i)\b((?:ubuntu|debian|centos|rhel|fedora|rocky linux|amazon linux|windows|macos)"
    r"(?: GNU/Linux)?[ -]?\d{1,4}(?:\.\d{1,2})?)"
)
_GPU = r"\b((?:RTX|GTX) ?A?\d{3,4}(?: ?Ti)?|[AHVBP][12]00|A10G?|A[34]0|L40S?|L4|T4|GH200)\b"
# Each statement of a fact has a rank, and the lowest rank wins: 0 and 1 for a field made for that
# fact, 2 to 6 for one that is a looser source of it, and 7 or more for a hint. So the CUDA that a
# wheel was built with beats the toolkit's, and a Python version beats one that a path suggests.
# A field's key, the fact that it gives, and its rank.
_KEYS = (
    (r"cuda used to build \w+", "cuda", 0),
    (r"cuda build", "cuda", 1),
    (r"cuda(?:/cudnn| toolkit|toolkit)?|torch\.\.?cuda", "cuda", 4),
    (r"cuda runtime", "cuda", 6),
    (r"python", "python", 0),
    (r"gcc(?:/compiler)?", "gcc", 0),
    (r"(?:nvidia|gpu)(?: driver)?|driver", "driver", 0),
    (r"gpu \d|device 0 name|gpu(?: type| models? and \w+)?", "gpu", 0),
    (r"os(?: platform and distribution)?|operating system", "os", 0),
    (r"platform|system", "os", 2),
)
# What any line can give away. The groups of the pattern, joined by dots, are the value.
_IN_PASSING = [
    (re.compile(pattern), fact, rank)
    for pattern, fact, rank in (
        (r"^Python (3\.\d\d?\.\d\d?) [(|]", "python", 2),
        (r"(3\.\d\d?\.\d\d?) (?:\((?:main|default|tags)|\| packaged)", "python", 2),
        (r"version_info\(major=(3), minor=(\d\d?)", "python", 2),
        (r"[/\\][Pp]ython(3)\.?(\d\d?)[/\\]", "python", 8),
        (r"Cuda compilation tools, release (\d\d?\.\d)", "cuda", 6),
        (r"/whl/(?:nightly/)?cu(\d\d)(\d)\b", "cuda", 7),
        (r"Driver Version: (\d{3}\.[\d.]+)", "driver", 1),
        (_SYSTEM, "os", 5),
        (_GPU, "gpu", 5),
    )
]


class ReporterEnvironment:
    """`known` are the packages whose name before a version can be taken to mean them."""

    def __init__(self, blocks: list[Block], known: set[str], installs: dict[str, Requirement]):
        self.known = known
        self.packages: dict[str, str] = {}
        self.listings: set[str] = set()  # the lines that were read, which are not prose
        self._facts: dict[str, tuple[int, str]] = {}
        self._read([b for b in blocks if not b.is_code and not is_the_working_one(b)])
        for name, requirement in installs.items():
            for specifier in requirement.specifier:
                if specifier.operator == "==" and re.match(r"\d{1,4}\.\d", specifier.version):
                    self.add(name, specifier.version.removesuffix(".*"))

    @property
    def facts(self) -> dict[str, str]:
        return {name: value for name, (_, value) in self._facts.items() if value}

    def note(self, fact: str, value: str, rank: int) -> None:
        """The first of the lowest rank wins. An empty value says that the reporter has none."""
        if fact not in self._facts or rank < self._facts[fact][0]:
            self._facts[fact] = (rank, value[:200])

    def add(self, name: str, version: str) -> None:
        public, _, local = version.partition("+")
        if name in PLATFORM:
            self.note_platform(name, public, 3)
        elif len(self.packages) < _MAX_PACKAGES:
            self.packages.setdefault(name, public)
        if name == "torch" and self.packages.get(name) == public:
            self.note_build(local, 2)

    def note_mention(self, mention: Mention, package: str | None) -> None:
        """A version from a sentence. Of several, the reporter most likely has the failing one."""
        owner, is_good = mention.owner, mention.is_good
        if owner and owner in PLATFORM:
            self.note_platform(owner, mention.version, {False: 4, None: 5, True: 9}[is_good])
        elif owner and not is_good:
            self.packages.setdefault(owner, mention.version)
        if (owner or package) == "torch":
            self.note_build(mention.local, 9 if is_good else 3)

    def note_build(self, local: str, rank: int) -> None:
        """The CUDA of a torch build, from a label such as cu121."""
        if build := re.search(r"cu(\d\d)(\d)\b|\bcpu\b", local):
            self.note("cuda", f"{build[1]}.{build[2]}" if build[1] else "", rank)

    def note_platform(self, fact: str, version: str, rank: int) -> None:
        parts = version.split(".")
        if fact == "python" and parts[0] in ("2", "3") and len(parts[1]) < 3:
            self.note(fact, version, rank)
        elif fact == "cuda" and 7 <= int(parts[0]) < 30:
            self.note(fact, ".".join([parts[0], parts[1][:1]]), rank)
        elif fact in ("gcc", "driver"):
            self.note(fact, version, rank)

    def _read(self, blocks: list[Block]) -> None:
        section, asked = "", list[str]()
        for block in blocks:
            for line in filter(None, map(str.strip, block.text.split("\n"))):
                if opening := re.fullmatch(r"Name: ([\w.-]{1,60})|\* (\w{1,20}):", line):
                    section = opening[1] or opening[2]
                # An issue form puts its question in a heading, and the bare answer below.
                is_answer = _FIRST_VERSION.match(line.strip("`")) and block.heading
                entry = f"{block.heading.rstrip(':')}: {line}" if is_answer else line
                if self._read_listed(line[:300], block) or self._read_field(entry[:300], section):
                    self.listings.add(line)
                for pattern, fact, rank in _IN_PASSING:
                    if hint := pattern.search(line[:1000]):
                        self.note(fact, ".".join(filter(None, hint.groups())), rank)
                # The line after `print(numpy.__version__)`.
                if asked and re.match(r"(?:Out\[\d++\]: )?[('\"]{0,2}\d", line):
                    for name, version in zip(asked, re.findall(VERSION, line[:300]), strict=False):
                        self.add(package_named(name), version)
                asked = re.findall(r"\b(\w{1,40})\.__version__", line[:300])

    def _read_listed(self, line: str, block: Block) -> bool:
        """A line of `pip list`, `pip freeze` or `conda list`. False if it is not one."""
        if listed := _LISTED.fullmatch(line):
            name = package_named(listed["name"])
            is_table = block.label is not None or re.search(r"  |\t|==|^\[", line)
            if is_table or name in self.known or name in PLATFORM:
                self.add(name, listed["version"])
                return True
        return False

    def _read_field(self, line: str, section: str) -> bool:
        """A line such as "Python version: 3.11". False if it is not one."""
        field = _FIELD.fullmatch(_EXAMPLE.sub("", line))
        if not field:
            return False
        key = " ".join(_KEY_NOISE.sub("", field["key"]).lower().split()) or section.lower()
        value = field["value"].strip("`*| ")
        version = _FIRST_VERSION.match(value)
        for pattern, fact, rank in _KEYS:
            if re.fullmatch(pattern, key):
                return "NVIDIA-SMI" in line or self._read_fact(fact, value, rank)
        name = package_named(key.replace(" ", "-"))
        is_named = " " not in key and "version" in line.lower() and not cues_in(key)
        if not version or not (name in self.known or is_named) or _NOT_A_PACKAGE.fullmatch(key):
            return False
        rest = value[version.end() :]
        if cues_in(rest) or re.search(r"^\W*(?:to |and |\u2192)?\d+\.\d", rest):
            return False  # a claim about versions, not a listing
        self.add(name, version[1])
        return True

    def _read_fact(self, fact: str, value: str, rank: int) -> bool:
        is_none = re.match(r"(?i)none|n/a|no\b|could not|$", value)
        if fact == "cuda" and is_none and rank == 0:
            self.note(fact, "", rank)
        elif fact == "cuda" and (number := re.match(r"(\d\d?)0(\d)0\b", value)):  # 12010 is 12.1
            self.note(fact, f"{number[1]}.{number[2]}", rank)
        elif fact in ("os", "gpu"):
            if not is_none:
                self.note(
                    fact, value.removeprefix("GPU 0: "), 7 if value.lower() == "linux" else rank
                )
        elif version := re.search(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){1,2}", value):
            self.note_platform(fact, version[0], rank)
        return not cues_in(value)


def is_the_working_one(block: Block) -> bool:
    """Whether it is the environment without the bug, where a reporter lists two."""
    cues = cues_in(block.lead) if block.lead.endswith(":") and block.label is not None else []
    return bool(cues) and all(cue.is_good for cue in cues)
