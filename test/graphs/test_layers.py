"""A path as a stack of layers: a user's own among ours, and the compounds that assemble ours."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from lab.capture import read_pcap
from support.graphs import PRELUDE, PUBLIC, ROOT, attempt, simulate, write_keys

EXAMPLE = (ROOT / "examples/package/layers.click").read_text()
# Where the example has the header: on the way out, and on the way in.
OUT, IN = "-> header :: NumberedHeader", "-> [1]header[1]"


@pytest.fixture(scope="module")
def click_with_mine(click, installed, tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples/package", tmp_path_factory.mktemp("own") / "mine")
    variables = f"clickbuild_prefix={click.executable.parents[1]}", f"SURELINK_PREFIX={installed}"
    made = subprocess.run(["make", "-j2", *variables], cwd=folder, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    shutil.copy(click.build / "surelink.uo", folder)
    return replace(click, build=folder)


@pytest.fixture(params=["embedded", pytest.param("click", marks=pytest.mark.slow)])
def run(request, either_driver, tmp_path):
    """Runs a variant of the example, with the elements of examples/package."""
    if request.param == "click":
        driver, unknown = request.getfixturevalue("click_with_mine"), "?"
    else:
        driver = replace(either_driver, executable=either_driver.build / "example-driver")
        unknown = "require(mine);"
    write_keys(tmp_path)
    keys = f"A={PUBLIC['a']}", f"B={PUBLIC['b']}"
    return lambda graph: attempt(
        driver, tmp_path, "--simtime", "-e", graph.replace(unknown, ""), *keys
    )


def with_header_before(out, back):
    graph = EXAMPLE.replace(OUT, "").replace(IN, "")
    return graph.replace(out, f"{OUT} {out}").replace(back, f"{IN} {back}")


def assert_works(result):
    assert (result.stdout.split(), result.stderr) == (["up", "4", "0"], "")


def test_a_header_and_a_clock_of_ones_own_work_in_a_keyed_path(run, tmp_path):
    assert_works(run(EXAMPLE))
    wan = read_pcap(tmp_path / "wan.pcap")
    assert {frame.size for frame in wan} == {1000}
    gaps = np.diff([frame.time for frame in wan if frame.time > 1e9 + 5])
    assert gaps.mean() == pytest.approx(8000 / 2e6, rel=0.1)
    assert stats.kstest(gaps / gaps.mean(), "expon").pvalue > 1e-9


def test_the_header_may_also_go_just_before_the_seal(run, tmp_path):
    assert_works(run(with_header_before("-> esp ::", "-> [1]sampler[1]")))
    assert {frame.size for frame in read_pcap(tmp_path / "wan.pcap")} == {1000}


def test_no_packet_is_lost_to_the_header_in_a_rekey(run):
    graph = EXAMPLE.replace("PACKET_SIZE 1000", "PACKET_SIZE 256, REKEY 1s")
    graph = graph.replace("LENGTH 1200", "LENGTH 8900").replace("Feedback", "Feedback(off)")
    graph = graph.replace("TFCQueue", "TFCQueue(DISCIPLINE droptail, DELAY 60s)")
    again = "wait 0.37s, write lan.reset, " * 40
    result = run(graph.replace("wait 15s,", again + "wait 1s,"))
    assert (result.stdout.split(), result.stderr) == (["up", "164", "0"], "")


def test_a_cell_size_of_ones_own_grows_by_the_header(run, tmp_path):
    assert_works(run(EXAMPLE.replace("TFCPad", "TFCPad(898)").replace("PACKET_SIZE 1000,", "/**/")))
    assert {frame.size for frame in read_pcap(tmp_path / "wan.pcap")} == {898 + 8 + 32 + 34 + 28}


def test_limits_and_written_rates_hold_for_a_clock_of_ones_own(run):
    script = "print a/clock.goal_rate, write a/clock.rate 500kbps, wait 3s, print a/clock.goal_rate"
    graph = EXAMPLE.replace("stop);", f'{script}, stop); RateTimetable(a/clock, "00:00 1Mbps");')
    assert run(graph).stdout.split() == ["up", "4", "0", "1000000bps", "500000bps"]


MISTAKES = {
    "just before a/sampler": with_header_before("-> sampler ::", "-> [1]feedback[1]"),
    "a/header before the SurelinkESP": with_header_before("-> output;", "-> [1]esp[1]"),
    "must mirror the way out": with_header_before("-> feedback ::", "-> [1]sampler[1]"),
    "needs a TFCPad before it": EXAMPLE.replace("-> TFCPad", ""),
    "more than 160 bytes": EXAMPLE.replace(
        OUT, "".join(f"-> h{n} :: NumberedHeader " for n in range(16)) + OUT
    ).replace(IN, IN + "".join(f" -> [1]h{n}[1]" for n in reversed(range(16)))),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_header_where_it_cannot_work_is_refused(run, message):
    result = run(MISTAKES[message])
    assert result.returncode == 1
    assert message in result.stderr.replace("b/", "a/")


def lone_path(arguments):
    return f"""Idle -> p :: SurelinkPath({arguments}) -> Discard; Idle -> [1]p[1] -> Discard;
               DriverManager(stop)"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", {"scheduler.slot": "0.001000", "scheduler.lead": "0.002000", "esp.state": "unkeyed"}),
        (
            "LEAD 0, REORDER 5ms, PATH 3",
            {"scheduler.lead": "0.000000", "unpad.timeout": "0.005000", "esp.path": "3"},
        ),
        ("CONGESTION loss", {"feedback.controller": "loss", "feedback.min_rate": "200000bps"}),
        ("PROBES 5%", {"feedback.controller": "delay", "sampler.share": "5%"}),
        (
            "PACE 4ms, PROBES 1%, MIN_RATE 1Mbps, SLOT 3ms",
            {
                "pace.delay": "0.004000",
                "feedback.min_rate": "1000000bps",
                "scheduler.slot": "0.003000",
            },
        ),
    ],
)
def test_a_compound_has_a_default_for_all_but_its_rate(driver, tmp_path, arguments, expected):
    handlers = (f"p/{name}" for name in expected)
    values = simulate(driver, tmp_path, lone_path(f"RATE 2Mbps, {arguments}"), *handlers)
    assert dict(zip(expected, values, strict=True)) == expected


