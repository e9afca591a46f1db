# /// script
# [tool.bisectrix]
# title = "Forward references fail on Python 3.12"
# source_url = "https://github.com/pydantic/pydantic/issues/9607"
# package = "pydantic"
# range = ">=1.10.8,<=1.10.22"
# python = "3.12"
# ///
from typing import Optional

import pydantic


class Link(pydantic.BaseModel):
    label: str
    after: Optional["Link"] = None


chain = Link(label="a", after={"label": "b"})
assert chain.after.label == "b"
