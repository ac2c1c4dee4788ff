"""Mistakes fail when the graph loads."""

import pytest

from support.graphs import PRELUDE, PUBLIC, attempt, write_keys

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
    "Idle -> " + SAMPLER.format("") + "Discard": "give a KEY_FILE",
    "Idle -> " + SAMPLER.format("KEY_FILE a.key") + ESP.format("", "Idle"): "remove KEY_FILE",
    "Idle -> SlotScheduler(1Mbps) -> " + ESP.format(PEER, KEYS): "put a TFCPad before",
    SHAPER.format("") + "Strip(4) -> " + ESP.format("", "Idle"): "would not add up to PACKET_SIZE",
    SHAPER.format(" -> Strip(4)") + ESP.format("", "Idle"): "would not add up to PACKET_SIZE",
    SHAPER.format("") + ESP.format("", "Idle") + "; InfiniteSource -> e": "outside the slots",
    SHAPER.format("(100)") + "Counter -> SurelinkSocket -> Discard": "reach the WAN unsealed",
    "Idle -> e :: SurelinkESP -> Discard; s :: SurelinkSocket -> [1]e[1]"
    " -> Queue -> Unqueue -> s": "unsealed",
    "Idle -> " + SAMPLER.format("2") + ESP.format("", "Idle"): "such as 2%",
    "Idle -> " + SAMPLER.format("LOG_SIZE 2") + ESP.format("", "Idle"): "LOG_SIZE must be",
    SHAPER.format("") + SAMPLER.format("") + ESP.format("", "Idle"): "put a CongestionFeedback",
    SHAPER.format("") + ESP.format("PADDING false", "Idle"): "has PADDING false",
    "Idle -> " + ESP.format("DEVICE eth0", "Idle"): "need a SurelinkSocket",
    "Idle -> " + ESP.format("LOCAL_ADDRESS ::1, ENDPOINT 192.0.2.1:1", "Idle"): "same IP version",
    "Idle -> " + ESP.format("PACKET_SIZE 1400", "Idle"): "PACKET_SIZE needs a TFCPad",
    SHAPER.format("")
    + "f :: CongestionFeedback -> s :: StealthSampler -> e :: SurelinkESP -> Discard;"
    "Idle -> [1]e[1] -> [1]f[1] -> [1]s[1] -> Discard": "must mirror the way out",
    SHAPER.format("") + "f :: CongestionFeedback -> e :: SurelinkESP -> Discard;"
    "Idle -> [1]e[1] -> TFCUnpad -> Discard; Idle -> [1]f[1] -> Discard": "must mirror the way out",
    SPLIT.format("1 2 3"): "give 2 weights",
    SPLIT.format("0 0"): "at least one weight",
    "Idle -> " + ESP.format("", KEYS) + f"; {KEYS} -> [1]e": "already has a SurelinkKeys",
    KEYS + " -> Discard": "to input 1 of a SurelinkESP",
    "Idle -> SurelinkKeys(absent.key) -> Discard": "No such file",
    "Idle -> SurelinkKeys(/dev/null) -> Discard": "must hold one key",
    "Idle -> r :: SurelinkRoute(10.0.0.1/8) -> Discard; Idle -> [1]r[1] -> Discard": "host bits",
    "Idle -> SurelinkSocket(TIMING fast) -> Discard": "strict or relaxed",
    "Idle -> SurelinkTun(a/b) -> Discard": "DEVNAME must be",
}


@pytest.mark.parametrize("graph", MISTAKES)
def test_a_mistake_says_what_to_change(driver, tmp_path, graph):
    write_keys(tmp_path)
    result = attempt(driver, tmp_path, "-q", "-e", PRELUDE + graph)
    assert result.returncode == 1
    assert MISTAKES[graph] in result.stderr
