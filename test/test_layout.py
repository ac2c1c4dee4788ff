"""The layout lint passes a tree that keeps to the rules, and names each kind of fault."""

import subprocess
import sys

import pytest

import check_layout

# Each file, with the headers that it includes.
GOOD = {
    "core/base/bytes.hh": "<vector>",
    "core/net/ip.hh": "core/base/bytes.hh <arpa/inet.h>",
    "core/net/ip.cc": "core/net/ip.hh",
    "core/net/flow.hh": "ip.hh",
    "core/mobility/persist/segment.hh": "core/net/ip.hh",
    "core/mobility/compression.hh": "core/mobility/persist/segment.hh",
    "elements/runtime/lane.hh": "core/base/bytes.hh <click/router.hh> <unistd.h>",
    "elements/runtime/lane_plan.hh": "elements/runtime/lane.hh",
    "elements/runtime/lane_plan.cc": "elements/runtime/lane_plan.hh",
    "elements/api/layer.hh": "elements/runtime/lane.hh",
    "elements/io/socket.hh": "elements/api/layer.hh",
    "elements/shaping/pad.hh": "elements/api/layer.hh core/mobility/compression.hh",
    "driver/include/click/element.hh": "<click/router.hh>",
    "driver/include/click/router.hh": "<click/element.hh>",
    "driver/router.cc": "<click/router.hh>",
    "driver/loop.hh": "<click/element.hh>",
    "driver/stock/pump.hh": "../loop.hh",
    "compat/ways.hh": "core/ip.hh",
    "test/release/old.cc": "core/ip.hh compat/ways.hh",
}
OLD_PATHS = "# released, and now\ncore/ip.hh  core/net/ip.hh\ncore/net/flow.hh  compat/ways.hh\n"
RETIRED = "is kept only for code that was written for a release"
IMPURE = "core/ may use neither Click nor I/O"


def write_tree(root, files):
    for name, headers in files.items():
        marked = (header if header[0] == "<" else f'"{header}"' for header in headers.split())
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f"#include {header}\n" for header in marked))
    (root / "compat/headers.txt").write_text(OLD_PATHS)


@pytest.mark.parametrize(
    ("name", "header", "reason"),
    [
        ("core/base/new.hh", "core/net/ip.hh", "core/base may not use core/net"),
        ("core/base/new.hh", "../net/ip.hh", "core/base may not use core/net"),
        ("core/net/new.cc", "elements/api/layer.hh", "core/net may not use elements/api"),
        (
            "elements/io/new.cc",
            "elements/shaping/pad.hh",
            "elements/io may not use elements/shaping",
        ),
        ("elements/io/new.cc", "driver/loop.hh", "elements/io may not use driver"),
        ("driver/new.cc", "core/base/bytes.hh", "driver may not use core/base"),
        ("driver/new.cc", "stock/pump.hh", "driver may not use driver/stock"),
        ("core/net/new.cc", "<click/packet.hh>", IMPURE),
        ("core/net/new.cc", "<sys/socket.h>", IMPURE),
        ("core/net/new.cc", "<fstream>", IMPURE),
        ("elements/io/new.cc", "core/ip.hh", RETIRED),
        ("examples/package/new.cc", "<surelink/core/ip.hh>", RETIRED),
        ("test/core/new.cc", "compat/ways.hh", RETIRED),
        ("docs/new.md", "core/ip.hh", RETIRED),
    ],
)
def test_a_bad_include(tmp_path, name, header, reason):
    write_tree(tmp_path, GOOD | {name: f"<string> {header}"})
    assert check_layout.faults(tmp_path) == [f"{name}:2: {header.strip('<>')}: {reason}"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("core/new.hh", "is loose at the top of core/"),
        ("elements/new.cc", "is loose at the top of elements/"),
        ("core/misc/new.hh", "the table in scripts/check_layout.py has no folder core/misc"),
        ("core/net/v6/new.hh", "the table in scripts/check_layout.py has no folder core/net/v6"),
    ],
)
def test_a_misplaced_file(tmp_path, name, reason):
    write_tree(tmp_path, GOOD | {name: ""})
    assert check_layout.faults(tmp_path) == [f"{name}: {reason}"]


@pytest.mark.parametrize(
    ("name", "header", "modules"),
    [
        ("core/net/ip.cc", "flow.hh", {"core/net/ip", "core/net/flow"}),
        ("core/net/ip_checksum.cc", "flow.hh", {"core/net/ip", "core/net/flow"}),
        ("driver/router.cc", "loop.hh", {"driver/include/click", "driver/loop"}),
    ],
)
def test_a_cycle(tmp_path, name, header, modules):
    write_tree(tmp_path, GOOD | {name: header})
    (fault,) = check_layout.faults(tmp_path)
    assert set(fault.removeprefix("cycle: ").split(" -> ")) == modules


@pytest.mark.parametrize(
    ("more", "result"),
    [({}, (0, "")), ({"core/new.hh": ""}, (1, "core/new.hh: is loose at the top of core/\n"))],
)
def test_the_command(tmp_path, more, result):
    write_tree(tmp_path, GOOD | more)
    command = [sys.executable, check_layout.__file__, tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (run.returncode, run.stderr) == result
