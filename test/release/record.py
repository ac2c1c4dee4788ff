"""Runs the release, and writes recorded.json and what is in files/ apart from the .conf files.

That is needed only after a change to what is observed. As root, with Universal Ctags:

    cd test && ../scripts/python -m release.record
"""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from lab.capture import write_pcap
from lab.loopback import router
from lab.network import Network
from lab.node import wait_for
from release import gateways, graphs, history, written
from support.graphs import PRELUDE, frames, write_keys
from surelink.drivers import Driver

READ_RING_LOG = """import json, sys; from ppm.ringlog import *
reader = Reader(PROBE, Probe) if sys.argv[1].endswith("probes.bin") else Reader(ACK, Ack)
print(json.dumps([e._asdict() for e in reader.feed(open(sys.argv[1], "rb").read()).entries]))"""


def of_graphs(driver, folder):
    with Network(direct=True) as network:
        network.add("gateway")
        node = network["gateway"]
        graphs.add_devices(node)
        return {
            "elements": {
                title: graphs.element(driver, folder, title, True, node if use.needs_root else None)
                for title, use in graphs.ELEMENTS.items()
            },
            "compounds": {t: graphs.compound(driver, folder, t) for t in graphs.COMPOUNDS},
            "graphs for the embedded driver": [
                path.name
                for path in sorted(history.SOURCE.glob("configs/*.click"))
                if graphs.load(driver, folder, node, path).returncode == 0
            ],
        }


def of_a_gateway():
    documented = re.findall(r"`(surelink_\w+)`", (history.SOURCE / "docs/metrics.md").read_text())
    with Network(direct=True) as network:
        gateway = gateways.start_with_every_feature(network)
        wait_for(lambda: set(gateways.metrics(gateway)) == set(documented), "every metric", 60)
        return {"metrics": gateways.metrics(gateway), "status": gateways.status_types(gateway)}


def names_in(header):
    """Those that it declares itself, outside any class."""
    command = ("ctags", "-f-", "--output-format=json", "--kinds-C++=cfgpstuv", header)
    tags = map(json.loads, history.run(*command).splitlines())
    names = {
        f"{tag.get('scope', '')}::{tag['name']}".removeprefix("surelink::")
        for tag in tags
        if tag.get("scopeKind", "namespace") == "namespace"
        and not tag["name"].startswith(("__anon", "operator "))
    }
    return " ".join(sorted(names))


def of_headers():
    headers = sorted(
        [*history.SOURCE.glob("core/**/*.hh"), *history.SOURCE.glob("elements/*/*.hh")]
    )
    return {"headers": {str(path.relative_to(history.SOURCE)): names_in(path) for path in headers}}


def write_files(driver, folder):
    for name in ("a", "shared"):
        (written.FOLDER / f"{name}.key").write_text(history.python("-m", "surelink", "genkey"))
    private = (written.FOLDER / "a.key").read_text()
    (written.FOLDER / "a.pub").write_text(history.python("-m", "surelink", "pubkey", input=private))

    graphs.ask(driver, folder, written.CAPPED, [], "wait 5s")
    shutil.copy(folder / "usage", written.FOLDER)

    write_keys(folder)
    write_pcap(folder / "in.pcap", frames(written.CAPTURED, gap=0.01))
    slow = graphs.two_ends("SurelinkPath", "RATE 50kbps, SLOT 1ms, LEAD 2ms, PACKET_SIZE 256")
    graphs.ask(driver, folder, slow, [], "wait 0.5s, write lan.active true, wait 0.5s")
    shutil.copy(folder / "wan.pcap", written.FOLDER)
    shutil.copy(folder / "keys", written.FOLDER / "keys.log")

    entries = {}
    probed = PRELUDE + graphs.two_ends(*graphs.COMPOUNDS["probed"])
    with router(driver, folder, "probed", "-e", probed) as handlers:
        wait_for(lambda: len(handlers.read_bytes("a/sampler.acks")) > 200, "some acks")
        for name in ("acks", "probes"):
            (written.FOLDER / f"{name}.bin").write_bytes(handlers.read_bytes(f"a/sampler.{name}"))
    for name in ("acks", "probes"):
        path = written.FOLDER / f"{name}.bin"
        entries[name] = json.loads(history.python("-c", READ_RING_LOG, path))
    return {"ring logs": entries}


def as_text(value, depth):
    """JSON with one line for each item at that depth."""
    if depth == 0 or not isinstance(value, dict):
        return json.dumps(value)
    lines = ",\n".join(f"{json.dumps(key)}: {as_text(v, depth - 1)}" for key, v in value.items())
    return "{\n " + lines.replace("\n", "\n ") + "\n}"


def main():
    build = history.build()
    driver = Driver("embedded", build / "surelink-driver", build)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        os.chdir(one)
        found = of_graphs(driver, Path(one)) | of_a_gateway() | of_headers()
        found |= write_files(driver, Path(other))
    (history.HERE / "recorded.json").write_text(as_text(found, 2) + "\n")


if __name__ == "__main__":
    main()
