"""The result of reading a bug report. Its fields are public: only add to them."""

from pydantic import BaseModel, Field

from bisectrix.model.reading import Passage, PossiblePackage, Reading
from bisectrix_runner.contract import Language


class Extraction(BaseModel):
    runnable: bool
    why_not: str | None = Field(None, description="What the report seems to lack.")
    question: str | None = Field(None, description="What to ask the reporter about that.")
    language: Language | None = None
    script: str | None = None
    package: str | None = None
    good: str | None = None
    bad: str | None = None
    python: str | None = None
    cuda: str | None = None
    gpus: int = 0
    env: dict[str, str] = {}
    error: str | None = None
    repairs: list[str] = []
    alternatives: list[str] = Field([], description="Other plausible repairs of the script.")
    requirements: list[str] = Field([], description="Other packages, as the reporter had them.")
    files: dict[str, str] = Field({}, description="Other files that the report spells out.")
    environment: dict[str, str] = Field(
        {}, description="The reporter's os, gcc, gpu, driver, python, cuda and package versions."
    )
    title: str | None = None
    command: str | None = Field(
        None, description="How to start the script, where it takes a launcher, flags or arguments."
    )
    readings: list[Reading] = Field([], description="What a job tries, the likeliest first.")
    releases: list[str] = Field([], description="Other releases of the package that it names.")
    packages: list[PossiblePackage] = Field(
        [], description="That it may be about, likeliest first."
    )
    pins: list[str] = Field([], exclude=True, repr=False)
    passages: list[Passage] = Field([], exclude=True, repr=False)
    text: str = Field("", exclude=True, repr=False)