@pytest.mark.parametrize("argument", ["SLOTT 2ms", "MIN_RATE 1Mbps", "PACE 4ms"])
def test_a_compound_refuses_an_argument_that_none_of_its_layers_takes(driver, tmp_path, argument):
    result = attempt(driver, tmp_path, "-qe", PRELUDE + lone_path(f"RATE 2Mbps, {argument}"))
    assert result.returncode == 1
    assert argument.split()[0] in result.stderr.partition("SurelinkESP")[2]


def test_keys_belong_to_the_seal_at_the_end_of_first_outputs(driver, tmp_path):
    write_keys(tmp_path)
    graph = f"""Idle -> p :: SurelinkPath(RATE 1Mbps, PEER "{PUBLIC["b"]}") -> Discard;
                Idle -> SurelinkKeys(a.key) -> t :: Tee -> Counter -> [1]p[1] -> Discard;
                Idle -> other :: SurelinkESP -> Discard; t[1] -> [1]other[1] -> Discard;
                DriverManager(stop)"""
    assert simulate(driver, tmp_path, graph, "p/esp.state") == ["listening"]


@pytest.mark.parametrize(
    "graph",
    [
        f"""Idle -> p :: SurelinkPath(RATE 1Mbps, PROBES 2%, PEER "{PUBLIC["b"]}") -> Discard;
            Idle -> SurelinkKeys(a.key) -> [1]p[1] -> Discard;""",
        "Idle -> p :: SurelinkUnpaddedPath(PROBES 2%) -> Discard; Idle -> [1]p[1] -> Discard;",
    ],
    ids=["keyed", "unpadded"],
)
def test_a_script_may_use_handlers_before_the_layers_are_initialized(click, tmp_path, graph):
    write_keys(tmp_path)
    (listing,) = simulate(click, tmp_path, graph + "DriverManager(stop)", "list")
    names = [name for name in listing.split() if name.startswith("p/")]
    asked = (f"{name}.handlers" for name in names)
    tables = simulate(click, tmp_path, graph + "DriverManager(stop)", *asked)
    reads = [
        f"init x $({name}.{row.split()[0]})"
        for name, table in zip(names, tables, strict=True)
        for row in table.splitlines()
        if row.split()[-1].startswith("r") and row.split()[0] not in ("probes", "acks")
    ]
    assert len(reads) > 60
    early = f"Script(TYPE PASSIVE, {', '.join(reads)}); {graph} DriverManager(stop)"
    assert simulate(click, tmp_path, early, "p/esp.count") == ["0"]
