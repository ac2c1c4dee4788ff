"""The ControlSocket protocol, and hot swap."""

import socket
from contextlib import closing
from pathlib import Path

from driver_harness import (  # noqa: F401
    TIMEOUT,
    Client,
    embedded_only,
    failure,
    read_pcap,
    scratch_folder,
    serving,
    wait_until,
)

GRAPH = "Idle -> c :: Counter -> w :: Switch => Idle, Idle"

CODES = {
    "CHECKREAD c.count": 200,
    "checkwrite c.reset": 200,
    "WRITE w.switch   1  ": 200,
    "READ": 500,
    "CHECKREAD c.count more": 500,
    "WRITEDATA w.switch": 500,
    "DANCE": 501,
    "READ absent.count": 510,
    "READ 99.name": 510,
    "READ c.absent": 511,
    "READ absent": 511,
    "WRITE hotconfig Idle": 511,
    "CHECKREAD c.reset": 511,
    "CHECKWRITE c.count": 511,
    "WRITE w.switch left": 520,
    "READ c.reset": 530,
    "WRITE c.count 1": 530,
    "READ c.count parameter": 590,
}


def test_response_codes(driver):
    with serving(driver, "-e", GRAPH) as (_, client):
        assert {command: client.send(command) for command in CODES} == CODES


def test_reads_and_writes(driver):
    with serving(driver, "-e", GRAPH) as (_, client):
        assert client.read("config") == GRAPH
        assert client.read("2.name") == "c"
        assert client.read("list").split()[-1] == "click_driver@@ControlSocket"
        assert client.write("w.switch", "1") == 200
        assert (client.send("READDATA w.switch 0"), client.data()) == (200, "1")
        assert client.write("c.reset", "x" * 65536) == 200
        assert client.write("c.reset", "x" * 65537) == 521
        assert client.send("QUIT") == 200
        assert client.stream.read() == b""


def test_commands_may_be_split_or_run_together(driver):
    with serving(driver, "-e", GRAPH) as (_, client):
        for byte in b"WRITEDATA w.switch 1\r\n1":
            client.socket.sendall(bytes([byte]))
        assert client.status() == 200
        client.socket.sendall(b"READ w.switch\n\r\nREAD c.name\rREAD c.class\r\n")
        replies = [(client.status(), client.data()) for _ in range(3)]
        assert replies == [(200, "1"), (200, "c"), (200, "Counter")]


def test_stop(driver):
    with serving(driver, "-e", "InfiniteSource -> Discard") as (process, client):
        assert client.send("WRITE stop") == 200
        assert process.wait(TIMEOUT) == 0


def test_a_read_only_element(driver):
    graph = GRAPH + "; ControlSocket(unix, second, READONLY true)"
    with serving(driver, "-e", graph), closing(Client("second")) as client:
        assert client.read("c.count") == "0"
        assert client.send("WRITE c.reset") == 530


def test_a_file_in_the_way_is_left_alone(driver):
    Path("control").write_text("mine")
    assert "in use" in failure(driver, "-u", "control", "-e", "Idle")
    assert Path("control").read_text() == "mine"


def test_odd_clients_hold_up_nobody(driver):
    embedded_only(driver)
    with serving(driver, "-e", GRAPH + " " * 100_000) as (_, client):
        with closing(Client()) as deaf, closing(Client()) as endless, closing(Client()) as cut:
            deaf.socket.sendall(b"READ config\r\n" * 100)
            endless.socket.sendall(b"x" * 70_000)
            assert endless.status() == 500
            cut.socket.sendall(b"WRITEDATA w.switch 4000000000\r\n1")
            cut.socket.shutdown(socket.SHUT_WR)
            assert cut.status() == 500
            assert client.send("\0 \x7f") == 501
            assert client.send("WRITEDATA w.switch -1") == 500
        assert client.read("w.switch") == "0"


def test_hot_swap_keeps_sockets_queues_and_dumps(driver):
    def graph(data, active):
        return f"""InfiniteSource({data}, $COUNT) -> c :: Counter -> q :: Queue
                   -> Unqueue(ACTIVE {active}) -> d :: ToDump(out.pcap)"""

    with serving(driver, "-R", "COUNT=2", "-e", graph("old", "false")) as (_, client):
        wait_until(lambda: client.read("q.length") == "2")
        assert client.write("hotconfig", graph("new", "true")) == 200
        wait_until(lambda: client.read("d.count") == "4")
        assert client.read("c.count") == "2"
        with closing(Client()) as later:
            assert later.read("config") == graph("new", "true")
    assert [packet for _, packet in read_pcap(Path("out.pcap"))] == [b"old"] * 2 + [b"new"] * 2
    assert not Path("control").exists()


def test_a_bad_graph_leaves_the_old_one_running(driver):
    with serving(driver, "-R", "-e", GRAPH) as (_, client):
        for bad in ["Idle ->", "Idle -> Queue", "Idle(1)", "FromDump(absent.pcap) -> Discard"]:
            assert client.write("hotconfig", bad) == 520
        with closing(Client()) as later:
            assert later.read("config") == GRAPH


def test_hot_swap_by_reference(driver):
    library = Path("next.click").resolve()
    with serving(driver, "-R", "-e", GRAPH) as (_, client):
        for name in ["first", "second"]:
            library.write_text(f"{name} :: Idle")
            assert client.write("hotconfig", f"require(library {library})") == 200
            wait_until(lambda name=name: name in client.read("list"))
