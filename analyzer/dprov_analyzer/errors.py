"""Every error that the analyzer raises on purpose. The message is written for the user."""


class DprovError(Exception):
    """The base class. The command prints the message and exits with 2."""


class InputError(DprovError):
    """Bytes or a file that cannot be read as spans."""


class LimitError(InputError):
    """Input past a stated limit of size or nesting."""


class SettingsError(DprovError):
    """A settings, rules or baseline file, or an option, that is not valid."""


class RefError(DprovError):
    """A REF that names nothing, or more than one run."""


class QueryError(DprovError):
    """A query that cannot be parsed or is past a limit."""


class QuerySyntaxError(QueryError):
    """A query that cannot be parsed at `column` of `line`."""

    def __init__(self, reason: str, line: str, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"{self.reason}\n  {self.line}\n  {' ' * self.column}^"


class StoreError(DprovError):
    """A store that cannot be opened, read or written."""


class StoreUnavailableError(StoreError):
    """A write that may succeed later: the store is locked, or its disk is full."""


class ServerError(DprovError):
    """A server that cannot start, or cannot be reached."""
