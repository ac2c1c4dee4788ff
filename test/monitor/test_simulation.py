"""Simulations that repeat, with the monitor in the loop; and getting data out of a router."""

import io
import json
import socket
import subprocess
import sys

import pandas
import pytest

from lab.node import wait_for
from ppm.handlers import ControlSocket, HandlerError, tcp_address
from ppm.tables import Table
from support.graphs import PRELUDE, PUBLIC, ROOT, attempt, write_keys
from surelink import process

EXAMPLE = ROOT / "configs/simulated-paths.click"
KEYED = f"""ka :: SurelinkKeys(a.key); kb :: SurelinkKeys(b.key);
    a :: SurelinkPath(RATE 1Mbps, PROBES 10%, PEER "{PUBLIC["b"]}", ENDPOINT 192.0.2.1:4500,
                      LOSS_WINDOW 4, PACE 5ms, REKEY 1s);
    b :: SurelinkPath(RATE 1Mbps, PROBES 10%, PEER "{PUBLIC["a"]}", ENDPOINT 192.0.2.2:4500);
    Idle -> a -> ToDump(wan.pcap, ENCAP IP, NANO true) -> kb -> [1]b[1] -> Discard;
    Idle -> b -> ka -> [1]a[1] -> Discard;"""


def surelink(folder, *arguments, status=0):
    command = [sys.executable, "-m", "surelink", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def spawn(tmp_path):
    children = []

    def start(driver, *arguments):
        command = [driver.executable, *arguments]
        children.append(subprocess.Popen(command, cwd=tmp_path, env=driver.environment))
        return children[-1]

    yield start
    for child in children:
        process.stop(child)


def test_a_minute_of_three_monitored_paths_repeats(driver, tmp_path):
    def run(*more):
        options = "--driver", driver.name, "--series", "paths.csv"
        done = surelink(tmp_path, "simulate", EXAMPLE, *more, *options)
        return done.stdout, done.stderr, (tmp_path / "paths.csv").read_text()

    first = run()
    assert first == run()
    assert first[0] != run("SEED=2")[0]
    rows = pandas.read_csv(io.StringIO(first[2]))
    rows["time"] -= 1e9
    lossy = rows[rows.sampler == "a/p1/sampler"].set_index("time")
    assert list(lossy.verdict[[10, 29, 59]]) == ["good", "lossy", "good"]
    assert list(lossy.weight[[10, 29, 59]] > 0) == [True, False, True]
    assert lossy.rtt[10] == pytest.approx(0.04, abs=0.005)
    assert set(rows[(rows.time > 5) & (rows.sampler == "a/p0/sampler")].verdict) == {"good"}


def test_a_simulation_names_its_mistakes(either_driver, tmp_path):
    assert "NAME is one of" in surelink(tmp_path, "simulate", EXAMPLE, "SED=2", status=1).stderr
    (tmp_path / "it's.click").write_text("Nothing -> Discard")
    assert "Nothing" in surelink(tmp_path, "simulate", "it's.click", status=1).stderr
    (tmp_path / "it's.click").write_text(PRELUDE + "Idle -> Discard")
    assert "add RandomSeed" in surelink(tmp_path, "simulate", "it's.click", "--for", "3s").stderr


def test_a_simulation_stops_when_it_is_told_to(driver, tmp_path):
    done = surelink(tmp_path, "simulate", EXAMPLE, "--for", "2s", "LOSS=0", "--driver", driver.name)
    assert int(done.stdout.splitlines()[1]) == pytest.approx(1200, abs=20)


def test_modes_are_chosen_in_simulated_time(driver, tmp_path):
    (tmp_path / "g.click").write_text(
        PRELUDE
        + """RandomSeed(1);
        Idle -> TFCQueue -> TFCPad(1200) -> s :: SlotScheduler(2Mbps) -> Discard;
        g :: ModeGovernor(s, 2bps); DriverManager(print g.mode, wait 60s, print g.mode)"""
    )
    first, last = surelink(tmp_path, "simulate", "g.click", "--driver", driver.name).stdout.split()
    assert int(first) > int(last) == 0


def wan_of(driver, folder, seed, *options, seconds=3):
    write_keys(folder)
    graph = f"{PRELUDE}{seed}; {KEYED} DriverManager(wait {seconds}, print a/esp.state)"
    done = attempt(driver, folder, *options, "-e", graph)
    assert done.returncode == 0, done.stderr
    return (folder / "wan.pcap").read_bytes(), done


def test_a_seed_repeats_handshakes_and_cells_to_the_byte(driver, tmp_path):
    seeds = (
        "RandomSeed(1 /* a */)",
        "RandomSeed(SEED 1)",
        "RandomSeed(2 /* a */)",
        "RandomSeed",
        "RandomSeed",
        "Idle",
    )
    runs = [wan_of(driver, tmp_path, seed, "--simtime") for seed in (*seeds, "Idle")]
    assert {done.stdout for _, done in runs} == {"up\n"}
    assert runs[0][0] == runs[1][0] and len({wan for wan, _ in runs}) == 6


def ephemeral_keys(driver, folder, seed, *options):
    """The start of the first packet, which is an initiation; behind pcap's headers."""
    runs = [wan_of(driver, folder, seed, *options, seconds=0.5) for _ in range(2)]
    return {wan[40:90] for wan, _ in runs}, runs[0][1].stderr


def test_no_seed_reaches_secrets_in_real_time(driver, tmp_path):
    assert len(ephemeral_keys(driver, tmp_path, "RandomSeed(1)", "--simtime")[0]) == 1
    assert len(ephemeral_keys(driver, tmp_path, "RandomSeed(1)")[0]) == 2
    assert (
        "needs --simtime" in attempt(driver, tmp_path, "-e", PRELUDE + "SurelinkLockstep(s)").stderr
    )


def test_nor_beside_a_stock_socket(click, tmp_path):
    seed = "RandomSeed(1); Idle -> Unqueue -> Socket(UDP, 127.0.0.1, 9, CLIENT true)"
    starts, said = ephemeral_keys(click, tmp_path, seed, "--simtime")
    assert len(starts) == 2 and "can reach a network" in said


def test_trace_follows_logs_and_handlers(driver, spawn, tmp_path):
    write_keys(tmp_path)

    def trace(*options):
        graph = f"{PRELUDE} RandomSeed(1); SurelinkLockstep(s.sock); {KEYED}"
        router = spawn(driver, "--simtime", "-e", graph)
        wait_for((tmp_path / "s.sock").exists, "the socket")
        wanted = ("--handler", "a/scheduler.rate", "--handler", "a/esp.state", "--every", "500ms")
        output = surelink(tmp_path, "trace", "s.sock", "--for", "5s", *wanted, *options).stdout
        assert router.wait() == 0
        return output

    rows = pandas.read_csv(io.StringIO(trace()))
    rates, states = (rows[rows.handler == name] for name in ("rate", "state"))
    assert list(rates.value) == [1e6] * 11 and set(rates.time.diff().dropna().round(4)) == {0.5}
    assert list(states.text)[-1] == "up"
    own = rows[rows.element == "a/sampler"]
    probes, acks = (own[own.kind == kind][["spi", "sequence"]] for kind in ("probe", "ack"))
    assert len(probes) > 50 and len(acks) > 40 and not probes.duplicated().any()
    assert set(map(tuple, acks.values)) <= set(map(tuple, probes.values))
    lines = [json.loads(line) for line in trace("--format", "jsonl").splitlines()]
    assert [line["kind"] for line in lines] == list(rows.kind)


def test_a_lockstep_client_may_make_mistakes(driver, spawn, tmp_path):
    router = spawn(
        driver, "--simtime", "-e", PRELUDE + "SurelinkLockstep(s); Idle -> c :: Counter -> Idle"
    )
    with socket.socket(socket.AF_UNIX) as raw:
        wait_for(lambda: raw.connect_ex(str(tmp_path / "s")) == 0, "the socket")
        raw.sendall(
            b"\nRUN -1\nREAD c.\nREAD .x.y\nWRITEDATA c.count 1\nxRUN 7\nWRITEDATA c.reset 99999\n"
        )
        codes = [line[:3] for line in raw.makefile("rb").readlines()[1:]]
    assert codes == [b"500", b"500", b"511", b"511", b"511", b"200", b"500"]
    assert router.wait() == 0


def test_the_commands_reach_clicks_tcp_socket(click, spawn, tmp_path):
    write_keys(tmp_path)
    graph = f"{PRELUDE} control :: ControlSocket(TCP, 41000+, LOCALHOST true); {KEYED}"
    spawn(click, "-u", "u.sock", "-e", graph)
    wait_for((tmp_path / "u.sock").exists, "the socket")
    surelink(tmp_path, "trace", "u.sock", "--handler", "no.such", status=1)
    with ControlSocket(tmp_path / "u.sock") as handlers:
        where = f"127.0.0.1:{handlers.read('control.port')}"
        assert ",probe," in surelink(tmp_path, "trace", f"tcp://{where}", "--for", "2s").stdout
        series = tmp_path / "series.jsonl"
        command = [sys.executable, "-m", "surelink", "monitor", where, "--series", series]
        monitor = subprocess.Popen(command)
        try:
            wait_for(lambda: handlers.read("a/sampler.verdict") == "good", "the monitor")
            wait_for(lambda: '"verdict": "good"' in series.read_text(), "the series")
        finally:
            assert process.stop(monitor) == 0
    with ControlSocket(where) as handlers, pytest.raises(HandlerError):
        handlers.read("no.such")


def test_what_counts_as_a_tcp_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file:1").touch()
    words = ("host:7", "[::1]:7", "tcp://host:7", "tcp:/host:7", "./a:7", "host:70000", "file:1")
    found = [("host", 7), ("::1", 7), ("host", 7), ("host", 7), None, None, None]
    assert list(map(tcp_address, words)) == found


def test_text_stays_text_in_a_table():
    table = Table(stream := io.StringIO(), ["a,b", "n"])
    table.add({"a,b": '=1+"2"\nx', "n": -1.5})
    table.add({"n": float("nan")})
    assert stream.getvalue() == '"a,b",n\n"\'=1+""2""\nx",-1.5\n,\n'
