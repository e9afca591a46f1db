"""Checks addresses, tokens and versions first: a bad one makes Ray retry for minutes or crash."""

import ipaddress
import platform
import socket
import sys
import time
from collections.abc import Mapping
from importlib import metadata
from urllib.parse import urlsplit

from bisectrix_runner import contract
from bisectrix_runner.pools.pool import PoolError

Versions = Mapping[str, str]
CONTRACT = "Bisectrix contract"
_DEFAULT_PORT = 6379
_SHORTEST_TOKEN = 16


def parse_address(text: str) -> tuple[str, int]:
    text = text.strip()
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.netloc == text and parts.port != 0 and "@" not in text:
            parts.hostname.encode("idna")
            return parts.hostname, parts.port or _DEFAULT_PORT
    except ValueError:
        pass
    raise PoolError(
        f"{text!r} is not a cluster's address. Give the service's ray_host and ray_port, "
        f"as in 10.0.0.5:{_DEFAULT_PORT}."
    )


def checked_token(token: str) -> str:
    token = token.strip()
    if len(token) < _SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token):
        raise PoolError(
            f"The cluster's token must be at least {_SHORTEST_TOKEN} ASCII characters with no "
            "space. Use the one in the file ray-token in the service's home."
        )
    return token


def reach(address: tuple[str, int], host: str | None) -> tuple[str, tuple[str, int]]:
    """Connects once. Returns this machine's IP address (`host` if given) and the cluster's."""
    try:
        with socket.create_connection(address, timeout=3) as connection:
            own, cluster = connection.getsockname()[0], connection.getpeername()[:2]
    except OSError as error:
        raise PoolError(
            f"No cluster answers at {address[0]} port {address[1]} ({error}). Check that it is "
            "up, that its ray_host is this address, and that no firewall is in the way."
        ) from None
    return own_address(host) if host else own, cluster


def own_address(host: str) -> str:
    hint = "Set BISECTRIX_RAY_HOST to the one address at which other machines reach this one."
    try:
        family, *_, place = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(place, family=family).close()
    except (OSError, UnicodeError) as error:
        raise PoolError(f"{host} is not an address of this machine ({error}). {hint}") from None
    if ipaddress.ip_address(place[0]).is_unspecified:
        raise PoolError(f"Runners cannot call back to {host}. {hint}")
    return str(place[0])


def check_port(host: str, port: int) -> None:
    """Waits a moment, since the cluster of a service that was just killed may still hold it."""
    deadline = time.monotonic() + 2
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    while True:
        try:
            socket.create_server((host, port), family=family).close()
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise PoolError(
                    f"The cluster cannot listen on {host} port {port} ({error.strerror}). Stop "
                    "what holds it, or choose another with BISECTRIX_RAY_PORT."
                ) from None
        time.sleep(0.1)


def own_versions() -> Versions:
    try:
        ray = metadata.version("ray")
    except metadata.PackageNotFoundError:
        raise PoolError(
            "Many machines need Ray, which is not installed. Run `pip install '.[ray]'` in a clone."
        ) from None
    return {
        CONTRACT: str(contract.CONTRACT_VERSION),
        "Ray": ray,
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "the processor": platform.machine(),  # the service chooses wheels for its own
    }


def why_incompatible(name: str, runner: Versions, service: Versions) -> str | None:
    parts = [part for part in service if runner.get(part) != service[part]]
    if not parts:
        return None
    has = " and ".join(f"{part} {runner.get(part, 'unknown')}" for part in parts)
    wanted = " and ".join(f"{part} {service[part]}" for part in parts)
    return (
        f"The runner {name} has {has}, and the service has {wanted}. Install the service's "
        f"release of bisectrix[ray] on the runner, with Ray {service['Ray']} and "
        f"Python {service['Python']}."
    )
