"""`ast.parse`, for a process with many threads."""

import ast
from contextlib import suppress

_RETRIES = 5


def parse_python(source: str, filename: str = "<unknown>") -> ast.Module:
    """Python 3.11 has one depth counter for all threads, and raises SystemError if another thread
    parses while this one collects garbage.
    """
    for _ in range(_RETRIES):
        with suppress(SystemError):
            return ast.parse(source, filename)
    return ast.parse(source, filename)
