"""Text that is as varied as real messages, and so no easier to compress."""

import re
from functools import cache
from pydoc_data.topics import topics
from random import Random

_CORPUS_WORDS = 1_000_000


@cache
def _corpus() -> str:
    """Words at their frequency in Python's manual, and in random order, so that no phrase repeats."""
    words = re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values()))
    return " ".join(Random(0).choices(words, k=_CORPUS_WORDS))


def prose(random: Random, mean_chars: int) -> str:
    corpus, length = _corpus(), random.randint(mean_chars // 2, mean_chars * 3 // 2)
    start = random.randrange(len(corpus) - length)
    return corpus[start : start + length]
