"""From the second schema to the third. Every run is derived again, and keeps its rows until then."""

from typing import Final

_REQUESTS: Final = (
    # The log that `sql/requests.py` describes. What changes is kept apart from the large values.
    """CREATE TABLE requests (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        received_ns INTEGER NOT NULL,
        writer INTEGER NOT NULL,
        size INTEGER NOT NULL,
        largest_piece INTEGER NOT NULL,
        waiting BLOB NOT NULL
    )""",
    "CREATE TABLE request_bodies (key INTEGER PRIMARY KEY, traces BLOB NOT NULL, data BLOB NOT NULL)",
    # Deriving the trace has failed again and again.
    "ALTER TABLE traces ADD COLUMN underivable INTEGER NOT NULL DEFAULT 0",
)
_EXCERPTS: Final = (
    # What the list of runs shows and searches.
    """CREATE TABLE excerpts (
        trace INTEGER NOT NULL,
        ordinal INTEGER NOT NULL,
        input TEXT NOT NULL,
        answer TEXT NOT NULL,
        words TEXT NOT NULL,
        returned_error INTEGER NOT NULL,
        PRIMARY KEY (trace, ordinal)
    )""",
    """CREATE TRIGGER run_excerpt_deleted AFTER DELETE ON runs BEGIN
        DELETE FROM excerpts WHERE trace = old.trace AND ordinal = old.ordinal;
    END""",
)

THIRD: Final = (*_REQUESTS, *_EXCERPTS, "UPDATE traces SET behind = TRUE")
