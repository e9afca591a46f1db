"""A small package whose `total` is right or wrong by release, and a report of that."""

SOURCES = {
    "pass": "def total(numbers):\n    return sum(numbers)",
    "fail": "def total(numbers):\n    return sum(numbers) + 1",
    "other": "def total(numbers):\n    raise KeyError('something else')",
}
SCRIPT = 'import widget\n\nassert widget.total([1, 2]) == 3, "wrong total"\n'
REPORT = f"""\
This worked in widget 1.0 and fails in widget 1.1.

```python
{SCRIPT}```

```
Traceback (most recent call last):
  File "/home/me/try.py", line 3, in <module>
    assert widget.total([1, 2]) == 3, "wrong total"
AssertionError: wrong total
```
"""


def publish(index, history, **more):
    """`history` is as in "1.0 pass, 1.1 fail". A fixed date keeps the Python the same."""
    for entry in history.split(", "):
        version, verdict = entry.split()
        index.add("widget", version, SOURCES[verdict], uploaded="2023-06-01", **more)
