"""Which devices are trusted, and which routes and rules follow, on hosts that are only data."""

import ipaddress
from dataclasses import replace

import pytest

from surelink.config.protection import Salvaged
from surelink.host import devices, routes
from surelink.host.kernel import LOCAL, LOOK_UP, MAIN, UNICAST, Address, Link, Route, Rule, View
from surelink.host.prefixes import Prefix
from surelink.host.wanted import describe

NUMBERS = {"wan": 1, "lan": 2, "sl0": 3, "new": 4}
USUAL = ("0.0.0.0/0 wan", "192.0.2.0/24 wan", "10.1.0.0/24 lan")


def host(*lines, leased=(), rules=()):
    def route(prefix, device, metric=0):
        return Route(Prefix.of(prefix), MAIN, UNICAST, int(metric), 3, (NUMBERS[device],))

    own = ipaddress.ip_interface("198.51.100.1/32")
    return View(
        {number: Link(number, name, True, 1500, 0) for name, number in NUMBERS.items()},
        [Address(number, own, True, name not in leased) for name, number in NUMBERS.items()],
        list(rules),
        [route(*line.split()) for line in lines],
    )


def wanting(*allowed, bypass=(), protect=(), **more):
    allowed, bypass, protect = ([*map(ipaddress.ip_network, x)] for x in (allowed, bypass, protect))
    return describe(Salvaged("sl0", allowed, bypass=bypass, protect=protect, **more))


def planned(wanted, view, own=(), known=(), tunnel=True):
    lan = devices.lan(wanted, view, devices.uplinks(wanted, view) | set(known))
    return routes.plan(wanted, view, routes.guarded_by(own), lan, {4: 3} if tunnel else {})


def fate(plan, address):
    """As the kernel would look it up."""
    number = Prefix.of(address).first
    holding = (r for r in plan.routes if r.prefix.first <= number <= r.prefix.last)
    best = min(holding, key=lambda route: (-route.prefix.length, route.metric), default=None)
    return routes.Purpose(routes.purpose(best)).name if best else None


@pytest.mark.parametrize(
    ("more", "address", "expected"),
    [
        ((), "10.2.0.5", "TUNNEL"),
        ((), "10.1.0.5", "LAN"),
        ((), "11.0.0.1", None),
        (("10.5.0.0/16 lan",), "10.5.0.1", "LAN"),
        (("10.2.0.0/25 wan",), "10.2.0.5", "TUNNEL"),
        (("10.1.0.0/25 wan",), "10.1.0.5", "HOLE"),
        (("10.1.0.0/25 wan",), "10.1.0.200", "LAN"),
        (("10.1.0.0/24 wan 9",), "10.1.0.5", "LAN"),
        (("10.1.0.0/24 wan -1",), "10.1.0.5", "TUNNEL"),
        (("10.2.0.0/24 new", "128.0.0.0/1 new"), "10.2.0.5", "TUNNEL"),
    ],
)
def test_only_the_lans_routes_win_within_a_protected_prefix(more, address, expected):
    assert fate(planned(wanting("10.0.0.0/8"), host(*USUAL, *more)), address) == expected


def test_a_device_is_no_lan_if_it_has_a_lease_or_has_been_an_uplink():
    wanted, lines = wanting("10.0.0.0/8"), (*USUAL, "10.2.0.0/24 new")
    assert fate(planned(wanted, host(*lines)), "10.2.0.5") == "LAN"
    for plan in (
        planned(wanted, host(*lines, leased=["new"])),
        planned(wanted, host(*lines), known=["new"]),
    ):
        assert fate(plan, "10.2.0.5") == "TUNNEL"
        assert [str(route.prefix) for route in plan.overridden] == ["10.2.0.0/24"]


def test_without_any_uplink_only_named_devices_are_trusted():
    view = host("10.1.0.0/24 lan", "10.2.0.0/24 wan")
    found = planned(wanting("10.0.0.0/8"), view)
    named = planned(wanting("10.0.0.0/8", lan_devices=["la*"]), view)
    assert [fate(plan, a) for plan in (found, named) for a in ("10.1.0.5", "10.2.0.5")] == [
        *("TUNNEL", "TUNNEL", "LAN", "TUNNEL")
    ]


