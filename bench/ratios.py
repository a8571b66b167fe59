"""Ratios of times taken in turns, and how sure their median is."""

import itertools
import math
import statistics

from bench.tables import Figure, Line, ratio


def quotients(above: list[float], below: list[float]) -> list[float]:
    """Run by run, since a machine's speed drifts less between neighbours."""
    return [a / b for a, b in zip(above, below, strict=True)]


def median(ratios: list[float]) -> Figure:
    return ratio(statistics.median(ratios))


def interval(ratios: list[float]) -> Line:
    """Where the true median lies, 19 times in 20, by the sign test. It takes six runs."""
    count = len(ratios)
    chances = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    rank = sum(chance <= 0.025 for chance in chances)
    if not rank:
        return {}
    return {"At least": ratio(sorted(ratios)[rank - 1]), "At most": ratio(sorted(ratios)[-rank])}
