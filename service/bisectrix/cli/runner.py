"""`bisectrix runner`: adds this machine to a service's pool."""

import logging
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bisectrix.cli.options import flag
from bisectrix.model.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from bisectrix.settings import Settings
    from bisectrix_runner.contract import Runner

log = logging.getLogger(__name__)
_LONGEST_NAME = 100
_LONGEST_TOKEN = 4096
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def runner(
    join: Annotated[
        str | None, flag("--join ADDRESS", "The service's cluster, as HOST or HOST:PORT.")
    ] = None,
    name: Annotated[
        str | None, flag("--name", "What the service calls it. Default: the host's name.")
    ] = None,
    slots: Annotated[int | None, flag("--slots", "Runs at once. Default: by its size.")] = None,
    sandbox: Annotated[str | None, flag("--sandbox", "auto, docker, bubblewrap or none.")] = None,
    token_file: Annotated[
        Path | None,
        flag("--token-file", "A file with the cluster's token. Default: BISECTRIX_RAY_TOKEN."),
    ] = None,
    host: Annotated[
        str | None, flag("--host", "The address at which the service reaches this machine.")
    ] = None,
) -> None:
    """Add this machine to a service's pool. Ctrl-C lets its runs end; a second one stops them."""
    from bisectrix.settings import load_settings
    from bisectrix_runner.pools.pool import PoolError
    from bisectrix_runner.pools.ray.agent import Agent

    settings = load_settings(ray_address=join, slots=slots, sandbox=sandbox)
    if not settings.ray_address:
        raise BadInput("Say which service to work for, as in `--join 10.0.0.5:6379`.", "join")
    if name is not None and not (
        name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME
    ):
        raise BadInput(f"--name takes 1 to {_LONGEST_NAME} printable characters.", "name")
    config = replace(settings.runner_config(), name=(name or "").strip())
    token = _token(settings, token_file)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%F %T", force=True)
    for logger in (log, logging.getLogger("bisectrix_runner")):
        logger.setLevel(logging.INFO)
    try:
        agent = Agent(config, address=settings.ray_address, token=token, host=host)
    except PoolError as error:
        raise BadInput(str(error)) from None

    def drain(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, lambda *_: agent.leave())
        agent.drain()
        log.info("Draining: the runs in progress will finish. Signal again to leave at once.")

    for number in _SIGNALS:
        signal.signal(number, drain)
    log.info("%s", _description(agent.runner))
    try:
        agent.serve()
    except PoolError as error:
        raise Unavailable(str(error)) from None
    log.info("Left the pool.")


def _token(settings: "Settings", file: Path | None) -> str:
    if file is None and settings.ray_token:
        return settings.ray_token.get_secret_value()
    # On the service's machine, the service's own file is used.
    path = file or settings.home / "ray-token"
    try:
        with path.expanduser().open(encoding="utf-8-sig", errors="replace") as text:
            return text.read(_LONGEST_TOKEN)
    except OSError as error:
        raise BadInput(
            f"The cluster's token cannot be read from {path} ({error.strerror}). Copy the file "
            "ray-token from the service's home and name it with --token-file, or put its content "
            "in BISECTRIX_RAY_TOKEN."
        ) from None


def _description(machine: "Runner") -> str:
    kinds = Counter(gpu.name for gpu in machine.gpus)
    gpus = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    return (
        f"Runner {machine.name}: {machine.slots} slot{'s' * (machine.slots > 1)}; "
        f"{' and '.join(machine.sandboxes)}; "
        f"{f'{gpus} with driver {machine.driver}' if gpus else 'no GPU'}; "
        f"{machine.free_disk / 2**30:.0f} GiB of disk free."
    )
