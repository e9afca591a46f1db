"""The one place that wires the parts together. Each is made, and imported, when first needed."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from bisectrix.model.errors import Unavailable
from bisectrix.settings import Settings

if TYPE_CHECKING:
    from bisectrix.catalog.catalog import Catalog
    from bisectrix.client import ServiceClient
    from bisectrix.inputs.beside import Keeper
    from bisectrix.jobs.manager import Jobs
    from bisectrix.jobs.sweeps import Sweeps
    from bisectrix.store.database import Database
    from bisectrix.store.jobs import JobStore
    from bisectrix.store.tokens import TokenStore
    from bisectrix_runner.pools.pool import Pool


class App(ExitStack):
    """A context manager. Only a service, which says `serves`, uses the setting `pool`."""

    def __init__(
        self, settings: Settings, server: str | None = None, *, serves: bool = False
    ) -> None:
        super().__init__()
        self.settings = settings
        self._server, self._serves = server, serves

    @cached_property
    def client(self) -> "ServiceClient | None":
        """Of the service that `--server` names."""
        if not self._server:
            return None
        from bisectrix.client import ServiceClient

        return self.enter_context(closing(ServiceClient(self._server, self.settings.token)))

    @cached_property
    def keeper(self) -> "Keeper":
        """Nothing is opened until there is a file to keep, so a mistake is told at once."""
        from bisectrix.inputs.beside import Keeper

        keep = self.client.upload if self.client else lambda path: self.jobs.files.add(path)
        return Keeper(keep, self.settings.max_files_size)

    @cached_property
    def database(self) -> "Database":
        from bisectrix.store.database import Database

        return self.enter_context(closing(Database(self.settings.home)))

    @cached_property
    def store(self) -> "JobStore":
        """The stored jobs, for a command that runs none."""
        from bisectrix.bugs.filing import JobsAndBugs
        from bisectrix.redaction.addresses import Addresses

        return JobsAndBugs(self.database, Addresses(self.settings))

    @cached_property
    def tokens(self) -> "TokenStore":
        from bisectrix.store.tokens import TokenStore

        return TokenStore(self.database)

    @cached_property
    def catalog(self) -> "Catalog":
        from bisectrix.catalog.catalog import Catalog

        return self.enter_context(closing(Catalog(self.settings)))

    @cached_property
    def pool(self) -> "Pool":
        from bisectrix_runner.pools.local import LocalPool

        uses_ray = self._serves and self.settings.pool == "ray"
        pool = self._ray_pool() if uses_ray else LocalPool(self.settings.runner_config())
        return self.enter_context(closing(pool))

    @cached_property
    def jobs(self) -> "Jobs":
        from bisectrix.jobs.manager import Jobs

        return Jobs(self.settings, self.database, self.catalog, self.pool)

    @cached_property
    def sweeps(self) -> "Sweeps":
        from bisectrix.jobs.sweeps import Sweeps

        return Sweeps(self.settings, self.database, self.jobs, self.pool)

    def serve(self, on_ready: Callable[[str], None]) -> None:
        """Run the service until a signal stops it. `on_ready` gets its address."""
        from bisectrix.github.bot import Bot
        from bisectrix.http.application import create_application
        from bisectrix.http.server import listen, run_server
        from bisectrix.http.service import Service
        from bisectrix.http.webhook import router_for
        from bisectrix.jobs.queue.claims import claim_service
        from bisectrix.watch.watcher import Watcher

        settings, database = self.settings, self.database
        with ExitStack() as running:
            # Claimed before the port and the pool, so that a second service names its real trouble.
            with claim_service(settings.home):
                listener = running.enter_context(listen(settings))
                service = Service(settings, database, self.jobs, self.pool)
                bot = Bot(settings, database, self.jobs)
                application = create_application(service, router_for(settings, bot.inbox.store))
            running.enter_context(self.jobs.serving())
            running.enter_context(Watcher(settings, database, self.catalog, self.jobs).running())
            running.callback(self.catalog.close)  # early, so that nothing waits for the index
            running.enter_context(service.callbacks.running())
            running.enter_context(bot.working(takes_deliveries=True))
            run_server(application, listener, on_ready)

    def _ray_pool(self) -> "Pool":
        from bisectrix_runner.pools.pool import PoolError
        from bisectrix_runner.pools.ray.pool import RayPool

        settings = self.settings
        try:
            return RayPool(
                settings.runner_config(),
                address=settings.ray_address,
                host=settings.ray_host,
                port=settings.ray_port,
                token=self._ray_token(),
                state_dir=settings.home / "ray",
                patience=settings.runner_wait,
            )
        except PoolError as error:
            raise Unavailable(str(error)) from error

    def _ray_token(self) -> str:
        if self.settings.ray_token:
            return self.settings.ray_token.get_secret_value()
        path = self.settings.home / "ray-token"
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_text(secrets.token_hex(32) + "\n")
        return path.read_text().strip()
