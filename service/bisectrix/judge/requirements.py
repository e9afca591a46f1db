"""Reads from an error which package the script lacks."""

import re
import sys

from bisectrix.judge.outcomes import Signature

_NAME = r"[A-Za-z][\w.-]{0,60}\w"
_INSTALL = re.compile(rf"pip3? install (?:-[\w-]+ )*['\"`]?({_NAME}(?:\[[\w,-]{{1,60}}\])?)")
_EXTRA = re.compile(rf"[Ii]nstall ({_NAME}) with the ['\"`]?([\w-]{{1,40}})['\"`]? extra")
_NAMED = re.compile(
    rf"No module named '(\w{{1,60}})'|(?:optional dependency|[Rr]equirement|metadata was found for"
    rf"|requires the|[Pp]lease install|The) ['\"`]?({_NAME})"
    rf"|({_NAME})['\"`]? is (?:required|not installed)"
)


def missing_package(signature: Signature) -> str | None:
    """A requirement or a module's name, for a set-up failure that names one."""
    if not signature.setup or not signature.setup.lack.startswith(("the module", "an optional")):
        return None
    # The message may go on below its first line.
    error = signature.raised.message if signature.raised else signature.message
    if extra := _EXTRA.search(error):
        return f"{extra[1]}[{extra[2]}]"
    found = _INSTALL.search(error) or _NAMED.search(error)
    name = found and next(filter(None, found.groups()))
    # What another Python has built in is a stranger's package on the index.
    is_standard = name in sys.stdlib_module_names
    return None if is_standard else name
