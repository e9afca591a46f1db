"""Find the first release of a Python package in which a reproducer fails.

The public interface is the command line and the REST API; these modules are internal.
"""

__version__ = "0.1.0"
