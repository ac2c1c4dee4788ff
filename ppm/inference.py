"""What a sample of probes says about all packets (Avramopoulos et al., section 4.3)."""

import math
from functools import lru_cache

from ppm import binomial


@lru_cache(maxsize=4096)
def interval(lost: int, probes: int, confidence: float = 0.95) -> tuple[float, float]:
    """Clopper and Pearson's exact interval for the loss."""
    tail = (1 - confidence) / 2
    low = binomial.least_chance(lost, probes, tail) if lost > 0 else 0.0
    high = 1 - binomial.least_chance(probes - lost, probes, tail) if lost < probes else 1.0
    return low, high


def p_value(bad: int, probes: int, threshold: float, draw: float) -> float:
    """The Neyman-Pearson test of "loss is at most `threshold`": raise an alarm if this is below
    the false-alarm rate.

    Counts are whole, so only a test that tosses a coin at the critical count has exactly that
    rate. `draw` is the coin, uniform in [0, 1). A count that is no more than expected is never
    an alarm.
    """
    if bad <= threshold * probes:
        return 1.0
    beyond, from_here = (binomial.at_least(k, probes, threshold) for k in (bad + 1, bad))
    return beyond + draw * (from_here - beyond)


def alarm_probability(
    loss: float, share: float, packets: int, threshold: float, false_alarm_rate: float
) -> float:
    """The paper's Figure 1: of `packets`, `share` are probes and `loss` are lost."""
    from scipy import stats  # slow to load, and the daemon does without

    probes = max(1, round(share * packets))
    at_threshold = stats.hypergeom(packets, round(threshold * packets), probes)
    actual = stats.hypergeom(packets, round(loss * packets), probes)
    critical = at_threshold.isf(false_alarm_rate)
    coin = (false_alarm_rate - at_threshold.sf(critical)) / at_threshold.pmf(critical)
    return float(actual.sf(critical) + coin * actual.pmf(critical))


def needed_share(
    loss: float, power: float, packets: int, threshold: float, false_alarm_rate: float
) -> float:
    """The least share of probes with which `loss` raises an alarm with probability `power`."""
    if round(loss * packets) <= round(threshold * packets):
        raise ValueError("the loss to detect must be at least a packet above the threshold")
    low, high = 1, packets
    while low < high:
        probes = (low + high) // 2
        if alarm_probability(loss, probes / packets, packets, threshold, false_alarm_rate) >= power:
            high = probes
        else:
            low = probes + 1
    return math.ceil(low / packets * 10_000 - 1e-9) / 10_000  # StealthSampler's finest step
