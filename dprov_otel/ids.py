"""Trace and span ids that leave the `random` module alone.

The SDK's generator draws from it: tracing would shift a seeded agent's numbers, and every seeded run
would get the same ids.
"""

import os
import random

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

_source = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_source.seed)


class _PrivateIds(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return _source.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return _source.getrandbits(128) or 1


PRIVATE_IDS = _PrivateIds()
