"""What the reporter's system is tried as, when the bug does not show on ours."""

from dataclasses import replace

import pytest

from bisectrix_runner.contract import Ending, Run, SandboxKind


@pytest.mark.parametrize(
    ("theirs", "images"),
    [("Ubuntu 20.04.6 LTS (x86_64)", {"ubuntu:20.04"}), ("Ubuntu 23.10 (x86_64)", set())],
)
def test_it_is_tried_if_there_is_a_base_for_it(bench, theirs, images):
    [machine] = bench.pool.machines
    bench.pool.machines = [replace(machine, sandboxes={SandboxKind.DOCKER: "base"})]
    bench.pool.decide = lambda task: Run(Ending.EXITED, 0)
    job = bench.run(
        script="import sample\nimport os\nos.system('g++ --version')",
        reported={"environment": {"os": theirs, "gcc": "9"}},
    )
    assert (job.state, job.error) == ("done", None)
    assert any(task.base.gcc == "9" for task in bench.pool.tasks)
    assert {task.base.image for task in bench.pool.tasks} - {None, "debian:bookworm"} == images