def test_both_guards_let_the_longest_of_bypass_and_protected_win():
    wanted = wanting("0.0.0.0/0", "192.0.2.128/25", bypass=["192.0.2.0/24"])
    plan = planned(wanted, host(*USUAL), tunnel=False)
    addresses = ("192.0.2.1", "192.0.2.200", "8.8.8.8")
    assert [fate(plan, address) for address in addresses] == ["BYPASS", "GUARD", "GUARD"]
    assert [plan.guarded.get(Prefix.of(address)) for address in addresses] == [False, True, True]
    assert plan.overridden == []


def test_a_prefix_that_is_dropped_stays_guarded_unless_it_is_a_default_or_covered():
    before = planned(wanting("0.0.0.0/0", "10.2.0.0/24", "10.3.0.0/24"), host(*USUAL))
    after = planned(wanting("10.2.0.0/16"), host(*USUAL), before.routes)
    assert [fate(after, a) for a in ("10.2.0.1", "10.3.0.1", "8.8.8.8")] == [
        "TUNNEL",
        "GUARD",
        None,
    ]
    assert after.retired == [Prefix.of("10.3.0.0/24")]


def test_with_table_off_the_main_table_says_what_enters_the_tunnel():
    wanted = wanting("0.0.0.0/0", protect=["10.2.0.0/16", "10.4.0.0/24"], table="off")
    plan = planned(wanted, host(*USUAL, "10.2.1.0/24 sl0", "10.4.0.0/16 sl0", "10.2.2.0/24 wan"))
    assert [fate(plan, a) for a in ("10.2.1.1", "10.4.0.1", "10.2.2.1", "10.4.1.1", "8.8.8.8")] == [
        *("TUNNEL", "TUNNEL", "GUARD", None, None)
    ]


def test_a_route_with_several_next_hops_enters_the_tunnel_unless_one_is_on_an_uplink():
    view = host(*USUAL)
    for prefix, other in (("10.2.1.0/24", "lan"), ("10.2.2.0/24", "wan")):
        hops = (NUMBERS["sl0"], NUMBERS[other])
        view.routes.append(Route(Prefix.of(prefix), MAIN, UNICAST, 32, 12, hops))
    plan = planned(wanting(protect=["10.2.0.0/16"], table="off"), view)
    assert [fate(plan, address) for address in ("10.2.1.1", "10.2.2.1")] == ["TUNNEL", "GUARD"]


@pytest.mark.parametrize(("others", "first"), [((32766,), 100), ((50, 32766), 47), ((2,), 1)])
def test_the_rules_go_ahead_of_the_hosts_own(others, first):
    rules = [Rule(4, 0, LOOK_UP, 2, LOCAL), *(Rule(4, p, LOOK_UP, 0, 7) for p in others)]
    wanted, view = wanting("10.0.0.0/8"), host(*USUAL, rules=rules)
    made = routes.rules(wanted.mark, wanted.owner, view, planned(wanted, view).routes)
    assert [rule.priority - first for rule in made] == [2, 0, 0, 1]


def test_one_gateways_rules_leave_anothers_mark_and_table_alone():
    one, two = wanting("10.2.0.0/24"), replace(wanting("10.3.0.0/24", table=9), name="sl1", mark=5)
    view = host(*USUAL)
    both = planned(one, view).routes | planned(two, view).routes
    for wanted in (one, two):
        view = replace(view, rules=routes.rules(wanted.mark, wanted.owner, view, both))
    assert routes.marks(view) == {one.mark, 5}
    assert set(routes.rules(one.mark, one.owner, view, both)) == set(view.rules)
    left = routes.rules(None, one.owner, view, planned(two, view).routes)
    assert {(rule.mark, rule.action == LOOK_UP and rule.table) for rule in left} == {
        *((None, False), (5, False), (None, 9))
    }
