"""Figures and names, as the report writes them."""

FIELD_NAMES = {
    "size": "size",
    "dscp": "DSCP",
    "ecn": "ECN",
    "df": "DF",
    "ttl": "TTL",
    "flow_label": "flow label",
    "source_port": "source port",
    "destination_port": "destination port",
    "spi": "SPI",
}


def rate(bps: float) -> str:
    return _scaled(bps, ("bps", "kbps", "Mbps", "Gbps"))


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, (" ns", " us", " ms", " s"))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} with {kind}" for kind, number in counts.items())


def _scaled(value: float, units: tuple[str, ...]) -> str:
    value = float(f"{value:.3g}")
    power = sum(value >= 1000**n for n in range(1, len(units)))
    return f"{value / 1000**power:g}{units[power]}"
