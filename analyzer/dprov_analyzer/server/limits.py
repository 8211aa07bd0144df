"""How much the server takes on at once. The limits that files share are in `otlp.limits`."""

from typing import Final

# Tiny spans would fit over a million in one body, and hold up every other export for minutes.
MAX_REQUEST_SPANS: Final = 500_000
MAX_CONCURRENT_EXPORTS: Final = 64
# Bodies that have been received and wait to be stored.
MAX_BACKLOG_BYTES: Final = 128 * 1024 * 1024
# The Collector gives up on a gRPC attempt after 5 seconds, so a later answer helps nobody.
MAX_BACKLOG_SECONDS: Final = 5.0
# How long a sender may fall silent in the middle of a body.
MAX_SILENCE_SECONDS: Final = 20.0
# Requests to the API and the UI.
MAX_CONCURRENT_READS: Final = 32
MAX_QUERY_BODY_BYTES: Final = 1024 * 1024
# The URL and the headers of one request.
MAX_HEADER_BYTES: Final = 128 * 1024
# The Python exporter drops a batch at once if the wait would take it past its 10-second deadline.
RETRY_AFTER_SECONDS: Final = 1
DRAIN_SECONDS: Final = 20
