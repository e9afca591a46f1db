"""Releases, locks, and what is known of valid combinations."""

from bisectrix.catalog.builds import BuildWheel
from bisectrix.catalog.catalog import Catalog

__all__ = ["BuildWheel", "Catalog"]
