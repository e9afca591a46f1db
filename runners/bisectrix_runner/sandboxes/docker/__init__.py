"""The sandbox `docker`."""
