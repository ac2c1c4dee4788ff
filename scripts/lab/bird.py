"""The routing daemon BIRD, on a node."""

import re
import shutil
import socket

from lab.network import Network
from lab.node import PATIENCE, LabError, wait_for


class Bird:
    """`config` is its file, and can be added to until it starts."""

    def __init__(self, network: Network, node: str, config: str) -> None:
        self.node, self.config = network[node], config
        self._stem = network.folder / f"bird-{node}"

    def start(self) -> None:
        if not shutil.which("bird"):
            raise LabError("this needs BIRD; run scripts/setup testbed")
        file, control = self._stem.with_suffix(".conf"), self._stem.with_suffix(".ctl")
        file.write_text("log stderr all;\n" + self.config)
        control.unlink(missing_ok=True)
        with self._stem.with_suffix(".log").open("w") as log:
            self.process = self.node.spawn(
                "bird", "-f", "-c", file, "-s", control, stdout=log, stderr=log
            )
        wait_for(lambda: "Started" in self.log or self.process.poll() is not None, "BIRD to start")
        if self.process.poll() is not None:
            raise LabError(f"BIRD on {self.node.name} has stopped:\n{self.log}")

    @property
    def log(self) -> str:
        return self._stem.with_suffix(".log").read_text()

    def has_bfd_up(self) -> bool:
        states = set(re.findall(r" (Up|Down|Init) ", self.ask("show bfd sessions")))
        return states == {"Up"}

    def ask(self, command: str) -> str:
        """As birdc would. A reply's last line starts with four digits and a space."""
        with socket.socket(socket.AF_UNIX) as channel, channel.makefile() as lines:
            channel.settimeout(PATIENCE)
            channel.connect(str(self._stem.with_suffix(".ctl")))
            lines.readline()
            channel.sendall(f"{command}\n".encode())
            reply = ""
            for line in lines:
                reply += line
                if line[:4].isdecimal() and line[4] == " ":
                    break
            return reply
