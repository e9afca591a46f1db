"""The bot: signed deliveries in, one comment for each issue out."""
