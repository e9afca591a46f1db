"""Pairs each script that a report may mean with each symptom, for runs to choose from."""
