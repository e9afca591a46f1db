"""Runs a composite GitHub Action's steps, with stand-ins for those that GitHub provides."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import yaml


def steps_of(folder):
    return yaml.safe_load((folder / "action.yml").read_text())["runs"]["steps"]


def run_action(folder, temp, variables, inputs=None, skipped=()):
    """As one job, on a runner whose temporary folder is `temp`. Gives its log."""
    declared = yaml.safe_load((folder / "action.yml").read_text())["inputs"]
    values = {f"inputs.{name}": one["default"] for name, one in declared.items()}
    values |= {f"inputs.{name}": value for name, value in (inputs or {}).items()}
    values["runner.temp"] = str(temp)
    artifact, log = temp.parent / "artifact", ""

    def filled(text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda name: values[name[1]], text)

    temp.mkdir(exist_ok=True)
    for step in steps_of(folder):
        if "upload-artifact" in step.get("uses", ""):
            artifact.mkdir(exist_ok=True)
            shutil.copy(filled(step["with"]["path"]), artifact)
        elif "download-artifact" in step.get("uses", ""):
            shutil.copytree(artifact, Path(filled(step["with"]["path"])), dirs_exist_ok=True)
        elif "run" in step and step["name"] not in skipped:
            own = {name: filled(value) for name, value in step.get("env", {}).items()}
            own |= {"RUNNER_TEMP": str(temp), "GITHUB_ACTION_PATH": str(folder)}
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                env=os.environ | variables | own,
                cwd=temp,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            assert done.returncode == 0, done.stdout
            log += done.stdout
    return log
