"""What a row may hold, so that a command can be given it."""

import json
import os
from typing import Any, Final

from dprov_analyzer.errors import SettingsError

# Linux takes no longer argument or variable, counting its name and the NUL that ends it.
MAX_VALUE_BYTES: Final = 2**17 - 32
# It also goes into OTEL_RESOURCE_ATTRIBUTES, escaped, and into every report.
MAX_ID_CHARS: Final = 1_000


def cell_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def json_line(value: Any) -> str:
    """In ASCII, so that no reader finds a line break or a wrong encoding in it."""
    return json.dumps(value) + "\n"


def passable(text: str, what: str) -> str:
    """Return the text if it can be a command's argument or variable. Raise SettingsError if not."""
    if "\0" in text:
        raise SettingsError(f"{what} holds a NUL character, which no command can be given")
    try:
        size = max(len(text.encode()), len(os.fsencode(text)))
    except UnicodeEncodeError as error:
        raise SettingsError(
            f"{what} holds {text[error.start]!a}, which is not {error.encoding} text"
        ) from None
    if size > MAX_VALUE_BYTES:
        raise SettingsError(
            f"{what} is over the limit of {MAX_VALUE_BYTES:,} bytes. Keep long text in a file, and name that"
        )
    return text
