"""The catalog's cache on disk. Other processes share it, and any file may vanish at any time."""

import contextlib
import json
import math
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from bisectrix.model.errors import Unavailable
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.environments.cache import CATALOG, Cache

# Part of each entry's name. Raise it when entries change in shape or meaning.
_FORMAT = 3
_PRUNINGS_PER_BUDGET = 1000  # a service with a fleet builds nothing, so nothing else would prune
T = TypeVar("T")


class DiskCache:
    def __init__(self, config: RunnerConfig) -> None:
        self.root, self.config = config.cache / CATALOG, config
        self._written = 0  # bytes since the cache was last pruned
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._guard = threading.Lock()

    def lock(self, key: str) -> threading.RLock:
        """Hold it while making an entry, so that threads which want the same one make it once."""
        with self._guard:
            return self._locks.setdefault(key, threading.RLock())

    def cached(self, kind: str, key: str, make: Callable[[], T], max_age: float = math.inf) -> T:
        """The entry, made if need be. It passes through JSON, so a tuple may come back a list."""
        with self.lock(key):
            value: T | None = self.read(kind, key, max_age)
            if value is None:
                value = make()
                self.write(kind, key, value)
            return value

    def read(self, kind: str, key: str, max_age: float = math.inf) -> Any:
        """None if the entry is missing, damaged or too old."""
        path = self._entry(kind, key)
        try:
            if abs(time.time() - path.stat().st_mtime) > max_age:
                return None
            return json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, kind: str, key: str, value: object) -> None:
        """An entry only saves time, so a full disk is ignored."""
        with contextlib.suppress(Unavailable):
            self.save(self._entry(kind, key), json.dumps(value).encode())

    def save(self, path: Path, content: bytes) -> None:
        """Atomically, so that no reader sees half a file."""
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            self._written += len(content)
            if self._written > self.config.cache_budget / _PRUNINGS_PER_BUDGET:
                self._written = 0
                Cache(self.config).prune(len(content))
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)
        except OSError as error:
            raise Unavailable(
                f"Cannot write to the cache in {self.root}: {error.strerror}. Free some disk, or "
                "set BISECTRIX_CACHE to another folder."
            ) from None
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()

    def _entry(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}.{_FORMAT}.json"
