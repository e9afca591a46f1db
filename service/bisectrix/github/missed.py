"""Finds the deliveries that failed while the service was down. GitHub never tries one again.

See "REST API endpoints for GitHub App webhooks" and "... for repository webhooks" in GitHub Docs.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from pydantic import ValidationError

from bisectrix.github.client import GitHubClient, Missing, Refused
from bisectrix.github.events import EVENTS, Event, Payload, event_of
from bisectrix.settings import Settings
from bisectrix.store.database import now
from bisectrix.store.issues import IssueStore

log = logging.getLogger(__name__)
_KEPT = timedelta(days=3)  # by GitHub


def missed_events(
    settings: Settings, issues: IssueStore, client: GitHubClient
) -> Iterator[tuple[str, Event]]:
    """Each with its delivery's id, oldest first. Raises Unavailable, and can then be repeated."""
    named = {*issues.repositories(), *settings.github_auto} - {"*"}
    for hook in ["app/hook"] if client.is_app else _hooks(settings, client, named):
        try:
            for attempt in _never_accepted(client, hook):
                if issues.has_delivery(attempt["guid"]):
                    continue
                with suppress(Missing, ValidationError):  # it has just expired, or has no payload
                    whole = client.call(None, "GET", f"{hook}/deliveries/{attempt['id']}")
                    payload = Payload.model_validate(whole["request"]["payload"])
                    if event := event_of(attempt["event"], payload, settings):
                        yield attempt["guid"], event
        except Refused as error:
            log.warning("The deliveries that %s missed cannot be read: %s", hook, error)


def _never_accepted(client: GitHubClient, hook: str) -> list[dict[str, Any]]:
    def is_recent(attempt: dict[str, Any]) -> bool:
        return datetime.fromisoformat(attempt["delivered_at"]) > now() - _KEPT

    attempts = list(takewhile(is_recent, client.items(None, f"{hook}/deliveries")))
    accepted = {one["guid"] for one in attempts if 200 <= one["status_code"] < 300}
    failed = (one for one in attempts if one["event"] in EVENTS and one["guid"] not in accepted)
    return sorted(failed, key=lambda one: one["delivered_at"])


def _hooks(settings: Settings, client: GitHubClient, repositories: Collection[str]) -> list[str]:
    """With a token: our webhooks on the repositories that the bot knows, and on their owners."""
    address = f"{(settings.public_url or '').rstrip('/')}/webhooks/github"
    places = {f"repos/{name}" for name in repositories if not name.endswith("/*")}
    places |= {f"orgs/{name.partition('/')[0]}" for name in repositories}
    hooks: list[str] = []
    for place in sorted(places):
        with suppress(Refused):  # it is no organisation, or the token may not read its webhooks
            found = client.items(None, f"{place}/hooks")
            ours = (one for one in found if one["config"].get("url", "").endswith(address))
            hooks += [f"{place}/hooks/{one['id']}" for one in ours]
    if places and not hooks:
        log.warning("Missed deliveries are not looked for: the token may not read the webhooks.")
    return hooks
