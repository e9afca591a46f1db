"""Before Python 3.11.5, as in Debian 12, `(?:ab)*+` keeps the start of a repeat that failed.

`(?>ab)*+` means the same, and is right on every Python.
"""

import importlib
import re
from pathlib import Path
from re import _parser

import bisectrix

SOURCE = Path(bisectrix.__file__).parent
SAFE = {_parser.ATOMIC_GROUP, _parser.ANY, _parser.IN, _parser.LITERAL, _parser.NOT_LITERAL}


def is_affected(node):
    if isinstance(node, tuple) and node and node[0] is _parser.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) > 1 or body[0][0] not in SAFE:
            return True
    return isinstance(node, _parser.SubPattern | tuple | list) and any(map(is_affected, node))


def test_a_group_that_is_repeated_possessively_is_atomic():
    assert is_affected(_parser.parse("x|(y(?:ab)*+)"))
    files = [one for one in SOURCE.rglob("*.py") if re.search(r"[*+?}]\+", one.read_text())]
    names = (".".join(one.relative_to(SOURCE.parent).with_suffix("").parts) for one in files)
    values = [one for name in names for one in vars(importlib.import_module(name)).values()]
    patterns = [one for one in values if isinstance(one, re.Pattern)]
    assert len(patterns) > 100
    assert [one for one in patterns if is_affected(_parser.parse(one.pattern, one.flags))] == []
