"""Ranks the commits to compiled code by what they have in common with a failing run."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

_MOST_SUSPECTS = 5
# Each frame further from the fault counts for less, and a name of the script for less than the
# first few frames: the script also names what merely sets the scene.
_NEXT_NAME, _IN_THE_SCRIPT = 0.7, 0.3
_MESSAGE = 2.0  # the commit that wrote the very words of the error is the first to look at
_LEAST_SHARE = 0.5  # of the best score: a commit with less shares only common words
_LEAST_PHRASE = 20  # characters


def rank_suspects(
    patches: Mapping[str, str], names: Sequence[str], message: str, script: str
) -> list[str]:
    """A commit scores for each clue in its message, its paths, its hunks' headings or its lines."""
    calls = re.findall(r"[.\s](\w{4,})\(", script)[::-1]  # the last is the likeliest to fail
    weights: dict[str, float] = {}
    for first, given in ((1.0, names), (_IN_THE_SCRIPT, calls)):
        for depth, word in enumerate(dict.fromkeys(word.lower().strip("_") for word in given)):
            weights[word] = max(first * _NEXT_NAME**depth, weights.get(word, 0))
    # The parts of the message that no value is formatted into.
    parts = (part.strip().lower() for part in re.split(r"""['"`:.,\d]+""", message))
    phrases = [part for part in parts if len(part) >= _LEAST_PHRASE]
    weights |= dict.fromkeys(phrases, _MESSAGE)

    clues = {}
    for sha, patch in patches.items():
        text = patch.lower()
        words = weights.keys() & {word.strip("_") for word in set(re.findall(r"\w+", text))}
        clues[sha] = words | {phrase for phrase in phrases if phrase in text}
    # Inverse document frequency: a clue that many commits have says little about any of them.
    counts = Counter(clue for found in clues.values() for clue in found)
    scores = {
        sha: sum(weights[clue] * math.log(1 + len(clues) / counts[clue]) for clue in sorted(found))
        for sha, found in clues.items()
    }
    least = _LEAST_SHARE * max(scores.values(), default=0)
    ranked = sorted(scores, key=lambda sha: -scores[sha])
    likely = [sha for sha in ranked if scores[sha] and scores[sha] >= least]
    # With no clue at all, a handful of commits is still worth naming.
    return (likely or (ranked if len(ranked) <= _MOST_SUSPECTS else []))[:_MOST_SUSPECTS]
