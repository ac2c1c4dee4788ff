"""ML-KEM between whole gateways."""

import pytest

from lab.gateway import start_all
from lab.node import wait_for
from support.lans import assert_tcp_crosses

pytestmark = pytest.mark.slow


def test_required_keys_work_in_the_smallest_cells_and_refuse_a_classical_peer(
    network, ml_kem, sites
):
    a, b = sites(peer={"PacketSize": 256}, interface={"Timing": "relaxed"})
    a.peers[0]["PostQuantum"] = "required"
    start_all(a, b)
    assert_tcp_crosses(network, size=50_000)
    assert b.status()["peers"][0]["paths"][0]["key_exchange"] == "x25519+mlkem768"

    b.peers[0]["PostQuantum"] = "off"
    assert "reloaded" in b.reload()
    wait_for(
        lambda: "not_post_quantum" in {warning["code"] for warning in a.status()["warnings"]},
        "the refusal to be named",
    )
    assert b.read("SurelinkESP", "state") != ["up"]
