"""Which errors a sender should retry and which are final, in the terms of both protocols."""

import logging
from dataclasses import dataclass

from dprov_analyzer.errors import DprovError, LimitError, RefError, StoreError
from dprov_analyzer.figures import shorten

logger = logging.getLogger("dprov.server")

# gRPC carries the message in a header, percent-encoded, and clients may refuse 8 KiB of those.
_MAX_MESSAGE_CHARACTERS = 400


class BusyError(DprovError):
    """The server is behind, or stopping."""


class MediaTypeError(DprovError):
    """A body of a type that the route does not read."""


class TokenError(DprovError):
    """A request without the right token."""


class ForbiddenError(TokenError):
    """A request whose token is for something else."""


class ForeignRequestError(DprovError):
    """A request that was meant for another host, or that a page from elsewhere made."""


@dataclass(frozen=True)
class Refusal:
    http_status: int
    # The name of a gRPC status code.
    code: str
    message: str

    @property
    def retryable(self) -> bool:
        return self.code == "UNAVAILABLE"


# The first match counts. Older Python exporters do not retry 429, so 503 stands for every error to retry.
# That includes a damaged store: the spans are sound, and a queue should keep them until it is mended.
_STATUSES: tuple[tuple[type[DprovError], int, str], ...] = (
    (BusyError, 503, "UNAVAILABLE"),
    (StoreError, 503, "UNAVAILABLE"),
    (LimitError, 413, "RESOURCE_EXHAUSTED"),
    (RefError, 404, "NOT_FOUND"),
    (MediaTypeError, 415, "INVALID_ARGUMENT"),
    (ForbiddenError, 403, "PERMISSION_DENIED"),
    (TokenError, 401, "UNAUTHENTICATED"),
    (ForeignRequestError, 403, "PERMISSION_DENIED"),
    (DprovError, 400, "INVALID_ARGUMENT"),
)


def refusal_for(error: Exception) -> Refusal:
    for kind, http_status, code in _STATUSES:
        if isinstance(error, kind):
            return Refusal(http_status, code, shorten(str(error), _MAX_MESSAGE_CHARACTERS))
    if isinstance(error, MemoryError):
        return Refusal(503, "UNAVAILABLE", "the analyzer is out of memory")
    logger.error("A request failed on a fault in the analyzer", exc_info=error)
    return Refusal(500, "INTERNAL", "the analyzer failed on this request; its log says why")
