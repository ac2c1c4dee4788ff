"""Brings up a network of gateways in namespaces, and works with it. See docs/testbed.md."""

from __future__ import annotations

import argparse
import dataclasses
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab import own_code, plugins
from lab.capture import Capture, write_pcap
from lab.network import what_is_missing
from lab.node import LabError, inside, interrupt_once
from lab.testbed_server import ask, serve
from lab.wire import Shape
from ppm import units
from surelink import drivers
from surelink.errors import SurelinkError

SHARES = ("loss", "reorder", "duplicate", "damage")
MAX_WRITE = 65536  # bytes; a control socket takes no more


def up(arguments: argparse.Namespace) -> int:
    """bring the testbed up, until Ctrl-C or `down`"""
    topology = plugins.load("topologies", arguments.topology)
    if missing := what_is_missing():
        raise LabError(f"{missing}; run this as root")
    if arguments.detach:
        return _detach()

    own = own_code.from_options(arguments)

    def on_ready(state: dict[str, Any]) -> None:
        _print_state(state)
        print("The testbed is up. End it with scripts/testbed down.", flush=True)
        if os.environ.get("TESTBED_DETACHED"):
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    with suppress(KeyboardInterrupt):
        serve(arguments.name, topology, arguments.driver, arguments.set, on_ready, own)
    return 0


