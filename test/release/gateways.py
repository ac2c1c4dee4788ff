"""The release as a gateway, and what a gateway's status and metrics have in them."""

import socket
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from lab.gateway import Gateway, site_pair
from lab.topologies import two_sites
from release import history
from support.graphs import PUBLIC

METRICS = ("127.0.0.1", 9474)


def use_release(gateway: Gateway):
    """From its next start, its commands, monitor and driver are the release's, provided that the
    current folder, which `python -m` searches first, is not the checkout."""
    gateway.driver = "embedded"
    gateway.environment = history.environment(gateway.environment)


def start_with_every_feature(network, driver=None):
    """Each part of the status then has something in it. Without a driver, they are the release."""
    two_sites.build(network)
    a, b = site_pair(network, driver, interface={"Timing": "relaxed"}, peer={"Congestion": None})
    a.interface |= {"Metrics": "on", "Isolate": "true", "LanDevices": "host_a"}
    a.peers[0] |= {"ProbeShare": "20%", "Persist": "1min", "Compress": "flow", "DataCap": "9TB"}
    a.peers[0] |= {"LeakBudget": "1bps", "Modes": "1Mbps 10Mbps", "Timetable": "00:00 10Mbps"}
    absent = {"PublicKey": PUBLIC["b"], "AllowedIPs": "10.3.0.0/24", "Rate": "1Mbps"}
    a.peers.append(absent | {"Disperse": "split", "paths": [{}, {}]})
    for gateway in (b, a):
        if not driver:
            use_release(gateway)
        gateway.start()
    a.wait_until_running()
    b.wait_until_up()
    a.node.run("ping", "-c1", "-W0.1", "10.9.0.3", check=False)  # a drop: no peer has that address
    return a


def status_fields(document, name=""):
    """The JSON type of each field. The items of a list, and all reasons for drops, count as one."""
    kinds = {dict: "object", list: "list", str: "string", bool: "boolean", type(None): None}
    yield name, kinds.get(type(document), "number")
    if isinstance(document, list):
        for item in document:
            yield from status_fields(item, f"{name}[]")
    elif isinstance(document, dict):
        for key, value in document.items():
            is_drop = name.endswith(".drops") and isinstance(value, dict)
            yield from status_fields(value, "a drop" if is_drop else f"{name}.{key}")


def status_types(gateway):
    types = {}
    for name, kind in status_fields(gateway.status()):
        types[name] = types.get(name) or kind
    return types


def metrics(gateway):
    """The type and the labels of each that has a sample."""
    with gateway.node.socket(socket.AF_INET, socket.SOCK_STREAM) as client, suppress(OSError):
        client.settimeout(10)
        client.connect(METRICS)
        client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        with client.makefile("rb") as reply:
            text = reply.read().decode().partition("\r\n\r\n")[2]
        return {
            sample.name: " ".join([family.type, *sorted(sample.labels)])
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
    return {}
