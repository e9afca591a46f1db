"""Rewrites knowledge/well_known.txt from a ranking of PyPI's projects by their downloads.

python scripts/write_well_known.py 2026-11 < names.txt    # one name a line, the most used first
"""

import sys
import textwrap
from pathlib import Path

from packaging.utils import canonicalize_name

COUNT = 4000
TARGET = Path(__file__).parents[1] / "service/bisectrix/knowledge/well_known.txt"

ranked = sys.stdin.read().split()[:COUNT]
# Type stubs cannot be run, and a backport's name means the standard module.
names = {
    name
    for name in map(canonicalize_name, ranked)
    if name not in sys.stdlib_module_names
    and not name.startswith(("types-", "mypy-boto3-"))
    and not name.endswith("-stubs")
}
heading = (
    f"# The {COUNT:,} most downloaded projects on PyPI, as ranked in about {sys.argv[1]}, "
    "less type stubs\n# and backports of standard modules. scripts/write_well_known.py writes this "
    "file.\n"
)
TARGET.write_text(
    heading + textwrap.fill(" ".join(sorted(names)), 100, break_on_hyphens=False) + "\n"
)
