"""Has each Python that a script starts record the exception that it ends with."""

import atexit
import os
import sys

FOLDER = os.path.dirname(__file__)


def report() -> None:
    if hasattr(sys, "last_value"):
        names = {"__name__": "observer", "__file__": os.path.join(FOLDER, "observer.py")}
        with open(names["__file__"]) as file:
            exec(f"{file.read()}\nreport_as_child()", names)


sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
atexit.register(report)
