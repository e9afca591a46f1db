"""The bot: signed deliveries in, one comment for each issue out."""

from bisectrix.github.bot import Bot

__all__ = ["Bot"]
