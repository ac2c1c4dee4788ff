"""SharedRate, in simulated time."""

import pytest

from lab.capture import read_pcap, write_pcap
from support.graphs import PRELUDE, attempt, simulate, write_keys
from support.multipath import sites
from support.pairs import lan_traffic, observed

LINK = "Queue(20) -> {name}_rate :: SlotScheduler(10Mbps, SLOT 500us)"


@pytest.fixture
def folder(tmp_path):
    write_keys(tmp_path)
    for site in "ab":
        write_pcap(tmp_path / f"{site}.pcap", [])
    return tmp_path


def rates(folder, start, end):
    """Of site A's two paths."""
    sent = (read_pcap(folder / f"a{n}.pcap") for n in range(2))
    return [
        sum(f.size * 8 for f in frames if start <= f.time - 1e9 < end) / (end - start)
        for frames in sent
    ]


def assert_never_above(folder, total, seconds):
    """A window can hold one more cell of each path."""
    sent = [(f.time - 1e9, f.size * 8) for n in range(2) for f in read_pcap(folder / f"a{n}.pcap")]
    for start in (step / 8 for step in range(8 * seconds)):
        assert sum(bits for at, bits in sent if start <= at < start + 0.25) <= total / 4 + 2 * 11200


@pytest.mark.parametrize("congestion", ["delay", "off"])
def test_a_silent_peers_share_is_lent_whatever_the_lans_send(driver, folder, congestion):
    cut = "write a1_link.switch {0}, write b1_link.switch {0}"
    graph = sites(congestion=congestion) + (
        'SharedRate("a0 a1", 2Mbps);'
        f"DriverManager(wait 2s, {cut.format(-1)}, wait 2.5s, {cut.format(0)}, wait 3s, stop)"
    )
    views = []
    for at_a, at_b in (("idle", "idle"), ("flooded", "bursty")):
        write_pcap(folder / "a.pcap", lan_traffic(at_a, 1))
        write_pcap(folder / "b.pcap", lan_traffic(at_b, 2))
        simulate(driver, folder, graph)
        views.append([observed(folder / f"a{n}.pcap") for n in range(2)])
    assert views[0] == views[1]
    assert rates(folder, 1.5, 2) == pytest.approx([1e6, 1e6], rel=0.05)
    assert rates(folder, 4, 4.5)[0] == pytest.approx(1.8e6, rel=0.03)
    assert rates(folder, 7, 7.5) == pytest.approx([1e6, 1e6], rel=0.05)
    assert_never_above(folder, 2e6, 7)


def test_what_a_narrow_link_cannot_carry_goes_to_the_other_path(driver, folder):
    script = "write a1_rate.rate 400kbps, wait 8s, write a1_rate.rate 10Mbps, wait 7s"
    graph = sites(link=LINK) + f's :: SharedRate("a0 a1", 2Mbps); DriverManager({script}, stop)'
    assert simulate(driver, folder, graph, "s.assured", "s.shares") == ["1000000 1000000"] * 2
    assert rates(folder, 6, 8) == pytest.approx([1.47e6, 4e5], rel=0.1)
    assert_never_above(folder, 2e6, 15)


def test_a_mode_that_follows_demand_does_not_show_on_the_other_path(driver, folder):
    views = []
    for mode in (0, 1):
        graph = sites() + (
            'g :: ModeGovernor(a1, 50bps, MODES "200kbps 2Mbps"); SharedRate("a0 a1", 2Mbps);'
            f"DriverManager(wait 1s, write g.mode {mode}, wait 3s, stop)"
        )
        simulate(driver, folder, graph)
        views.append(observed(folder / "a0.pcap"))
        assert rates(folder, 3, 4) == pytest.approx([1e6, (2e5, 1e6)[mode]], rel=0.07)
    assert views[0] == views[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('"a0 a1", 399kbps', "sum of the paths' MIN_RATEs, 400000"),
        ('"a0 a0", 1Mbps', "name each once"),
        ("a0, 5", "a rate with a unit"),
    ],
)
def test_bad_arguments_are_named(driver, folder, arguments, message):
    graph = f"{PRELUDE}{sites(dumps=False)} SharedRate({arguments})"
    done = attempt(driver, folder, "-qe", graph)
    assert done.returncode == 1 and message in done.stderr
