"""Who a note is for. A plain string is for everyone, and may be posted in a public thread."""

from collections.abc import Iterable


class ForOperator(str):
    """A note about the operator's flags, settings or machines. Comments and visitors never get it.

    Put it among the `notes` of a finding or a job, which then lists it in `operator_notes` too.
    Formatting or joining it gives a plain string, so mark the finished sentence.
    """

    __slots__ = ()


def joined(*sentences: str) -> str:
    """For the operator if any of them is."""
    text = " ".join(sentences)
    return ForOperator(text) if operator_notes(sentences) else text


def operator_notes(notes: Iterable[str]) -> list[str]:
    return [str(note) for note in notes if isinstance(note, ForOperator)]
