"""Renders templates, with the filters and globals that all of them share."""

import functools
import json
import re
import secrets
import zlib
from datetime import UTC, datetime
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bisectrix import __version__
from bisectrix.bundled import WEB
from bisectrix.http.pages.highlighting import highlighted
from bisectrix.http.pages.messages import headline, with_labels
from bisectrix.http.visit import Visit
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.options import OPTIONS
from bisectrix.model.sizes import format_size
from bisectrix.model.wording import counted
from bisectrix.report import conditions, words

_SPANS = ((86400, "day"), (3600, "hour"), (60, "minute"))


def page(visit: Visit, template: str, status: int = 200, **values: object) -> HTMLResponse:
    request = visit.request
    # None: not signed in. False: not looked up, as on a path that has no route.
    caller = getattr(request.state, "caller", False)
    path, query = request.scope["path"], urlencode(request.query_params.multi_items())
    here = f"{path}?{query}" if query else path
    text = _templates.get_template(template).render(user=caller, path=path, here=here, **values)
    return HTMLResponse(text, status)


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if seconds > 30 * 86400:
        return f"{moment:%Y-%m-%d}"
    spans = (counted(int(seconds // span), unit) for span, unit in _SPANS if seconds >= span)
    return next((f"{span} ago" for span in spans), "just now")


@functools.cache
def _static(name: str) -> str:
    return f"/static/{name}?v={zlib.crc32((WEB / 'static' / name).read_bytes()):x}"


def _shown(value: object) -> object:
    """Every text loses its colour and control codes. What is already markup is left alone."""
    return words.plain(value) if type(value) is str and not value.isprintable() else value


_templates = Environment(
    loader=FileSystemLoader(WEB / "templates"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=_shown,
)
_templates.globals |= {
    "words": words,
    "conditions": conditions,
    "static": _static,
    "headline": headline,
    "version": __version__,
    "labels": {name: option.use.label for name, option in OPTIONS.items()},
    "platform_axes": PLATFORM_AXES,
    "random_key": secrets.token_hex,
}
_templates.filters |= {
    "duration": _duration,
    "ago": _ago,
    "without_keys": functools.partial(re.compile(r"\b[0-9a-f]{32}\b").sub, "an environment"),
    "with_labels": with_labels,
    "highlighted": highlighted,
    "json": functools.partial(json.dumps, indent=2, ensure_ascii=False),
    "size": format_size,
    "counted": counted,
}
