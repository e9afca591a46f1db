"""Does the service's memory stay flat while it takes a large file?

    python benchmarks/attachments.py [--size 500M] [--sandbox docker]

A service goes through each step with a file of 10 MB, and another with the large one. Its peak
memory is the kernel's own count, set back before each step. Exits with 1 if a step's peak grows by
more than a tenth of the file. Needs five times the file's size on disk.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bisectrix.model.sizes import parse_size
from bisectrix.settings import Settings

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.service import BISECTRIX, Service
from tests.support.wheels import build_wheel

SCRIPT = """\
import hashlib, toy
with open("data (1).bin", "rb") as file:
    assert hashlib.file_digest(file, "sha256").hexdigest() == {!r}
"""


def steps(service: Service, path: Path) -> Iterator[str]:
    """Gives each step's name once it is done."""
    client = service.client
    with path.open("rb") as file:
        sha256 = client.post("/api/v1/files", content=file).raise_for_status().json()["sha256"]
    yield "upload over REST"
    with path.open("rb") as file:
        page = client.post("/new/preview", files={"files": (path.name, file)})
    assert sha256 in page.raise_for_status().text
    yield "upload in the form"
    options = {"attachments": {path.name: sha256}, "axes": {"toy": ["1.0"]}, "python": "3.11"}
    job = service.run(SCRIPT.format(sha256), **options)
    assert [cell["verdict"] for cell in job["cells"]] == ["pass"], job["cells"]
    yield "a job that reads it"
    export = f"/api/v1/jobs/{job['id']}/cells/{job['cells'][0]['number']}/export.tar.gz"
    with client.stream("GET", export) as answer:
        assert sum(map(len, answer.iter_raw())) > path.stat().st_size
    yield "export over REST"
    restored = path.with_name("restored")
    restored.mkdir()
    backup = [BISECTRIX, "backup", restored / "bisectrix.db"]
    subprocess.run(backup, env=service.environment, check=True, capture_output=True)
    service.stop()
    service.settings["home"] = restored
    service.start()
    assert (restored / "files" / sha256).stat().st_size == path.stat().st_size
    yield "start from its backup"


def peaks(service: Service, folder: Path, size: int) -> dict[str, int]:
    folder.mkdir()
    with (path := folder / "data (1).bin").open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(size >> 20))
    found = {}
    for step in steps(service, path):
        process = Path(f"/proc/{service.process.pid}")
        found[step] = int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) << 10
        (process / "clear_refs").write_text("5")  # sets the peak back to the present size
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=parse_size, default="500M")
    parser.add_argument("--sandbox", default="auto")
    arguments = parser.parse_args()
    found = []
    for size in (10 << 20, arguments.size):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            build_wheel(folder / "wheels", "toy", "1.0")
            settings = {"index": folder / "wheels", "sandbox": arguments.sandbox}
            with Service(folder / "home", Settings().cache, **settings) as service:
                found.append(peaks(service, folder / "files", size))
    small, large = found
    print(f"{'peak memory in MB, with':24}{'10 MB':>8}{arguments.size >> 20:>5} MB{'ratio':>8}")
    for step, peak in large.items():
        print(f"{step:24}{small[step] >> 20:8}{peak >> 20:8}{peak / small[step]:8.2f}")
    return int(any(large[step] - small[step] > arguments.size / 10 for step in large))


if __name__ == "__main__":
    sys.exit(main())
