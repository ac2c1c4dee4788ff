"""Options, exit statuses, signals and time."""

import signal
from pathlib import Path

import pytest

from driver_harness import (  # noqa: F401
    TIMEOUT,
    embedded_only,
    failure,
    output,
    read_pcap,
    run,
    scratch_folder,
    serving,
    wait_until,
)

GREETING = 'define($WHO nobody); DriverManager(print "hello $WHO")'


@pytest.mark.parametrize(
    "source", [[], ["-"], ["g.click"], ["-f", "g.click"], ["--file=g.click"], ["-e", GREETING]]
)
def test_where_the_graph_comes_from(driver, source):
    Path("g.click").write_text(GREETING)
    assert output(driver, *source, "WHO=you", input=GREETING) == "hello you\n"


def test_the_first_value_of_a_variable_stands(driver):
    assert output(driver, "-e", GREETING, "WHO=one", "WHO=two") == "hello one\n"


def test_quit_runs_nothing(driver):
    assert output(driver, "-q", "-e", GREETING) == ""


def test_an_empty_graph_exits(driver):
    result = run(driver, "-e", "")
    assert result.returncode == 0
    assert "no elements" in result.stderr


def test_several_handlers_are_labelled(driver):
    printed = output(driver, "-q", "-h", "a.class", "-h", "version", "-e", "a :: Idle")
    assert printed == "a.class:\nIdle\n\nversion:\n2.1\n\n"


def test_handlers_are_listed_with_their_flags(driver):
    listed = output(driver, "-q", "-h", "c.handlers", "-e", "Idle -> c :: Counter -> Idle")
    assert {"count\tr", "reset\twb", "name\tr."} <= set(listed.splitlines())


@pytest.mark.parametrize(
    "arguments",
    [
        ["--bogus"],
        ["-e"],
        ["absent.click"],
        ["-e", "Idle", "-e", "Idle"],
        ["--simtime=soon", "-e", "Idle"],
        ["-q", "-h", "a.absent", "-e", "a :: Idle"],
        ["-q", "-h", "absent.name", "-e", "a :: Idle"],
    ],
)
def test_bad_command_lines(driver, arguments):
    assert failure(driver, *arguments)


def test_help_and_version(driver):
    assert "--unix-socket" in output(driver, "--help")
    assert "2.1" in output(driver, "--version")


def test_an_option_that_only_click_has(driver):
    embedded_only(driver)
    assert "full Click is needed" in failure(driver, "-j", "2", "-e", "Idle")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("load", ["Idle", "InfiniteSource"])
def test_a_signal_finishes_the_manager_and_cleans_up(driver, number, load):
    graph = f'{load} -> d :: Discard; DriverManager(pause, wait 1h, print "done")'
    with serving(driver, "-h", "d.name", "-e", graph) as (process, _):
        process.send_signal(number)
        assert process.communicate(timeout=TIMEOUT)[0] == "done\nd\n"
    assert not Path("control").exists()


@pytest.mark.parametrize(
    ("option", "delay", "microseconds"),
    [
        ("--simtime", "2min", 10**15 + 120_000_000),
        ("--simtime=5", "1.5", 6_500_000),
        ("--simtime=5", "200us", 5_000_200),
        ("--simtime=5", "1.5e1 ms", 5_015_000),
        ("--simtime=5", "1h", 3_605_000_000),
    ],
)
def test_simulated_time(driver, option, delay, microseconds):
    graph = f"""s :: InfiniteSource(LIMIT 1, ACTIVE false, STOP true) -> ToDump(out.pcap);
                Script(wait {delay}, write s.active true)"""
    output(driver, option, "-e", graph)
    assert [stamp // 1000 for stamp, _ in read_pcap(Path("out.pcap"))] == [microseconds]


def test_real_time_waits(driver):
    graph = """s :: InfiniteSource(LIMIT 1, STOP true) -> ToDump(out.pcap);
               InfiniteSource -> Discard;
               DriverManager(pause, wait 50ms, write s.reset, pause)"""
    output(driver, "-e", graph)
    (first, _), (second, _) = read_pcap(Path("out.pcap"))
    assert second - first >= 50_000_000  # load can only lengthen it


def test_an_idle_graph_sleeps(driver):
    graph = """Idle -> Queue -> Unqueue -> Queue -> Discard; InfiniteSource -> Queue(2) -> Idle;
               Idle -> Queue -> ToDump(out.pcap)"""
    with serving(driver, "-e", graph) as (process, _):
        # A process that spins is always runnable, however busy the machine is.
        wait_until(lambda: state_of(process) == "S")
        assert process.poll() is None


def state_of(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0]
