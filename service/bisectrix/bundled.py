"""Where the templates, base tables and examples are, in a wheel and in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

WEB = _ROOT / "web"
DOCKERFILES = _ROOT / "dockerfiles"
REPRODUCERS = _ROOT / "reproducers"