def _detach() -> int:
    child = subprocess.Popen(
        [word for word in sys.orig_argv if word not in ("-d", "--detach")],
        env={**os.environ, "TESTBED_DETACHED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
        text=True,
    )
    try:
        output = child.stdout.read() if child.stdout else ""
    except KeyboardInterrupt:
        child.terminate()
        child.wait()
        raise
    print(output, end="")
    return 0 if "is up" in output else 1


def down(arguments: argparse.Namespace) -> None:
    """take it down, with all that runs on its nodes"""
    ask(arguments.name, action="down")


def show(arguments: argparse.Namespace) -> None:
    """list its links and graphs, and where to find their handlers"""
    _print_state(ask(arguments.name, action="show"))


def _print_state(state: dict[str, Any]) -> None:
    for link in state["links"]:
        (a, b), (at_a, at_b) = link["ends"], link["addresses"]
        there, back = (
            ", ".join(filter(None, (_describe(shape), adversary)))
            for shape, adversary in zip(link["shapes"], link["adversaries"], strict=True)
        )
        shape = there if there == back else f"-> {there or 'unshaped'}; <- {back or 'unshaped'}"
        print(f"{a:>10} {at_a:>13} -- {at_b:<13} {b:<10} {shape}".rstrip())
    for node, graph in state["graphs"].items():
        print(f"{node:>10} runs {graph}")
    for node, socket in state["sockets"].items():
        by_hand = f"to mount its clickfs: surelink mount {shlex.quote(socket)} FOLDER"
        folder, failure = state["mounts"].get(node, ("", ""))
        print(f"{node:>10} has its control socket at {socket}")
        print(f"{'':>10} and its clickfs at {folder}" if folder else f"{'':>10} {failure}{by_hand}")


def _describe(shape: dict[str, Any]) -> str:
    queue = f"queue {shape['queue']}" if shape["queue"] else "policed"
    parts = (
        shape["rate"] and f"{units.format_rate(int(shape['rate']))}, {queue}",
        shape["delay"] and f"delay {shape['delay'] * 1000:g}ms",
        shape["jitter"] and f"jitter {shape['jitter'] * 1000:g}ms{' in order' * shape['in_order']}",
        *(shape[key] and f"{key} {shape[key] * 100:g}%" for key in SHARES),
        shape["loss"] and shape["burst"] > 1 and f"bursts of {shape['burst']:g}",
        shape["trace"] and f"trace {shape['trace']}, {queue}",
    )
    return ", ".join(str(part) for part in parts if part)


def execute(arguments: argparse.Namespace) -> None:
    """run a command on a node; by default, a shell"""
    command = arguments.command or [os.environ.get("SHELL", "sh")]
    with inside(ask(arguments.name, action="namespace", node=arguments.node)):
        os.execvp(command[0], command)


def link(arguments: argparse.Namespace) -> None:
    """change a link, in both directions unless --one-way"""
    fields = [field.name for field in dataclasses.fields(Shape)]
    changes = {f: getattr(arguments, f) for f in fields if getattr(arguments, f) is not None}
    ends = {"a": arguments.a, "b": arguments.b}
    ask(arguments.name, action="link", one_way=arguments.one_way, changes=changes, **ends)


def capture(arguments: argparse.Namespace) -> None:
    """write the IP packets on a link, as they pass node A, to a pcap file"""
    arguments.file.touch()
    with inside(ask(arguments.name, action="namespace", node=arguments.a, towards=arguments.b)):
        recording = Capture(arguments.b)
    interrupt_once()
    with recording, suppress(KeyboardInterrupt):
        end = time.monotonic() + arguments.seconds
        while time.monotonic() < end and recording.running:
            time.sleep(0.05)
    write_pcap(arguments.file, recording.frames)
    print(f"{len(recording.frames)} packets are in {arguments.file}")


def handler(arguments: argparse.Namespace) -> None:
    """read a handler of a gateway's graph, or write a value to it"""
    data = None if arguments.value is None else os.fsencode(arguments.value)
    if arguments.stdin and len(data := sys.stdin.buffer.read(MAX_WRITE + 1)) > MAX_WRITE:
        raise LabError(f"a handler takes up to {MAX_WRITE} bytes")
    value = None if data is None else data.decode("latin-1")
    request = {"node": arguments.node, "handler": arguments.handler, "value": value}
    sys.stdout.buffer.write(ask(arguments.name, action="handler", **request).encode("latin-1"))


def attack(arguments: argparse.Namespace) -> None:
    """let the function `adversary` of a Python file decide on a link's packets; none ends that"""
    ends = {"a": arguments.a, "b": arguments.b, "one_way": arguments.one_way}
    ask(arguments.name, action="attack", file=_file_or_none(arguments.file), **ends)


def decisions(arguments: argparse.Namespace) -> None:
    """print what a gateway's monitor has decided, and why"""
    print(ask(arguments.name, action="decisions", node=arguments.node), end="")


def _rate(text: str) -> float:
    return 0 if text in ("0", "none") else units.rate(text)


def _delay(text: str) -> float:
    return 0 if text == "0" else units.duration(0, 10_000_000)(text) / 1e6


def _loss(text: str) -> float:
    if not re.fullmatch(r"0|\d*\.?\d+%", text):
        raise ValueError("needs a percent sign, as in 1%")
    return float(text.rstrip("%")) / 100


def _file_or_none(text: str) -> str:
    return "" if text == "none" else os.path.abspath(text)


def _setting(text: str) -> tuple[str | None, str, str]:
    if not (match := re.fullmatch(r"(?:(\w+):)?(\w+)=(.*)", text)):
        raise ValueError("should look like CONGESTION=loss or gateway_b:RATE=8Mbps")
    return match[1], match[2], match[3]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/testbed", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--name", default="default", help="tells several testbeds apart")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, action: Callable[..., object], *positional: str
    ) -> argparse.ArgumentParser:
        made = commands.add_parser(
            name, help=action.__doc__, description=action.__doc__, allow_abbrev=False
        )
        made.set_defaults(action=action)
        for argument in positional:
            made.add_argument(argument, metavar=argument.upper())
        return made

    made = command("up", up)
    known = ", ".join(plugins.names("topologies"))
    made.add_argument("topology", nargs="?", default="seven_nodes", help=f"{known}, or a file")
    made.add_argument("--driver", choices=drivers.NAMES)
    made.add_argument("-d", "--detach", action="store_true", help="return once it is up")
    made.add_argument(
        "--set",
        action="append",
        default=[],
        type=units.option(_setting),
        metavar="[NODE:]NAME=VALUE",
        help="set a variable of the graphs",
    )
    own_code.add_options(made)
    command("down", down)
    command("show", show)
    command("exec", execute, "node").add_argument("command", nargs=argparse.REMAINDER)
    made = command("link", link, "a", "b")
    made.add_argument("--rate", type=units.option(_rate), help="such as 10Mbps, or none")
    made.add_argument("--queue", type=int, help="in packets; 0 for a policer")
    made.add_argument("--delay", type=units.option(_delay), help="one way, such as 20ms")
    made.add_argument("--jitter", type=units.option(_delay), help="up to this much more delay")
    made.add_argument("--in-order", action=argparse.BooleanOptionalAction, help="of the jitter")
    for share in SHARES:
        made.add_argument(f"--{share}", type=units.option(_loss), help="such as 1%%")
    made.add_argument("--burst", type=float, help="the mean length of a run of losses")
    made.add_argument("--trace", type=_file_or_none, help="a file in Mahimahi's format, or none")
    made.add_argument("--one-way", action="store_true", help="only from A to B")
    made = command("capture", capture, "a", "b")
    made.add_argument("file", type=Path, metavar="FILE")
    made.add_argument("--seconds", type=float, default=60, help="or until Ctrl-C; default 60")
    made = command("attack", attack, "a", "b", "file")
    made.add_argument("--one-way", action="store_true", help="only from A to B")
    value = command("handler", handler, "node", "handler").add_mutually_exclusive_group()
    value.add_argument("value", nargs="?", metavar="VALUE")
    value.add_argument("--stdin", action="store_true", help="write the bytes on standard input")
    command("decisions", decisions, "node")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    try:
        return int(arguments.action(arguments) or 0)
    except (LabError, SurelinkError, OSError) as error:
        print(f"scripts/testbed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
