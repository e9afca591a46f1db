"""Chooses the repositories that a script needs, and their files by their names alone."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from packaging.version import Version

from bisectrix.model.errors import BadInput
from bisectrix.model.hub import (
    DATASETS,
    MAIN,
    MAX_REPOSITORIES,
    NOTHING,
    HubUse,
    Part,
    split_option,
)

# A data set's configurations in the order of its card, each with the patterns of its files.
Configurations = Mapping[str, Sequence[str]]

_SMALL = re.compile(r".*\.(?:json|txt|model(?:\.v\d)?|jinja|py|spm|tiktoken|codes|bpe|vocab)")
_CONFIG = re.compile(r"(?:.*_)?config\.json|.*\.py")
_WEIGHTS = re.compile(
    r"(?:\w+_)?model(?:[.-](?P<variant>fp16|bf16|fp32|ema|non_ema))?(?:\.safetensors)?"
    r"(?:-\d+-of-\d+)?\.(?P<format>safetensors|bin|h5|msgpack)(?:\.index(?:\.(?P<of>\w+))?\.json)?"
)
# Copies for other runtimes, and what training left behind.
_UNUSED = re.compile(
    r"(?:onnx|openvino|coreml|original|runs|eval|checkpoint-\d+|\.\w+)/.*|openvino.*"
)
_FORMATS = {
    Part.WEIGHTS: ("safetensors", "bin"),
    Part.PICKLED_WEIGHTS: ("bin",),
    Part.TENSORFLOW_WEIGHTS: ("h5", "safetensors"),
    Part.FLAX_WEIGHTS: ("msgpack", "safetensors"),
}
_FIRST_TO_REQUIRE_SAFETENSORS = Version("4.30")


@dataclass(frozen=True)
class Wanted:
    name: str
    revision: str
    uses: tuple[HubUse, ...]


def wanted_repositories(options: Sequence[str], in_script: Sequence[HubUse]) -> list[Wanted]:
    """The option replaces the script's names. The script still says which files are needed."""
    given = [use for text in options if text != NOTHING for use in _uses_of(text, in_script)]
    grouped: dict[tuple[str, str], list[HubUse]] = {}
    for use in given if options else in_script:
        if use.name:
            grouped.setdefault((use.name, use.revision), []).append(use)
    if len(grouped) > MAX_REPOSITORIES:
        raise BadInput(
            f"The script loads over {MAX_REPOSITORIES} models and data sets. Cut it down, or name "
            "those that it needs with --hub.",
            "hub",
        )
    return [Wanted(name, revision, tuple(uses)) for (name, revision), uses in grouped.items()]


def _uses_of(option: str, in_script: Sequence[HubUse]) -> list[HubUse]:
    name, revision, pattern = split_option(option)
    is_data = name.startswith(DATASETS)
    calls = [
        use
        for use in in_script
        if use.name == name or (not use.name and (use.part is Part.DATA) == is_data)
    ]
    if pattern:
        asked = next((use.revision for use in calls), MAIN)
        loads_model = any(use.part not in (Part.DATA, Part.FILES) for use in calls)
        calls = [HubUse(name, Part.DATA if is_data else Part.FILES, asked, (pattern,))]
        calls += [HubUse(name, Part.TOKENIZER, asked)] * loads_model
    uses = calls or [HubUse(name, Part.DATA if is_data else Part.WEIGHTS)]
    return [replace(use, name=name, revision=revision or use.revision) for use in uses]


def reads_safetensors(versions: Mapping[str, str]) -> bool:
    """Whether an environment with these packages is sure to."""
    if "transformers" in versions:
        return Version(versions["transformers"]) >= _FIRST_TO_REQUIRE_SAFETENSORS
    return "safetensors" in versions or not versions.keys() & {"timm", "diffusers"}


def needed_files(
    uses: Iterable[HubUse], paths: Collection[str], configurations: Configurations, *, is_old: bool
) -> list[str]:
    """`is_old` is for an environment that may not read safetensors."""
    needed: set[str] = set()
    for use in uses:
        if use.part is Part.DATA:
            needed |= _of_data_set(use, paths, configurations)
        elif use.part is Part.FILES:
            needed |= _matching(use.patterns, paths)
        else:
            needed |= _of_model(use, paths, is_old)
    return sorted(needed)


def needs_safetensors(uses: Iterable[HubUse], paths: Collection[str]) -> bool:
    formats = {found["format"] for path in paths if (found := _as_weights(path))}
    return formats == {"safetensors"} and any(use.part is Part.WEIGHTS for use in uses)


def _of_model(use: HubUse, paths: Collection[str], is_old: bool) -> set[str]:
    top = f"{use.subfolder}/" if use.subfolder else ""
    usable = [p for p in paths if p.startswith(top) and not _UNUSED.fullmatch(p.removeprefix(top))]
    small = _CONFIG if use.part is Part.CONFIG else _SMALL
    # An index of shards counts as weights: a library that finds one looks for no other format.
    needed = {p for p in usable if small.fullmatch(PurePosixPath(p).name) and not _as_weights(p)}
    formats = _FORMATS.get(use.part, ())
    formats = formats[::-1] if is_old and use.part is Part.WEIGHTS else formats
    # By folder, since a pipeline has a model in each. The lowest rank is the best kind there.
    ranked: dict[PurePosixPath, dict[tuple[bool, int], set[str]]] = {}
    for path in usable:
        if (found := _as_weights(path)) and found["format"] in formats:
            variant = found["variant"] or found["of"] or ""
            if variant in ("", use.variant):
                rank = variant != use.variant, formats.index(found["format"])
                ranked.setdefault(PurePosixPath(path).parent, {}).setdefault(rank, set()).add(path)
    return needed.union(*(kinds[min(kinds)] for kinds in ranked.values()))


def _as_weights(path: str) -> re.Match[str] | None:
    return _WEIGHTS.fullmatch(PurePosixPath(path).name)


def _of_data_set(use: HubUse, paths: Collection[str], configurations: Configurations) -> set[str]:
    """`datasets` checks all of a configuration's splits, and takes the format from the first's."""
    patterns = list(use.patterns)
    if not patterns and configurations:
        first = next(iter(configurations.values()))
        patterns = [*first, *configurations.get(use.variant or "default", first)]
    chosen = _matching([*(patterns or ["*"]), "README.md", "dataset_infos.json"], paths)
    return {path for path in chosen if not path.startswith(".")}


def _matching(patterns: Iterable[str], paths: Collection[str]) -> set[str]:
    """As in huggingface_hub, `*` also matches `/`, and a folder stands for its files."""
    plain = [pattern.removeprefix("./").replace("**/", "*") for pattern in patterns]
    plain = [pattern + "*" * pattern.endswith("/") for pattern in plain]
    return {path for path in paths for pattern in plain if fnmatchcase(path, pattern)}
