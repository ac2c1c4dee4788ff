"""Running graphs to their end, in simulated time."""

import functools
import re
import struct
import subprocess
from pathlib import Path

from lab.capture import Frame
from surelink import keys

ROOT = Path(__file__).parents[2]
PRELUDE = "require(library surelink.click);\n"
PRIVATE = {"a": bytes(range(32)), "b": bytes(range(100, 132))}
PUBLIC = {name: keys.encode(keys.public_key(key)) for name, key in PRIVATE.items()}
_BATCH_ADVICE = re.compile(
    r"^.* (is not compatible with batch\.|won't be in batch mode ).*\n"
    r"|^.*While initializing .*\n  warning: BURST parameter is not set\..*\n",
    re.M,
)


def write_keys(folder):
    for name, key in PRIVATE.items():
        (folder / f"{name}.key").touch(0o600)
        (folder / f"{name}.key").write_text(keys.encode(key) + "\n")


def without_batch_advice(stderr):
    """FastClick remarks on each element that takes batches apart, as ours do, that gets none, or
    that has been told no size for them."""
    return _BATCH_ADVICE.sub("", stderr)


def attempt(driver, folder, *arguments):
    result = subprocess.run(
        [driver.executable, *arguments],
        cwd=folder,
        env=driver.environment,
        capture_output=True,
        text=True,
    )
    result.stderr = without_batch_advice(result.stderr)
    return result


@functools.cache
def stock_classes(driver):
    return set(attempt(driver, None, "-qh", "classes", "-e", "").stdout.split())


def simulate(driver, folder, graph, *handlers):
    """Returns the handlers' values at the end."""
    script = "".join(f'print "=", print {handler}, ' for handler in handlers)
    text = PRELUDE + graph.replace("stop)", script + "stop)")
    result = attempt(driver, folder, "--simtime", "-e", text)
    complaints = [
        line for line in result.stderr.splitlines() if not line.endswith("Queue: overflow")
    ]
    assert (result.returncode, complaints) == (0, [])
    return [value.strip() for value in ("\n" + result.stdout).split("\n=\n")[1:]]


def drop_counts(details):
    return {line.split()[0]: int(line.split()[1]) for line in details.splitlines()}


def ip_packet(size, number=0, version=4, ecn=0, port=9):
    """UDP as far as its ports go, with `number` throughout the rest."""
    if version == 4:
        header = struct.pack("!BBHIBBH", 0x45, ecn, size, 0, 64, 17, 0) + bytes(
            [10, 1, 0, 2, 10, 2, 0, 2]
        )
        header = (
            header[:10]
            + struct.pack("!H", -sum(struct.unpack("!10H", header)) % 0xFFFF)
            + header[12:]
        )
    else:
        header = struct.pack("!IHBB", 6 << 28 | ecn << 20, size - 40, 17, 64) + b"\xfd" * 32
    return (header + struct.pack("!HH", port, 9) + struct.pack("!I", number) * (size // 4))[:size]


def frames(packets, gap=0.0):
    return [Frame(1 + i * gap, packet, len(packet)) for i, packet in enumerate(packets)]
