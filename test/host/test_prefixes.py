"""Prefixes as numbers agree with the standard library's."""

import ipaddress

from hypothesis import given
from hypothesis import strategies as st

from surelink.host.prefixes import Prefix, PrefixMap

NETWORKS = st.builds(
    lambda first, length: ipaddress.ip_network((first, length), strict=False),
    st.integers(0, 63),
    st.integers(26, 32) | st.just(0),
)


def longest(networks, address):
    holding = [network for network in networks if address in network]
    return max(holding, key=lambda network: network.prefixlen, default=None)


@given(st.dictionaries(NETWORKS, st.booleans(), max_size=12))
def test_the_longest_prefix_decides_both_look_ups_and_ranges(values):
    found = PrefixMap({Prefix.of(network): value for network, value in values.items()})
    ranges = found.ranges(4)
    for number in (*range(66), 2**32 - 1):
        expected = values.get(longest(values, ipaddress.IPv4Address(number)))
        assert found.get(Prefix(4, number, 32)) == expected
        assert sum(first <= number <= last for first, last in ranges) == bool(expected)
    assert found.ranges(6) == []


def test_halves_of_the_default_route_count_as_it():
    texts = ("0.0.0.0/0", "128.0.0.0/1", "::/0", "2000::/3", "10.0.0.0/8", "4000::/3")
    assert [Prefix.of(text).is_default for text in texts] == [True] * 4 + [False] * 2
    assert tuple(str(Prefix.of(text)) for text in texts) == texts
