"""The only place that decides whether a run shows the bug. Start with `verdicts.py`."""
