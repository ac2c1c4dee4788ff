"""Mistakes fail when the graph loads; and the package installs where Click finds it."""

import os
import subprocess

import pytest

from support.graphs import PRELUDE, PUBLIC, ROOT, attempt, write_keys

ESP = "[0]e :: SurelinkESP({})[0] -> Discard; {} -> [1]e[1] -> Discard"
SHAPER = "Idle -> TFCPad{} -> SlotScheduler(1Mbps) -> "
FEEDBACK = "f :: CongestionFeedback({}) -> Discard; Idle -> [1]f[1] -> Discard"
SAMPLER = "s :: StealthSampler({}); Idle -> [1]s[1] -> Discard; s -> "
SPLIT = "Idle -> s :: ConsistentHashSplit({}) -> Discard; s[1] -> Discard"
KEYS = "Idle -> SurelinkKeys(a.key)"
PEER = f'PEER "{PUBLIC["b"]}"'

MISTAKES = {
    "Idle -> TFCPad(4) -> Idle": "SIZE must be from 5",
    "Idle -> TFCPad -> SlotScheduler(1Mbps) -> Discard": "give SIZE",
    "Idle -> SlotScheduler(10) -> Discard": "with a unit",
    "Idle -> SlotScheduler(1Mbps, SLOT 0) -> Discard": "SLOT must be",
    "".join(f"Idle -> SlotScheduler(1Mbps, LEAD {n}ms) -> Discard;" for n in "12"): "the same",
    "Idle -> TFCQueue -> Idle": "give RATE",
    "Idle -> TFCQueue(RATE 1Mbps) -> SlotScheduler(1Mbps) -> Discard": "remove RATE",
    "Idle -> TFCQueue(DISCIPLINE pie) -> Idle": "fq_codel, red or droptail",
    "Idle -> TFCUnpad(WINDOW 9000) -> Discard": "at most 8000",
    "Idle -> " + ESP.format(PEER, KEYS): "needs a SlotScheduler",
    SHAPER.format("") + ESP.format(PEER, "Idle"): "needs a SurelinkKeys",
    SHAPER.format("") + ESP.format("PEER abc", KEYS): "44 base64",
    SHAPER.format("") + ESP.format(f'PEER "{PUBLIC["a"]}"', KEYS): "own key",
    SHAPER.format("") + ESP.format(f'PEER "{"A" * 43}="', KEYS): "not a usable",
    SHAPER.format("") + ESP.format("PACKET_SIZE 1402", "Idle"): "multiple of 4",
    SHAPER.format("") + ESP.format("ENDPOINT example.org:1", "Idle"): "ENDPOINT must look like",
    SHAPER.format("(1200)") + ESP.format("PACKET_SIZE 1400", "Idle"): "packets of 1264 bytes",
    "Idle -> " + FEEDBACK.format(""): "connect a SlotScheduler",
    SHAPER.format("(100)") + FEEDBACK.format("bbr"): "one of delay, loss, off",
    SHAPER.format("") + ESP.format("ECN true", "Idle"): "ECN needs a CongestionFeedback",
    "Idle -> " + SAMPLER.format("") + "Discard": "to input 0 of a SurelinkESP",
    "Idle -> " + SAMPLER.format("0.02") + ESP.format("", "Idle"): "such as 2%",
    "Idle -> " + SAMPLER.format("LOG_SIZE 2") + ESP.format("", "Idle"): "LOG_SIZE must be",
    SHAPER.format("") + SAMPLER.format("") + ESP.format("", "Idle"): "put a CongestionFeedback",
    SHAPER.format("") + ESP.format("PADDING false", "Idle"): "has PADDING false",
    "Idle -> " + ESP.format("DEVICE eth0", "Idle"): "need a SurelinkSocket",
    "Idle -> " + ESP.format("LOCAL_ADDRESS ::1, ENDPOINT 192.0.2.1:1", "Idle"): "same IP version",
    SPLIT.format("1 2 3"): "give 2 weights",
    SPLIT.format("0 0"): "at least one weight",
    KEYS + " -> Discard": "to input 1 of a SurelinkESP",
    "Idle -> SurelinkKeys(absent.key) -> Discard": "No such file",
    "Idle -> SurelinkKeys(/dev/null) -> Discard": "must hold one key",
    "Idle -> r :: SurelinkRoute(10.0.0.1/8) -> Discard; Idle -> [1]r[1] -> Discard": "host bits",
    "Idle -> SurelinkSocket(TIMING fast) -> Discard": "strict or relaxed",
    "Idle -> SurelinkTun(a/b) -> Discard": "DEVNAME must be",
}
GRAPHS = sorted(path.name for path in (ROOT / "configs").glob("*.click"))


@pytest.mark.parametrize("graph", MISTAKES)
def test_a_mistake_says_what_to_change(driver, tmp_path, graph):
    write_keys(tmp_path)
    result = attempt(driver, tmp_path, "-q", "-e", PRELUDE + graph)
    assert result.returncode == 1
    assert MISTAKES[graph] in result.stderr


@pytest.fixture(scope="module")
def installed(click, tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    command = ["make", "-C", click.build, "install", f"DESTDIR={stage}", "prefix=/opt"]
    subprocess.run(command, check=True, capture_output=True)
    return stage / "opt"


def run_installed(click, installed, tool, *arguments):
    command = [click.executable.with_name(tool), *arguments]
    environment = {**os.environ, "CLICKPATH": f"{installed}/lib:{installed}/share/click:"}
    return subprocess.run(command, env=environment, cwd=installed, capture_output=True, text=True)


def test_click_loads_the_installed_package_and_compounds(click, installed):
    graph = """Idle -> p :: SurelinkPath(RATE 1Mbps, SLOT 1ms, LEAD 0) -> Discard;
               Idle -> [1]p[1] -> Discard"""
    result = run_installed(click, installed, "click", "-qh", "p/esp.state", "-e", PRELUDE + graph)
    assert (result.stdout.strip(), result.stderr) == ("unkeyed", "")


@pytest.mark.parametrize("name", GRAPHS)
def test_click_check_accepts_our_graphs(click, installed, name):
    result = run_installed(click, installed, "click-check", "-u", ROOT / "configs" / name)
    assert result.returncode == 0
    assert result.stderr.endswith(f"{name}: configuration OK in userlevel driver\n")


def test_click_check_knows_our_ports(click, installed):
    graph = PRELUDE + "InfiniteSource -> Queue -> TFCUnpad -> Discard"
    result = run_installed(click, installed, "click-check", "-u", "-e", graph)
    assert result.returncode != 0
    assert "push input" in result.stderr


def test_every_element_has_a_man_page(installed):
    sources = [path.read_text() for path in (ROOT / "elements").glob("*/*.cc")]
    names = {
        text.split("EXPORT_ELEMENT(")[1].split(")")[0] for text in sources if "EXPORT_" in text
    }
    pages = {path.stem: path.read_text() for path in (installed / "share/man/man7").iterdir()}
    assert set(pages) == names
    assert all("ELEMENT HANDLERS" in page for page in pages.values())
