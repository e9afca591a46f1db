"""The service's log: one line for each event, with no secret in it."""

import json
import logging
import re
from datetime import UTC, datetime

from pydantic import SecretStr

from bisectrix.redaction.addresses import Addresses
from bisectrix.settings import Settings
from bisectrix.store.tokens import TOKEN_PREFIX

_TOKEN = rf"{TOKEN_PREFIX}[0-9a-f]{{16,}}"


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        own = (one.get_secret_value().strip() for _, one in settings if isinstance(one, SecretStr))
        self._secret = re.compile("|".join([_TOKEN, *map(re.escape, filter(None, own))]))
        self._addresses = Addresses(settings)
        self._as_json = settings.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        for name, value in fields.items():
            if isinstance(value, str):
                fields[name] = self._secret.sub("***", self._addresses.without_credentials(value))
        if self._as_json:
            return json.dumps(fields)
        exception = fields.pop("exception", "")
        start = [fields.pop(name) for name in ("time", "level", "logger", "message")]
        line = " ".join([*start, *(f"{name}={value!r}" for name, value in fields.items())])
        return f"{line}\n{exception}".strip()


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for ours in ("bisectrix", "bisectrix_runner"):
        logging.getLogger(ours).setLevel(logging.INFO)
