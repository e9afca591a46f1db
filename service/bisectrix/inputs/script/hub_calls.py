"""Finds the calls with which a script loads models and data sets from the Hugging Face hub."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from bisectrix.inputs.script.calls import Call
from bisectrix.inputs.script.syntax import keywords_of, literal
from bisectrix.model.hub import DATASETS, MAIN, HubUse, Part, is_name, is_revision

_LIBRARIES = "transformers|tokenizers|diffusers|peft|trl|optimum|sentence_transformers|vllm"
LOADS_FROM_HUB = re.compile(
    r"(?!.*Embedding)(?:.*\.)?from_pretrained|(?:.*\.)?(?:hf_hub|snapshot)_download|vllm\.LLM|"
    r"transformers\.(?:\w+\.)*pipeline|datasets\.(?:\w+\.)*load_dataset|"
    r"timm\.(?:\w+\.)*create_model|"
    r"sentence_transformers\.(?:\w+\.)*(?:SentenceTransformer|CrossEncoder|SparseEncoder)"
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
# The hub's first models, which sentence-transformers does not look for under its own name.
_EARLY_MODEL = re.compile(
    r"(?:distil|al|xlm-)?(?:bert|roberta|gpt2|t5|xlnet)"
    r"(?:-(?:small|base|large|medium|xl|multilingual|cased|uncased|v[12]))*"
)
_MOST_CALLS = 100


def hub_uses(calls: list[Call], paths: Collection[str]) -> list[HubUse]:
    """Without the names of folders that are among the `paths`, or that the script itself writes."""
    loading = [call for call in calls if LOADS_FROM_HUB.fullmatch(call.name)][:_MOST_CALLS]
    local = list(paths)
    for call in calls if loading else ():
        position = 0 if _WRITES.fullmatch(call.name) else None
        local += call.texts(position, "output_dir", "save_directory")
    folders = {path.removeprefix("./").partition("/")[0] for path in local}
    return [
        use
        for use in dict.fromkeys(use for call in loading for use in _uses(call))
        if not use.name or use.name.removeprefix(DATASETS).partition("/")[0] not in folders
    ]


def _uses(call: Call) -> Iterator[HubUse]:
    has_own_cache = keywords_of(call.node).keys() & {"cache_dir", "cache_folder", "force_download"}
    for names, use in _loaded(call):
        # A pipeline with no model asks for a commit that differs from release to release.
        if has_own_cache or (call.method == "pipeline" and not names):
            use = replace(use, skips_cache=True)
        if not names:
            yield use
        for name in filter(is_name, names):
            for revision in filter(is_revision, call.texts(None, "revision") or [use.revision]):
                yield replace(use, name=name, revision=revision)


def _loaded(call: Call) -> Iterator[tuple[list[str], HubUse]]:
    """The names that the call may load, each time with what it loads of them."""
    method, argument = call.method, call.texts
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
        pretrained = call.flag("pretrained") or any(map(literal, call.node.args[1:2]))
        part = Part.WEIGHTS if pretrained else Part.CONFIG
        for model in argument(0, "model_name") or [""]:
            if found := re.fullmatch(r"hf[-_]hub:([^@]+)(?:@(.+))?", model):
                yield [found[1]], HubUse(None, part, found[2] or MAIN)
            elif pretrained:
                # Without a tag, as in resnet18, only timm itself knows which weights are meant.
                yield [f"timm/{model}"] * ("." in model), HubUse(None, part)
    elif method == "pipeline":
        yield argument(1, "model"), HubUse(None, Part.WEIGHTS)
        if names := argument(None, "tokenizer", "feature_extractor", "image_processor", "config"):
            yield names, HubUse(None, Part.TOKENIZER)
    else:
        kind = "".join(call.name.split(".")[-2:-1]) if method == "from_pretrained" else ""
        names = argument(1 if re.match("(?:Auto)?PeftModel$|PeftModelFor", kind) else 0)
        names += argument(None, *_NAME_KEYWORDS)
        if method == "SentenceTransformer":
            names = [
                name
                if "/" in name or _EARLY_MODEL.fullmatch(name)
                else f"sentence-transformers/{name}"
                for name in names
            ]
        elif not re.match(rf"(?:{_LIBRARIES})\.|Auto[A-Z]", call.name):
            # Other libraries have a method of this name for models that they keep elsewhere.
            names = [name for name in names if "/" in name]
        part = next(part for pattern, part in _PARTS if re.fullmatch(pattern, kind))
        if part is Part.WEIGHTS and call.flag("use_safetensors") is False:
            part = Part.PICKLED_WEIGHTS
        elif part is not Part.CONFIG and call.flag("from_pt"):
            part = Part.WEIGHTS
        if single := tuple(argument(None, "gguf_file")):
            part = Part.FILES
        variant = "".join(argument(None, "variant")[:1])
        yield names, HubUse(None, part, MAIN, single, subfolder, variant)
