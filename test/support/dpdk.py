"""configs/dpdk.click as gateway A of the two sites, on DPDK's af_packet devices."""

import os

import pytest

from lab.gateway import GraphGateway
from support.graphs import stock_classes

PORTS = {"LAN": "host_a", "WAN": "router"}


def need_dpdk(click):
    if "ToDPDKDevice" not in stock_classes(click):
        pytest.skip("DPDK needs a build for a FastClick that was configured with --enable-dpdk")


def dpdk_gateway(network, cpus=None):
    """All that is left to set is PEER. The second of the `cpus` sends on the WAN."""
    first, second = cpus or sorted(os.sched_getaffinity(0))[-2:]
    network.hand_to_click("gateway_a")
    gateway = GraphGateway(network, "gateway_a", "dpdk.click", "click")
    for name, device in PORTS.items():
        gateway.variables[f"{name}_MAC"] = mac = f"02:00:00:00:01:0{len(gateway.variables)}"
        gateway.node.ip(f"link set dev {device} address {mac}")
    gateway.driver_options = [
        *("--dpdk", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "512"),
        *("--lcores", f"0@{first},1@{second}"),
        *(f"--vdev=net_af_packet{n},iface={device}" for n, device in enumerate(PORTS.values())),
        "--",
    ]
    return gateway
