"""What SQLite has gained since 3.34, which RHEL 9 has. See https://www.sqlite.org/changes.html."""

import re

_FUNCTIONS = (
    "a?(cos|sin|tan)h?|atan2|ceil(ing)?|degrees|exp|floor|ln|log(2|10)?|mod|pi|pow(er)?|radians"
    "|sign|sqrt|trunc|format|unixepoch|unhex|octet_length|timediff|concat(_ws)?|string_agg|if"
    r"|unistr(_quote)?|jsonb\w*|json_(error_position|pretty|array_insert)|median|percentile\w*"
)
NEWER_SQL = re.compile(
    r"\b(RETURNING|MATERIALIZED|(RIGHT|FULL)( OUTER)? JOIN|IS( NOT)? DISTINCT FROM)\b"
    r"|\bALTER TABLE \S+ (DROP|ALTER)\b|\bON CONFLICT DO UPDATE\b|\bON CONFLICT\b.*\bON CONFLICT\b"
    rf"|\) STRICT\b|->|\bPRAGMA[ _]table_list\b|'subsec|\b({_FUNCTIONS})\(",
    re.IGNORECASE | re.DOTALL,
)


def refuse_newer_sql(_connection, _cursor, statement, *_):
    """Listens to every engine of the test process."""
    found = NEWER_SQL.search(statement)
    assert not found, f"SQLite 3.34 has no {found[0]!r}: {statement}"
