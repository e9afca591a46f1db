"""Exit codes, which scripts rely on."""

from enum import IntEnum


class Exit(IntEnum):
    ANSWER = 0
    NO_ANSWER = 1
    BAD_INPUT = 2
    INTERRUPTED = 130
