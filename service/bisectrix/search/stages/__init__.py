"""The stages of a search. `search/steps.py` has their order."""
