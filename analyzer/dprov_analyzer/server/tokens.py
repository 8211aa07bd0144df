"""What a token allows, and how a request offers one."""

import base64
from enum import Flag

from dprov_analyzer.server.errors import ForbiddenError, TokenError


class Right(Flag):
    NONE = 0
    READ = 1
    SEND = 2
    BOTH = READ | SEND


def bearer_token(authorization: str) -> str:
    scheme, _, offered = authorization.partition(" ")
    return offered.strip() if scheme.lower() == "bearer" else ""


def basic_password(authorization: str) -> str:
    scheme, _, credentials = authorization.partition(" ")
    try:
        return base64.b64decode(credentials).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


def require(needed: Right, granted: Right) -> None:
    """Refuse a request whose token does not grant the right that it needs."""
    if needed in granted:
        return
    if not granted:
        raise TokenError("this analyzer needs its token, as the header `Authorization: Bearer TOKEN`")
    if needed is Right.SEND:
        raise ForbiddenError("this token only reads; sending spans takes the write token")
    raise ForbiddenError("this token only sends spans, to /v1/traces; reading takes the read token")
