"""The sandbox `docker`."""

from bisectrix_runner.sandboxes.docker.containers import Docker, sweep_containers

__all__ = ["Docker", "sweep_containers"]
