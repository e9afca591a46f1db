"""A script that takes a GPU if there is one, and runs that were given a GPU and did not use it."""

from dataclasses import replace

import pytest

from bisectrix_runner.contract import GPU_CONTROL, GPU_USED, Ending, NoRun, Obstacle, Run
from tests.support.fake_executor import a_runner

SCRIPT = "import sample\nsample.check('cuda' if sample.cuda.is_available() else 'cpu')"
HALF = "RuntimeError: not implemented for Half"


@pytest.fixture
def play(bench):
    """Has a letter for each of the four releases, on the CPU and on a GPU.

    p passes, f fails, h fails otherwise, i passes and leaves its GPU idle, u is unrunnable, and
    c prints "wrong" in a cell whose control fails.
    """

    def play(cpu, gpu=None, **options):
        def decide(task):
            letter = (gpu if task.needs.gpus else cpu)[int(task.lock.versions["sample"][-1])]
            if letter == "u":
                return NoRun(Obstacle.UNRUNNABLE, "This torch has no kernels. Try another CUDA.")
            run = {"f": bench.pool.failure(), "h": bench.pool.failure(HALF)}.get(letter)
            run = run or Run(Ending.EXITED, 0, stdout="wrong" * (letter == "c"))
            facts = {"gpu": "H100", GPU_USED: "no" if letter == "i" else "yes"}
            facts |= {GPU_CONTROL: "It has no cuDNN."} if letter == "c" else {}
            return replace(run, facts=facts) if task.needs.gpus else run

        bench.pool.decide = decide
        bench.pool.machines = [a_runner(slots=2, gpus=["H100"] * bool(gpu), driver="580.65")]
        return bench.run(**{"script": SCRIPT, **options})

    return play


@pytest.mark.parametrize(
    ("cpu", "gpu", "first_bad", "device", "gpus", "said"),
    [
        ("pppp", "ppff", "1.2", ["any"], 1, "It shows only on a GPU."),
        ("pppp", "ffff", "1.0", ["any"], 1, "It shows only on a GPU."),
        ("pppp", "ppfu", "1.2", ["any"], 1, "It shows only on a GPU."),
        ("ppff", "ppff", "1.2", None, None, "on the CPU too."),
        ("pffp", "pffp", "1.1", None, 1, "on the CPU too."),
        ("pfpp", "pppp", "1.1", ["none"], None, "It shows only on the CPU."),
        ("hhhh", "pffp", "1.1", None, 1, "on the CPU it could not be judged"),
        ("ppff", "hhhh", "1.2", None, None, "on a GPU it could not be judged"),
        ("ppff", "iiii", "1.2", None, None, "given a GPU, and never used it"),
        ("ppff", None, "1.2", None, None, "Only the CPU was tried"),
    ],
)
def test_the_device_is_a_condition(play, cpu, gpu, first_bad, device, gpus, said):
    job = play(cpu, gpu)
    finding = job.finding
    assert (finding.first_bad, finding.conditions.get("gpu")) == (first_bad, device)
    assert said in " ".join([finding.summary, *finding.notes])
    assert job.as_run.gpus == gpus


@pytest.mark.parametrize(
    ("gpu", "said"),
    [
        (None, "Only the CPU was tried, though the script would use a GPU."),
        ("iiii", "Only the CPU was tried: the script was given a GPU, and never used it."),
        ("uuuu", "could not be run on a GPU. This torch has no kernels."),
        ("pppp", "on the CPU."),
    ],
)
def test_a_bug_that_does_not_show_says_which_devices_were_tried(play, gpu, said):
    finding = play("pppp", gpu).finding
    assert finding.kind == "not_reproduced" and finding.summary.endswith(said)


def test_the_request_can_fix_the_device(play, bench):
    job = play("pppp", "ppff", gpus=0)
    assert job.finding.kind == "not_reproduced" and "Only the CPU" not in job.finding.summary
    assert not any(task.needs.gpus for task in bench.pool.tasks)


def test_a_grid_takes_a_gpu_if_there_is_one_and_else_says_so(play):
    axes = {"sample": ["1.1", "1.2"]}
    assert "Only the CPU was tried" in play("pppp", axes=axes).notes[-1]
    cells = play("pppp", "ppff", axes=axes).cells
    assert {cell.axes["sample"]: cell.verdict for cell in cells} == {"1.1": "pass", "1.2": "fail"}


def test_a_pass_that_left_its_gpu_idle_does_not_make_a_release_good(play):
    job = play(None, "iiff", gpus=1)
    assert (job.finding.kind, job.finding.last_good) == ("never_worked", None)
    idle = [cell for cell in job.cells if cell.axes["sample"] < "1.2"]
    assert idle and all(c.verdict == "other" and "never used its GPU" in c.detail for c in idle)


def test_idle_gpus_are_mentioned_where_no_run_shows_the_bug(play):
    job = play(None, "iiii", gpus=1)
    assert "says nothing about CUDA" in job.finding.notes[0]
    assert all(cell.verdict == "pass" and "never used" in cell.detail for cell in job.cells)


def test_wrong_output_is_not_believed_where_the_control_fails(play):
    job = play(None, "ppcc", gpus=1, expect="wrong")
    assert job.finding.first_bad is None
    assert {c.detail for c in job.cells if c.verdict == "other"} == {"It has no cuDNN."}
