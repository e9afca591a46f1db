"""The service over HTTP: REST for bots, pages for people, and who may use them."""

from bisectrix.http.application import create_application
from bisectrix.http.logs import configure_logs
from bisectrix.http.server import listen, run_server
from bisectrix.http.service import Service

__all__ = ["Service", "configure_logs", "create_application", "listen", "run_server"]
