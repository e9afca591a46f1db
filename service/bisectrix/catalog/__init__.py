"""Turns a request into cells, and a cell into all that is needed to run it.

`catalog.py` is the entry point. The folders, in the order of the work:

- `index/` reads the package indexes.
- `matrix/` expands a request into its releases and cells (`Catalog.survey`).
- `lock/` resolves requirements to exact wheels.
- `plan/` gives one cell its lock, base and GPU (`Catalog.plan`).
"""
