"""A task whose sandbox, base and environment are built, and protected from eviction."""

from dataclasses import dataclass

from bisectrix_runner.contract import Run, Task
from bisectrix_runner.environments import languages
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.environment import Environment
from bisectrix_runner.launch import Launch, Layer
from bisectrix_runner.sandboxes.interface import Root, Sandbox


@dataclass(frozen=True)
class BuiltCell:
    task: Task
    lease: Lease
    sandbox: Sandbox
    root: Root
    environment: Environment
    layers: tuple[Layer, ...]

    def launch(self, *mounts: Layer, capability: str = "") -> Launch:
        """Of the task's script. `capability` is that of its GPU."""
        task = self.task
        steps, extra = languages.steps_for(task, capability)
        return Launch(
            steps,
            self.environment.python,
            (*self.layers, extra, *mounts),
            task.limits,
            languages.work_files(task),
            task.variables,
            task.collect,
            script=task.script,
            search_for=task.search_for,
            is_timed=task.needs.alone,
        )

    def start(self, launch: Launch) -> Run:
        return self.sandbox.run(launch, self.root, self.lease.cancel)
