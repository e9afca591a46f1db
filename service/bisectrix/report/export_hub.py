"""The part of an export that fetches a job's models and data sets at their pinned commits."""

import json
import os
import shlex
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from bisectrix import bundled
from bisectrix.hub.layout import layout
from bisectrix.model.job import Job
from bisectrix_runner.contract import Lock
from bisectrix_runner.environments.hub import VARIABLES, work_links
from bisectrix_runner.launch import HUB
from bisectrix_runner.obstacles import without_credentials

HUB_STAGE = f"""
FROM tools AS hub
RUN /tools/bin/python /setup/hub.py /setup/hub.json {HUB}

FROM base
COPY --from=hub {HUB} {HUB}
"""


def hub_export(job: Job, lock: Lock, endpoint: str) -> tuple[dict[str, str], str]:
    """Texts by their path in the build context, and commands for the top of run.sh."""
    endpoint = endpoint or os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    root = without_credentials(endpoint).rstrip("/")
    wanted: dict[str, dict[str, Any]] = {}
    for one in job.hub:
        for file in one.files:
            url = f"{root}/{one.name}/resolve/{one.commit}/{quote(file.path)}"
            wanted[file.sha256] = {"url": url, "sha256": file.sha256, "paths": []}
    files = layout(job.hub, job.as_run.file_names, lock.versions)
    for path, content in files.items():
        if isinstance(content, bytes):
            wanted[path] = {"text": content.decode(), "paths": [path]}
        else:
            wanted[content.sha256]["paths"].append(path)
    lines = [["export", *(f"{name}={value}" for name, value in VARIABLES.items())]]
    for name, target in work_links(map(PurePosixPath, files)).items():
        lines += [["mkdir", "-p", str(PurePosixPath(name).parent)], ["ln", "-sT", target, name]]
    texts = {
        "setup/hub.json": json.dumps([*wanted.values()], indent=2) + "\n",
        "setup/hub.py": (bundled.DOCKERFILES / "export_hub.py").read_text(),
    }
    return texts, "".join(f"{shlex.join(line)}\n" for line in lines)
