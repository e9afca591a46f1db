"""How the time to read a report grows with its size, for text made to be slow.

python benchmarks/extraction.py
"""

import time

from bisectrix.inputs.script import bounded
from bisectrix.propose import extract, to_request

bounded._is_the_child = True  # or another process would read a long report, uncounted

SMALL, LARGE = 250_000, 1_000_000
# The report, with REPEATED in place of the text that fills it up.
SHAPES = {
    "a log in a fence": ("```\nREPEATED```", "step 12 of 800: the loss is 0.25, all is well\n"),
    "sentences with versions": ("REPEATED", "It works on 1.2.3 but fails on 1.3.0. "),
    "short lines": ("REPEATED", "word\n"),
    "code with no fence": ("REPEATED", "x = f(1)\n"),
    "lost indentation": ("REPEATED", "```\n" + "if a > 1:\nb = 1\n" * 100 + "```\n"),
    "nearly assignments": ("REPEATED", "a[], " * 300 + "\n"),
    "open brackets": ("```python\nimport a\nREPEATED```", "f(\n"),
    "many fences": ("REPEATED", "```python\nimport a\n```\n"),
    "lazy quotes": ("REPEATED", "> ```\nx\n"),
    "a transcript": ("REPEATED", ">>> a.f()\n"),
    "a session with values": ("```\n>>> import a\nREPEATED```", ">>> a.f(1)\n2  # wrong\n"),
    "values in sentences": ("```\nimport a\na.f()\n```\nREPEATED", "`a.f(1)` gives `1`, not 2.\n"),
    "unclosed comments": ("REPEATED", "<!--"),
    "unclosed shell quotes": ("```\nREPEATED```", "$ echo '\n"),
    "one line of digits and dots": ("REPEATED", "1."),
    "one line of spaces": ("aREPEATEDb", " "),
}


def seconds(frame: str, unit: str, size: int) -> float:
    report = frame.replace("REPEATED", unit * (size // len(unit)))
    start = time.process_time()
    to_request(extract(report))
    return time.process_time() - start


def main() -> None:
    seconds(*SHAPES["many fences"], 100)  # loads the rules
    print("| report | 250 kB, s | 1 MB, s | ratio (linear is 4) |\n| --- | --- | --- | --- |")
    for name, shape in SHAPES.items():
        small, large = seconds(*shape, SMALL), seconds(*shape, LARGE)
        print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
