import gzip
import tracemalloc
import zlib

import pytest
import zstandard

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp.compression import decompress
from dprov_analyzer.otlp.limits import MIB
from tests.otlp.samples import BASELINE

COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
BODY = BASELINE.read_bytes()
each_encoding = pytest.mark.parametrize("encoding", COMPRESS)


@each_encoding
def test_members_in_a_row_are_all_read(encoding):
    assert decompress(COMPRESS[encoding](BODY) * 3, f" {encoding.upper()}") == BODY * 3


@pytest.mark.parametrize("encoding", [*COMPRESS, "identity"])
def test_the_limit_is_exact(encoding):
    data = COMPRESS.get(encoding, bytes)(BODY)
    assert decompress(data, encoding, len(BODY)) == BODY
    with pytest.raises(LimitError):
        decompress(data, encoding, len(BODY) - 1)


@each_encoding
def test_a_bomb_is_refused_before_it_is_built(encoding):
    bomb = COMPRESS[encoding](bytes(64 * MIB)) * 20
    tracemalloc.start()
    with pytest.raises(LimitError, match="1 MiB"):
        decompress(bomb, encoding, MIB)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48 * MIB


@each_encoding
@pytest.mark.parametrize("damage", [lambda data: data[:-2], lambda data: data + b"trailing", lambda _: BODY])
def test_damage_is_never_passed_over(encoding, damage):
    with pytest.raises(InputError, match=encoding):
        decompress(damage(COMPRESS[encoding](BODY)), encoding)


def test_an_unknown_encoding_is_named():
    with pytest.raises(InputError, match="'br'"):
        decompress(BODY, "br")
