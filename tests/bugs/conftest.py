from tests.store.conftest import database, empty_home  # noqa: F401
