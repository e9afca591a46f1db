"""Carries a connection from the service to a runner's agent, through an actor on its node."""

import asyncio
import itertools
import os
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bisectrix_runner.pools.ray.process import AGENT_VARIABLE

_PIECE = 1 << 20


class Relay:
    """The actor. It runs nothing itself, so killing it only makes the agent cancel its calls."""

    def __init__(self) -> None:
        self._calls: dict[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def open(self, call: int) -> None:
        path = os.environ[AGENT_VARIABLE]
        self._calls[call] = await asyncio.open_unix_connection(path, limit=_PIECE)

    async def send(self, call: int, data: bytes) -> None:
        with suppress(KeyError, OSError):  # `receive` reports the end
            writer = self._calls[call][1]
            writer.write(data)
            await writer.drain()

    async def receive(self, call: int) -> bytes:
        with suppress(KeyError, OSError):
            return await self._calls[call][0].read(_PIECE)
        return b""

    async def close(self, call: int) -> None:
        self._calls.pop(call)[1].close()


class Gateway:
    """A Unix socket. A connection's first line is a node's id; the rest goes to that node."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._actor: Any = ray.remote(Relay)
        self._relays: dict[str, Any] = {}
        self._calls = itertools.count()

    async def open(self) -> None:
        self._server = await asyncio.start_unix_server(
            self._carry, self.path, limit=_PIECE, backlog=4096
        )

    def keep(self, nodes: frozenset[str]) -> None:
        for node in self._relays.keys() - nodes:
            del self._relays[node]

    def _relay(self, node: str) -> Any:
        if node not in self._relays:
            self._relays[node] = self._actor.options(
                num_cpus=0,
                max_concurrency=10_000,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
            ).remote()
        return self._relays[node]

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        node, call = (await reader.readline()).decode().strip(), next(self._calls)
        relay = self._relay(node)

        async def outward() -> None:
            with suppress(ConnectionError):
                while data := await reader.read(_PIECE):
                    await relay.send.remote(call, data)
            await relay.close.remote(call)

        async def inward() -> None:
            with suppress(ConnectionError):
                while data := await relay.receive.remote(call):
                    writer.write(data)
                    await writer.drain()
            writer.close()

        try:
            await relay.open.remote(call)
            await asyncio.gather(outward(), inward())
        except RayError:
            # Bytes may be missing from any of its calls now. The next call gets a new relay.
            if self._relays.get(node) is relay:
                traceback.print_exc(limit=0)
                ray.kill(self._relays.pop(node))
        finally:
            writer.close()
