"""`DNS`: the host's name servers, set through resolvconf as wg-quick sets them."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from surelink.config.values import Address

# Behind systemd's stub, the first has the real servers.
SERVER_FILES = (Path("/run/systemd/resolve/resolv.conf"), Path("/etc/resolv.conf"))
RECORDS = Path("/run/resolvconf")  # holds what each device has been given, in a folder within
_ORDER = Path("/etc/resolvconf/interface-order")
_PATIENCE = 10.0


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def servers_in(files: Iterable[Path]) -> list[str]:
    found = (re.findall(r"^\s*nameserver\s+(\S+)", _read(file), re.M) for file in files)
    return list(dict.fromkeys(server for servers in found for server in servers))


def servers() -> list[str]:
    return servers_in([next(filter(Path.exists, SERVER_FILES), SERVER_FILES[-1])])


def _program() -> str | None:
    return shutil.which("resolvconf") or shutil.which("resolvconf", path="/usr/sbin:/sbin")


def _record(gateway: str) -> str:
    """Debian's resolvconf ranks records by name. systemd's takes no prefix."""
    program = _program()
    ranked = re.search(r"^([A-Za-z0-9-]+)\*$", _read(_ORDER), re.M)
    is_systemds = program and Path(program).resolve().name == "resolvectl"
    return f"{ranked[1]}.{gateway}" if ranked and not is_systemds else gateway


def _run(*arguments: str, text: str = "") -> str:
    """Returns why it failed, if it did."""
    if not (program := _program()):
        return "the resolvconf command is missing; install openresolv or systemd-resolved"
    try:
        done = subprocess.run(
            [program, *arguments],
            input=text,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"resolvconf does not run: {error}"
    reason = " ".join(done.stderr.split())[:200] or f"status {done.returncode}"
    return f"resolvconf fails: {reason}" if done.returncode else ""


def remove(gateway: str) -> None:
    _run("-d", _record(gateway), "-f")


class Resolver:
    def __init__(self, gateway: str) -> None:
        self.failure = ""
        self._gateway = gateway
        self._applied: tuple[str, int] | None = None  # the text, and the device's number
        self._left: list[str] = []  # the host's servers just after that

    def is_disturbed(self) -> bool:
        return self._applied is not None and servers() != self._left

    def keep(self, entries: Sequence[Address | str], device: int) -> bool:
        """Returns whether somebody had changed the host's servers, and they are now back."""
        text = "".join(f"nameserver {entry}\n" for entry in entries if not isinstance(entry, str))
        if domains := " ".join(entry for entry in entries if isinstance(entry, str)):
            text += f"search {domains}\n"
        if not text:
            self.release()
            return False
        found, was_set = servers(), self._applied == (text, device)
        if was_set and found == self._left and not self.failure:
            return False
        self.failure = _run("-a", _record(self._gateway), "-m", "0", "-x", text=text)
        if was_set and not self.failure:  # it does nothing for a record that it has already
            _run("-u")
        self._applied, self._left = (text, device), servers()
        return was_set and self._left != found

    def release(self) -> None:
        if self._applied:
            remove(self._gateway)
        self._applied, self.failure = None, ""
