"""Runs a driver as its user would: from a command line, in a scratch folder."""

import socket
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

TIMEOUT = 20
ETHERNET, RAW_IP, LINUX_COOKED = 1, 101, 113

Record = tuple[int, bytes]  # nanoseconds, and the packet


def run(driver: Any, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
    options.setdefault("input", "")
    options.setdefault("env", driver.environment)
    return subprocess.run(
        [driver.executable, *arguments],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT,
        check=False,
        **options,
    )


def output(driver: Any, *arguments: str, **options: Any) -> str:
    """What a run prints, given that it succeeds."""
    result = run(driver, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def failure(driver: Any, *arguments: str, **options: Any) -> str:
    """What a run complains of, given that it fails cleanly."""
    result = run(driver, *arguments, **options)
    assert result.returncode == 1, result.stderr
    assert "Sanitizer" not in result.stderr
    return result.stderr


def values(driver: Any, graph: str, *handlers: str) -> list[str]:
    """The handlers' values after a simulated minute, which passes only if every task sleeps."""
    prints = ", ".join(f"print {handler}" for handler in handlers)
    return output(driver, "--simtime", "-e", f"{graph}; DriverManager(wait 60, {prints})").split()


def embedded_only(driver: Any) -> None:
    if driver.name != "embedded":
        pytest.skip("they test the embedded driver's own limits, which real Click does not have")


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def write_pcap(
    path: Path, records: list[Record], link: int = ETHERNET, nano: bool = True, order: str = "<"
) -> None:
    magic, unit = (0xA1B23C4D, 1) if nano else (0xA1B2C3D4, 1000)
    data = struct.pack(order + "IHHIIII", magic, 2, 4, 0, 0, 65535, link)
    for nanoseconds, packet in records:
        seconds, fraction = divmod(nanoseconds, 10**9)
        data += struct.pack(order + "IIII", seconds, fraction // unit, len(packet), len(packet))
        data += packet
    path.write_bytes(data)


def read_pcap(path: Path) -> list[Record]:
    data = path.read_bytes()
    unit = {0xA1B23C4D: 1, 0xA1B2C3D4: 1000}[struct.unpack_from("=I", data)[0]]
    records, offset = [], 24
    while offset < len(data):
        seconds, fraction, length, _ = struct.unpack_from("=IIII", data, offset)
        offset += 16 + length
        records.append((seconds * 10**9 + fraction * unit, data[offset - length : offset]))
    return records


class Client:
    """A ControlSocket client that hides nothing of the protocol."""

    def __init__(self, path: str = "control") -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        wait_until(lambda: self.socket.connect_ex(path) == 0)
        self.stream = self.socket.makefile("rb")
        assert self.stream.readline() == b"Click::ControlSocket/1.3\r\n"

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def status(self) -> int:
        while (line := self.stream.readline())[3:4] == b"-":
            pass
        return int(line[:3])

    def data(self) -> str:
        return self.stream.read(int(self.stream.readline().removeprefix(b"DATA "))).decode()

    def send(self, line: str, data: bytes = b"") -> int:
        self.socket.sendall(line.encode() + b"\r\n" + data)
        return self.status()

    def read(self, handler: str) -> str:
        assert self.send(f"READ {handler}") == 200
        return self.data()

    def write(self, handler: str, text: str) -> int:
        return self.send(f"WRITEDATA {handler} {len(text)}", text.encode())


@contextmanager
def serving(driver: Any, *arguments: str) -> Iterator[tuple[subprocess.Popen[str], Client]]:
    """A driver with the socket `control`, which must then stop cleanly."""
    command = [driver.executable, "-u", "control", *arguments]
    with subprocess.Popen(
        command, env=driver.environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            client = Client()
            try:
                yield process, client
            finally:
                client.close()
            process.terminate()
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """A test module that imports this runs each test in a folder of its own."""
    monkeypatch.chdir(tmp_path)
