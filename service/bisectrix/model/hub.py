"""Models and data sets from the Hugging Face hub: what a script asks for, and what it was given."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

DATASETS = "datasets/"
MAIN = "main"
NOTHING = "none"  # the value of `hub` that fetches nothing
MAX_REPOSITORIES = 20

_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_NAME = re.compile(rf"(?!.*(?:--|\.\.))(?:{DATASETS})?(?:{_WORD}/)?{_WORD}", re.ASCII)
_REVISION = re.compile(rf"{_WORD}(?:/{_WORD}){{0,4}}", re.ASCII)
_OPTION = re.compile(r"([^@:]*)(?:@([^:]*))?(?::([\w.*?/=+ -]+))?")


class Part(StrEnum):
    """Which files of a repository a call loads."""

    CONFIG = "config"
    TOKENIZER = "tokenizer"  # or a processor: all the small files
    WEIGHTS = "weights"  # these and the next three come with the small files
    PICKLED_WEIGHTS = "pickled weights"
    TENSORFLOW_WEIGHTS = "tensorflow weights"
    FLAX_WEIGHTS = "flax weights"
    DATA = "data"
    FILES = "files"  # only those of `HubUse.patterns`


@dataclass(frozen=True)
class HubUse:
    """One call in a script, or one value of the option."""

    name: str | None  # None where the script works it out as it runs
    part: Part
    revision: str = MAIN
    patterns: tuple[str, ...] = ()  # of files that it names
    subfolder: str = ""
    variant: str = ""  # of weights, as in fp16; of a data set, its configuration
    skips_cache: bool = False  # it would not look in our cache, as with `cache_dir=`


class HubFile(BaseModel):
    path: str = Field(description="Within its repository.")
    size: int = Field(description="In bytes.")
    sha256: str = Field(description="Of its content.")


class HubSnapshot(BaseModel):
    name: str = Field(description="As the script or the option has it.")
    revision: str = Field(description="The branch, tag or commit that was asked for.")
    commit: str = Field(description="What that was when the job began. All its runs use this.")
    as_folder: bool = Field(False, description="Every run had it as a folder of that name.")
    files: list[HubFile] = Field([], description="Those that runs were given.")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def is_revision(text: str) -> bool:
    return bool(_REVISION.fullmatch(text))


def kind_and_id(name: str) -> tuple[str, str]:
    """As the hub's API takes them."""
    return "dataset" if name.startswith(DATASETS) else "model", name.removeprefix(DATASETS)


def split_option(text: str) -> tuple[str, str | None, str | None]:
    """The name, the revision and the pattern of NAME[@REVISION][:PATTERN]."""
    match = _OPTION.fullmatch(text)
    if not match or not is_name(match[1]) or not (match[2] is None or is_revision(match[2])):
        raise ValueError(
            f"{text[:100]!r} is not a name on the hub. Write it like openai-community/gpt2 or "
            "datasets/stanfordnlp/imdb, with @REVISION or :PATTERN after it if need be."
        )
    return match[1], match[2], match[3]


def _option(text: str) -> str:
    """People also paste the address of the model's page."""
    text = text.strip().strip("'\"\u2018\u2019\u201c\u201d")
    text = re.sub(r"^(?:https://)?(?:huggingface|hf)\.co/(.+?)(?:/tree/main)?/?$", r"\1", text)
    split_option(text)
    return text


HubOption = Annotated[str, Field(max_length=500), AfterValidator(_option)]
