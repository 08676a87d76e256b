"""How the workers time an engine."""

import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = work()  # held, so that freeing it is not timed
    elapsed = time.perf_counter() - start
    del result
    return elapsed


class TimedEncoder:
    def __init__(self) -> None:
        self.is_warm = False

    def encode(self, texts: list[str], query: str) -> object:
        """Returns a vector of length 1 for each text, or with a query its score."""
        raise NotImplementedError

    def texts_per_second(self, calls: list[list[str]], query: str) -> float:
        if not self.is_warm:
            self.encode(calls[0], query)
            self.is_warm = True
        total = seconds(lambda: [self.encode(texts, query) for texts in calls])
        return sum(map(len, calls)) / total
