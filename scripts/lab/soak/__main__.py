"""Runs TCP both ways through two gateways under random faults, and exits 0 if nothing was corrupt
or stuck, no plaintext reached the WAN, no nonce came twice, and memory stayed flat."""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable

from lab.bench import meters
from lab.gateway import Gateway, start_all
from lab.network import Network, become_privileged
from lab.node import LabError, interrupt_once
from lab.soak import faults
from lab.soak.transfers import PATIENCE, Transfers
from lab.soak.wiretap import Wiretap, repeated_nonces
from lab.topologies.three_paths import ROUTERS
from surelink import drivers
from surelink.errors import SurelinkError

FLAT = 1.05  # the last third's memory, over that of the third before
ADDRESSES = {"host_a": ("10.1.0.2", "fd00:1::2"), "host_b": ("10.2.0.2", "fd00:2::2")}


def soak(
    driver: str,
    seconds: float,
    pause: float,
    seed: int,
    make_foreign: Callable[[Gateway], None] | None = None,
) -> tuple[dict[str, float], list[str]]:
    """Returns the figures, and the names of those that are wrong. `make_foreign` turns B into
    another release, which is then neither reloaded nor killed."""
    draw = random.Random(seed)
    with Network() as network:
        a, b = faults.build(network, driver)
        if make_foreign:
            make_foreign(b)
        taps = [Wiretap(network.port(g.node.name, router)) for g in (a, b) for router in ROUTERS]
        streams = [
            Transfers(network[source], network[sink], address, random.Random(draw.random()))
            for source, sink in (("host_a", "host_b"), ("host_b", "host_a"))
            for address in ADDRESSES[sink]
        ]
        for tap in taps:
            tap.start()
        start_all(b, a)
        for stream in streams:
            stream.start()

        trouble, start = faults.Faults(network, a, b, draw), time.monotonic()
        memory: list[list[int]] = [[], [], []]  # B's, in each third
        while (third := int(3 * (time.monotonic() - start) / seconds)) < 3:
            trouble.mortal = [a] if third or make_foreign else [a, b]
            trouble.reloaded = [a] if make_foreign else [a, b]
            trouble.inflict()
            time.sleep(draw.uniform(0, 2 * pause))
            assert b.process
            memory[third].append(meters.private_memory([b.process.pid, b.driver_pid]))
        trouble.repair()
        for group in (streams, taps):
            for thread in group:
                thread.stopping.set()
            for thread in group:
                thread.join(2 * PATIENCE)

        before, after = (statistics.median(third or [0]) / 1e6 for third in memory[1:])
        key_logs = [gateway.folder / "keys.txt" for gateway in (a, b)]
        counts = {
            "whole transfers": sum(stream.whole for stream in streams),
            "MB in them": sum(stream.bytes for stream in streams) / 1e6,
            "cells": sum(len(ivs) for tap in taps for ivs in tap.ivs.values()),
            "keys": sum(len(tap.ivs) for tap in taps),
        }
        zeros = {
            "corrupt transfers": sum(stream.corrupt for stream in streams),
            "stuck connections": sum(stream.stuck for stream in streams),
            "plaintext packets on the WAN": sum(tap.plaintext for tap in taps),
            "packets that the taps missed": sum(tap.unseen for tap in taps),
            "repeated nonces": repeated_nonces([tap.ivs for tap in taps], key_logs),
        }
    others = {
        "connections that were reset": sum(stream.broken for stream in streams),
        "MB of memory, second third": before,
        "MB of memory, last third": after,
    }
    wrong = [name for name, n in counts.items() if not n] + [name for name, n in zeros.items() if n]
    wrong += ["MB of memory, last third"] if after > FLAT * before else []
    return {**trouble.counts, **counts, **zeros, **others}, wrong


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=2, help="mean seconds between two faults")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--driver", choices=drivers.NAMES)
    arguments = parser.parse_args()
    if not (0 < arguments.minutes <= 1440 and 0 < arguments.pause <= arguments.minutes * 5):
        parser.error("--minutes must be up to 1440, and leave room for a dozen pauses")
    try:
        if missing := become_privileged():
            raise LabError(missing)
        interrupt_once()
        driver = drivers.find(arguments.driver).name
        print(f"{arguments.minutes:g} minutes on {driver}, with seed {arguments.seed}", flush=True)
        figures, wrong = soak(driver, arguments.minutes * 60, arguments.pause, arguments.seed)
    except (LabError, SurelinkError, OSError) as error:
        print(f"scripts/soak: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    for name, value in figures.items():
        print(f"  {name:<32}{round(value, 1):>10}{'  WRONG' if name in wrong else ''}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
