"""The binomial distribution's tail, and its inverse.

SciPy has both, but loading it would double the monitor's memory. The tests hold these to SciPy's.
"""

import math

_MOST_STEPS = 100  # of a search that takes about five


def _log_exactly(count: int, trials: int, chance: float) -> float:
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    return ways + count * math.log(chance) + (trials - count) * math.log1p(-chance)


def _tail_over_first_term(count: int, trials: int, odds: float) -> float:
    """`count` is at least the mean, so the terms fall."""
    total = term = 1.0
    for successes in range(count, trials):
        term *= odds * (trials - successes) / (successes + 1)
        if total + term == total:
            break
        total += term
    return total


def at_least(count: int, trials: int, chance: float) -> float:
    """The probability of `count` or more successes."""
    if count <= 0 or count > trials or not 0 < chance < 1:
        return float(count <= 0 or (count <= trials and chance >= 1))
    odds = chance / (1 - chance)
    if count >= trials * chance:
        first = math.exp(_log_exactly(count, trials, chance))
        return first * _tail_over_first_term(count, trials, odds)
    last = math.exp(_log_exactly(count - 1, trials, chance))
    return 1 - last * _tail_over_first_term(trials - count + 1, trials, 1 / odds)


def least_chance(count: int, trials: int, tail: float) -> float:
    """The chance at which `count` or more successes have the probability `tail`, which is at most
    a half. `count` is from 1 to `trials`.

    This is Newton's method on the logarithms of both, between which the function is concave. So the
    first step ends below the answer, and the others rise to it.
    """
    if count == trials:
        return math.exp(math.log(tail) / trials)
    chance = count / trials
    for _ in range(_MOST_STEPS):
        ratio = _tail_over_first_term(count, trials, chance / (1 - chance))
        excess = _log_exactly(count, trials, chance) + math.log(ratio / tail)
        step = excess * ratio / count
        chance *= math.exp(-step)
        if abs(step) < 1e-9 * (1 - chance):  # the next would be about its square
            break
    return chance
