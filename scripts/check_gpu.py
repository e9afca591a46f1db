"""Check the GPU path through the CLI, on a host with one GPU, torch, CuPy and nvcc installed.

    BISECTRIX_PREINSTALLED=/path/to/python python scripts/check_gpu.py docker|bubblewrap

It needs no network: cells are layered on the installed environment.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.wheels import build_wheel  # noqa: E402

FORKS = """
import multiprocessing
import torch

torch.cuda.is_available()
child = multiprocessing.get_context("fork").Process(target=lambda: torch.ones(1, device="cuda"))
child.start()
child.join()
assert child.exitcode == 0, "the child cannot use CUDA"
"""
USES_CUDA = """
import gpusample
import torch

assert gpusample.total(torch.full((4096,), 20.0, device="cuda")) == 81920
"""
# Half precision overflows.
TOTAL = "def total(values):\n    return values.{}().sum().item()"


def job_of(*arguments):
    command = [sys.executable, "-m", "bisectrix", *arguments, "--json", "--sandbox", sys.argv[1]]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def verdicts(job, axis):
    return {cell["axes"].get(axis): cell["verdict"] for cell in job["cells"]}


def fork_grid(work):
    (work / "forks.py").write_text(FORKS)
    axis = "env.PYTORCH_NVML_BASED_CUDA_CHECK"
    job = job_of("grid", work / "forks.py", "--axis", f"{axis}=0,1")
    return job, verdicts(job, axis) == {"0": "fail", "1": "pass"}


def cu_grid(work):
    axis, script = "env.CUDA_VISIBLE_DEVICES", ROOT / "reproducers/pytorch-125480/vector_add.cu"
    job = job_of("grid", script, "--axis", f"{axis}=0,1", "--expect", "0 0 0 0")
    return job, verdicts(job, axis) == {"0": "pass", "1": "fail"}


def bisection(work):
    for number, kind in enumerate(["float", "float", "half", "half"]):
        build_wheel(work / "wheels", "gpusample", f"1.{number}", TOTAL.format(kind))
    (work / "sums.py").write_text(USES_CUDA)
    job = job_of("bisect", work / "sums.py", "--package", "gpusample", "--index", work / "wheels")
    finding = job["finding"] or {}
    return job, (finding.get("last_good"), finding.get("first_bad")) == ("1.1", "1.2")


def two_gpus(work):
    job = job_of("bisect", ROOT / "reproducers/cupy-6569/repro.py")
    unrunnable = set(verdicts(job, "cupy").values()) == {"unrunnable"}
    return job, unrunnable and "2 GPUs" in job["finding"]["summary"]


def main():
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for check in (fork_grid, cu_grid, bisection, two_gpus):
            job, right = check(Path(folder))
            results.append(right)
            said = job["error"] or (job["finding"] or {}).get("summary") or ""
            print("right" if right else "WRONG", check.__name__, job["id"], said, job["stats"])
            for cell in job["cells"][:4]:
                print("     ", cell["axes"], cell["verdict"], cell["detail"], flush=True)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main() if len(sys.argv) == 2 else __doc__)
