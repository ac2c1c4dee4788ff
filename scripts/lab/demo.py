"""Moves a file between two sites, checks its hash, and shows LAN traffic beside WAN traffic."""

import argparse
import hashlib
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from lab import loopback, plots
from lab.capture import Capture, Frame
from lab.gateway import start_all
from lab.network import Network, become_privileged
from lab.node import LabError, wait_for
from lab.topologies import seven_nodes
from lab.traffic import transfer
from surelink import drivers
from surelink.errors import SurelinkError

PICTURE = """
  host A -- gateway A -- router A ==10 Mbit/s== router B -- gateway B -- host B
                                                    \\------ gateway C
  Each is a network namespace. Gateway A sends 6 Mbit/s to B and 2 Mbit/s to C, used or not."""
FILE_SIZE = 2_000_000
IDLE = 2.0  # seconds before and after the file
STEP = 0.5  # seconds in a row of the table


@dataclass(frozen=True)
class Outcome:
    received: bytes
    lan: list[Frame]
    wan: list[Frame]


def in_namespaces(driver: drivers.Driver, data: bytes) -> Outcome:
    print(PICTURE)
    with Network() as network:
        seven_nodes.build(network)
        gateways = seven_nodes.gateways(network, driver.name)
        gateways[0].variables |= {"RATE_B": "6Mbps", "RATE_C": "2Mbps"}
        start_all(*gateways)
        wait_for(
            lambda: gateways[0].read("SlotScheduler", "current_rate")[0] == "6000000bps", "6 Mbit/s"
        )
        time.sleep(0.2)  # for the rest of a second handshake, where both ends began one
        missed = -int(gateways[0].read("SlotScheduler", "missed_slots")[0])
        with (
            Capture(network.port("gateway_b", "host_b"), snap=64) as lan,
            Capture(network.port("gateway_a", "router_a"), snap=64) as wan,
        ):
            time.sleep(IDLE)
            received = transfer(network["host_a"], network["host_b"], "10.2.0.2", data)
            time.sleep(IDLE)
        missed += int(gateways[0].read("SlotScheduler", "missed_slots")[0])
    if missed:
        print(f"This machine held gateway A up for {missed} slots, which the WAN column may show.")
    return Outcome(received, [f for f in lan.frames if f.outgoing], wan.udp(outgoing=True))


def on_loopback(driver: drivers.Driver, data: bytes) -> Outcome:
    print("  file -- gateway A == UDP on 127.0.0.1 == gateway B -- file, at 10 Mbit/s")
    chunk, rate = 1200, 7e6  # nothing resends here, so the file goes well below the tunnel's rate
    packets = [
        loopback.udp_packet(data[offset : offset + chunk], 1 + offset * 8 / rate)
        for offset in range(0, len(data), chunk)
    ]
    with tempfile.TemporaryDirectory() as folder:
        lan, wan = loopback.carry(driver, Path(folder), packets, IDLE)
    return Outcome(b"".join(frame.udp_payload or b"" for frame in lan), lan, wan)


def show(outcome: Outcome, plot: Path) -> None:
    start, end = outcome.wan[0].time, outcome.wan[-1].time
    times = [i * STEP for i in range(int((end - start) / STEP))]
    rates: dict[str, list[float]] = {"LAN": [], "WAN": []}
    print(f"\n{'':6}{'LAN, delivered to site B':^32}{'WAN, sent by site A':^32}")
    print(f"{'time':>6}" + f"{'Mbit/s':>9}{'packets':>9}{'sizes':>14}" * 2)
    for at in times:
        row = f"{at:5.1f}s"
        for side, frames in (("LAN", outcome.lan), ("WAN", outcome.wan)):
            sizes = [frame.size for frame in frames if at <= frame.time - start < at + STEP]
            rates[side].append(sum(sizes) * 8 / STEP / 1e6)
            spread = " to ".join(map(str, sorted({min(sizes), max(sizes)}))) if sizes else "-"
            row += f"{rates[side][-1]:9.2f}{len(sizes):9}{spread:>14}"
        print(row)
    points = {
        side: [(frame.time - start, frame.size) for frame in frames]
        for side, frames in (("LAN", outcome.lan), ("WAN", outcome.wan))
    }
    plots.lan_beside_wan(plot, times, rates, points)
    print(f"\nThe plot is in {plot}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--driver", choices=drivers.NAMES, help="default: Click, if built for it")
    parser.add_argument("--loopback", action="store_true", help="use no namespaces")
    parser.add_argument("--output", type=Path, default=Path("demo-output"), metavar="FOLDER")
    arguments = parser.parse_args()
    missing = None if arguments.loopback else become_privileged()
    if missing:
        print(f"This machine lacks what two real sites need: {missing}.")
        print("Running two keyed gateways over loopback UDP instead.")

    data = os.urandom(FILE_SIZE)
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
        driver = drivers.find(arguments.driver)
        print(f"Sending {FILE_SIZE / 1e6:g} MB from site A to site B ({driver.name} driver):")
        outcome = (on_loopback if missing or arguments.loopback else in_namespaces)(driver, data)
    except (LabError, SurelinkError, OSError) as error:
        print(f"scripts/demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

    show(outcome, arguments.output / "lan-and-wan.png")
    sent, received = (hashlib.sha256(blob).hexdigest() for blob in (data, outcome.received))
    print(f"SHA-256 sent      {sent}\nSHA-256 received  {received}")
    print("The file arrived intact." if sent == received else "THE FILE WAS DAMAGED.")
    return int(sent != received)


if __name__ == "__main__":
    sys.exit(main())
