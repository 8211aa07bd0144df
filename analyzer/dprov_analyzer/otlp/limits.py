"""The stated limits of what is read."""

from typing import Final

MIB: Final = 1024 * 1024

# One request over the wire, also after decompression. The OTLP specification recommends this size.
MAX_REQUEST_BYTES: Final = 64 * MIB
# One line, JSON document or protobuf message of a file. The file itself may be of any size.
MAX_MESSAGE_BYTES: Final = 256 * MIB
# Lists and maps inside one attribute value. Protobuf parsers stop at 100 nested messages and a map
# takes three, so this is the deepest value that can always be exported again.
MAX_ATTRIBUTE_DEPTH: Final = 30


def in_words(size: int) -> str:
    return f"{size // MIB} MiB" if size % MIB == 0 else f"{size:,} bytes"
