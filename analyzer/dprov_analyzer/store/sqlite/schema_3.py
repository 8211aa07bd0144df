"""From the second schema to the third. Every run is derived again, and keeps its rows until then."""

from typing import Final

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

THIRD: Final = (*_EXCERPTS, "UPDATE traces SET behind = TRUE")
