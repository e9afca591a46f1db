"""Finds the calls with which a script loads models and data sets from the Hugging Face hub."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from bisectrix.inputs.script.constants import Constants
from bisectrix.inputs.script.syntax import dotted, literal
from bisectrix.model.hub import DATASETS, MAIN, HubUse, Part, is_name, is_revision

# The texts that a call's argument may have, given its position (or None) and its keywords.
_Argument = Callable[..., list[str]]

_LIBRARIES = "transformers|tokenizers|diffusers|peft|trl|optimum|sentence_transformers|vllm"
_BY_NAME = re.compile(
    r"sentence_transformers\.(?:\w+\.)*(?:SentenceTransformer|CrossEncoder|SparseEncoder)|vllm\.LLM"
)
_NAME_KEYWORDS = (
    *("pretrained_model_name_or_path", "model_name_or_path", "model_name", "model_id"),
    *("identifier", "model"),
)
# By the name of the class whose `from_pretrained` is called. The first match wins.
_PARTS = (
    (r".*Config", Part.CONFIG),
    (r".*(?:Tokenizer|Processor|FeatureExtractor|Scheduler)(?:Fast)?", Part.TOKENIZER),
    (r"TF[A-Z].*", Part.TENSORFLOW_WEIGHTS),
    (r"Flax.*", Part.FLAX_WEIGHTS),
    (r".*", Part.WEIGHTS),
)
# `load_dataset` takes these for formats of local files.
_FORMATS = re.compile(r"csv|json|parquet|text|arrow|pandas|xml|hdf5|sql|webdataset|\w+folder")
_WRITES = re.compile(r".*(?:save\w*|makedirs|mkdir|Path|TrainingArguments|copytree)")
_MOST_CALLS = 100


def hub_uses(tree: ast.Module, full_name: Callable[[ast.AST], str]) -> list[HubUse]:
    """Without the names of folders that the script itself writes."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    named = [(call, name) for call in calls if is_hub_call(name := full_name(call.func))]
    if not named:
        return []
    constants = Constants(tree)
    written = {
        text.removeprefix("./").partition("/")[0]
        for call in calls
        for value in _places_written(call)
        for text in constants.texts(value)
    }
    uses: list[HubUse] = []
    for call, name in named[:_MOST_CALLS]:
        uses += _uses(call, name, _arguments_of(call, constants))
    return without_local(uses, written)


def is_hub_call(name: str) -> bool:
    """`name` is the function's, with its module."""
    method = name.rpartition(".")[2]
    return bool(
        (method == "from_pretrained" and "Embedding" not in name)
        or (method == "pipeline" and name.startswith("transformers."))
        or (method == "load_dataset" and name.startswith("datasets."))
        or (method == "create_model" and name.startswith("timm."))
        or method in ("hf_hub_download", "snapshot_download")
        or _BY_NAME.fullmatch(name)
    )


def without_local(uses: Collection[HubUse], folders: Collection[str]) -> list[HubUse]:
    return [
        use
        for use in dict.fromkeys(uses)
        if (use.name or "/").removeprefix(DATASETS).partition("/")[0] not in folders
        or use.name is None
    ]


def _places_written(call: ast.Call) -> list[ast.expr]:
    places = [k.value for k in call.keywords if k.arg in ("output_dir", "save_directory")]
    return places + call.args[:1] * bool(_WRITES.fullmatch(dotted(call.func)))


def _arguments_of(call: ast.Call, constants: Constants) -> _Argument:
    def argument(position: int | None, *keywords: str) -> list[str]:
        values = [keyword.value for keyword in call.keywords if keyword.arg in keywords]
        values += [] if position is None else call.args[position : position + 1]
        return [text for value in values for text in constants.texts(value)]

    return argument


def _uses(call: ast.Call, function: str, argument: _Argument) -> Iterator[HubUse]:
    flags = {keyword.arg: literal(keyword.value) for keyword in call.keywords}
    for names, use in _loaded(call, function, argument, flags):
        # A pipeline with no model asks for a commit that differs from release to release.
        is_default = function.endswith(".pipeline") and not names
        if is_default or flags.keys() & {"cache_dir", "cache_folder", "force_download"}:
            use = replace(use, skips_cache=True)
        if not names:
            yield use
        for name in filter(is_name, names):
            for revision in filter(is_revision, argument(None, "revision") or [use.revision]):
                yield replace(use, name=name, revision=revision)


