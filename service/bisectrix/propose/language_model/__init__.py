"""Asks a language model for scripts. It is one more proposer, and has no other say in a job."""
