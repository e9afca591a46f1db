"""Tasks and executors for the runner's tests."""

import hashlib
import os
import shutil
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import (
    Language,
    Lock,
    Mount,
    MountedFile,
    MountPoint,
    Needs,
    SandboxKind,
    Stage,
    Task,
    Wheel,
)
from bisectrix_runner.execute import Executor
from bisectrix_runner.sandboxes.bubblewrap import system_bubblewrap

PYTHON = "3.11"
OUR_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
MB = 1 << 20


class Bench:
    """An executor, and short ways to give it tasks."""

    def __init__(self, cache, sandbox, **config):
        self.kind = SandboxKind(sandbox)
        self.config = RunnerConfig(cache, **{"sandbox": self.kind, "min_free_disk": 0, **config})
        self.executor = Executor(self.config)
        self.progress = []
        self.cancel = threading.Event()
        self._threads = ThreadPoolExecutor(8)

    def task(self, script="", *, language=Language.PYTHON, lock=None, gpus=0, **more):
        needs = Needs(self.kind, gpus=gpus)
        return Task(textwrap.dedent(script), language, lock or Lock(PYTHON), needs, **more)

    def run(self, *script, **more):
        return self.executor.execute(self.task(*script, **more), self.progress.append, self.cancel)

    def prepare(self, **more):
        return self.executor.prepare(self.task(**more), self.progress.append, self.cancel)

    def output(self, *script, **more):
        run = self.run(*script, **more)
        assert getattr(run, "exit_code", None) == 0, run
        return run.stdout.strip()

    def start(self, *script, **more):
        return self._threads.submit(self.run, *script, **more)

    def built(self):
        return [progress.subject for progress in self.progress if progress.stage is Stage.BUILT]

    def close(self):
        self.cancel.set()
        self._threads.shutdown()
        self.executor.close()


def wheel_at(path, url=None):
    name, version = path.name.split("-")[:2]
    data = path.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    return Wheel(
        name.replace("_", "-"), version, path.name, url or path.as_uri(), digest, len(data)
    )


def lock_of(*paths, python=PYTHON):
    return Lock(python, tuple(map(wheel_at, paths)))


def mount_of(folder, files):
    """A mount of these texts or bytes by path, written into `folder`. None hides a file."""
    mounted = []
    for path, content in files.items():
        if content is None:
            mounted.append(MountedFile(path, None))
            continue
        data = content.encode() if isinstance(content, str) else content
        source = folder / hashlib.sha256(data).hexdigest()
        source.write_bytes(data)
        mounted.append(MountedFile(path, source.name, source.as_uri()))
    return Mount(MountPoint.PACKAGES, tuple(mounted))


def published(index, name, version="1.0", source="", **more):
    entry = index.add(name, version, source, **more)
    return wheel_at(index.folder / entry["filename"], index.root(entry["url"].lstrip("/")))


def python_entry(cache, version=PYTHON):
    """Fetches it if need be."""
    bench = Bench(cache, "none")
    assert bench.prepare(lock=Lock(version)) is None
    bench.close()
    return next(cache.glob(f"pythons/python-{version}-*"))


def fetched_bubblewrap(cache):
    """The cache's own bubblewrap, fetched if need be. None where the system's is used instead."""
    if system_bubblewrap():
        return None
    with closing(Bench(cache, "bubblewrap")) as bench:
        bench.executor.describe()
    return next(cache.glob("tools/bubblewrap-*"))


def seed_cache(source, cache):
    """Copies what a run needs from one cache to another, which then works without a network."""
    cache.mkdir(parents=True, exist_ok=True)
    for entry in filter(None, [python_entry(source), fetched_bubblewrap(source)]):
        copy_file = os.link if entry.stat().st_dev == cache.stat().st_dev else shutil.copy2
        copy = cache / entry.parent.name / entry.name
        shutil.copytree(entry / "root", copy / "root", symlinks=True, copy_function=copy_file)
        shutil.copy(entry / "entry.json", copy)  # not a link: it is also the entry's lock
    return cache


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def processes_with(word):
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or ())]


def sleeper(word):
    """A script that becomes a process which `processes_with(word)` finds."""
    return f"import os, sys; os.execv(sys.executable, [sys.executable, '-c', {_SLEEP!r}, {word!r}])"


_SLEEP = "import time; time.sleep(600)"