def _loaded(
    call: ast.Call, function: str, argument: _Argument, flags: Mapping[str | None, object]
) -> Iterator[tuple[list[str], HubUse]]:
    """The names that the call may load, each time with what it loads of them."""
    owner, _, method = function.rpartition(".")
    subfolder = "".join(argument(None, "subfolder")[:1]).strip("/")
    if method == "load_dataset":
        names = [DATASETS + n for n in argument(0, "path") if not _FORMATS.fullmatch(n)]
        folders = [f"{folder.strip('/')}/*" for folder in argument(2, "data_dir")]
        patterns = tuple(argument(3, "data_files") or folders)
        for configuration in argument(1, "name") or [""]:
            if names or not argument(0, "path"):
                yield names, HubUse(None, Part.DATA, MAIN, patterns, variant=configuration)
    elif method.endswith("_download"):
        prefix = DATASETS * (argument(None, "repo_type") == ["dataset"])
        files = argument(1, "filename") if method == "hf_hub_download" else []
        patterns = tuple(f"{subfolder}/{file}".lstrip("/") for file in files)
        patterns = patterns or tuple(argument(None, "allow_patterns")) or ("*",)
        yield [prefix + n for n in argument(0, "repo_id")], HubUse(None, Part.FILES, MAIN, patterns)
    elif method == "create_model":
        pretrained = flags.get("pretrained") or any(literal(one) for one in call.args[1:2])
        for model in argument(0, "model_name") or [""]:
            yield from _of_timm(model, bool(pretrained))
    elif method == "pipeline":
        yield argument(1, "model"), HubUse(None, Part.WEIGHTS)
        if names := argument(None, "tokenizer", "feature_extractor", "image_processor", "config"):
            yield names, HubUse(None, Part.TOKENIZER)
    else:
        kind = owner.rpartition(".")[2] if method == "from_pretrained" else ""
        names = argument(1 if re.match("(?:Auto)?PeftModel$|PeftModelFor", kind) else 0)
        names += argument(None, *_NAME_KEYWORDS)
        if method == "SentenceTransformer":
            names = [name if "/" in name else _of_sentence_transformers(name) for name in names]
        elif not re.match(rf"(?:{_LIBRARIES})\.|Auto[A-Z]", function):
            # Other libraries have a method of this name for models that they keep elsewhere.
            names = [name for name in names if "/" in name]
        part = next(part for pattern, part in _PARTS if re.fullmatch(pattern, kind))
        if part is Part.WEIGHTS and flags.get("use_safetensors") is False:
            part = Part.PICKLED_WEIGHTS
        elif part is not Part.CONFIG and flags.get("from_pt"):
            part = Part.WEIGHTS
        if single := tuple(argument(None, "gguf_file")):
            part = Part.FILES
        variant = "".join(argument(None, "variant")[:1])
        yield names, HubUse(None, part, MAIN, single, subfolder, variant)


def _of_timm(model: str, pretrained: bool) -> Iterator[tuple[list[str], HubUse]]:
    """Without a tag, as in resnet18, only that release of timm knows which weights are meant."""
    part = Part.WEIGHTS if pretrained else Part.CONFIG
    if found := re.fullmatch(r"hf[-_]hub:([^@]+)(?:@(.+))?", model):
        yield [found[1]], HubUse(None, part, found[2] or MAIN)
    elif pretrained:
        yield [f"timm/{model}"] * ("." in model), HubUse(None, part)


def _of_sentence_transformers(name: str) -> str:
    """It looks under its own name for all but the hub's first models."""
    is_early = re.fullmatch(
        r"(?:distil|al|xlm-)?(?:bert|roberta|gpt2|t5|xlnet)"
        r"(?:-(?:small|base|large|medium|xl|multilingual|cased|uncased|v[12]))*",
        name,
    )
    return name if is_early else f"sentence-transformers/{name}"
