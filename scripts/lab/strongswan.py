"""strongSwan's charon on a node: as a gateway's IKE daemon, or as a peer with user-space ESP."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from pathlib import Path

from lab.gateway import Gateway
from lab.network import Network
from lab.node import LabError, wait_for
from surelink import process

NO_SOURCE = 77  # as in scripts/charon-plugin
ROOT = Path(__file__).parents[2]
PLUGINS = "random nonce openssl pem pkcs1 pkcs8 x509 pubkey hmac kdf gcm kernel-netlink vici"
SETTINGS = """charon {{
    load = {plugins}
    retransmit_timeout = 1
    retransmit_base = 1.2
    filelog {{
        own {{
            path = {folder}/log
            flush_line = yes
        }}
    }}
    plugins {{
        vici {{
            socket = unix://{folder}/vici
        }}
        surelink {{
            socket = {socket}
        }}
    }}
}}
swanctl {{
    load = random openssl pem pkcs1 pkcs8 x509 pubkey
}}
"""


def daemon() -> str | None:
    """Where it is installed, or where scripts/setup has unpacked it."""
    return shutil.which("charon", path=f"/usr/lib/ipsec:{ROOT}/build/tools")


def what_is_missing() -> str | None:
    if not (daemon() and shutil.which("swanctl")):
        return "strongSwan is not installed"
    return "strongSwan's source cannot be had" if _build().returncode == NO_SOURCE else None


@functools.cache
def _build() -> subprocess.CompletedProcess[str]:
    return subprocess.run(ROOT / "scripts/charon-plugin", capture_output=True, text=True)


def plugin() -> Path:
    if (done := _build()).returncode != 0:
        raise LabError(f"the plugin does not build: {done.stderr.strip()}")
    return ROOT / "build/libstrongswan-surelink.so"


class Charon:
    """`configuration` is its swanctl.conf. Certificates and keys go into the usual folders within
    `folder`. With the `socket` of a SurelinkIKE it has our plugin, or else kernel-libipsec."""

    def __init__(
        self, network: Network, node: str, configuration: str, socket: Path | None = None
    ) -> None:
        self.node, self.configuration, self._socket = network[node], configuration, socket
        self.folder = network.folder / f"charon-{node}"
        self.folder.mkdir()
        self.process: subprocess.Popen[str] | None = None
        self._environment = {
            **os.environ,
            "STRONGSWAN_CONF": str(self.folder / "strongswan.conf"),
            "SWANCTL_DIR": str(self.folder),
        }

    def start(self) -> None:
        own = "surelink" if self._socket else "kernel-libipsec socket-default"
        (self.folder / "strongswan.conf").write_text(
            SETTINGS.format(plugins=f"{own} {PLUGINS}", folder=self.folder, socket=self._socket)
        )
        for old in ("vici", "log"):
            (self.folder / old).unlink(missing_ok=True)
        # It gets a /run of its own for its PID file. The plugin is found among its symbols.
        script = 'mount -t tmpfs run /run && LD_PRELOAD="$1" exec "$0"'
        preloaded = plugin() if self._socket else ""
        with (self.folder / "output").open("w") as output:
            self.process = self.node.spawn(
                *("unshare", "--mount", "sh", "-c", script, daemon(), preloaded),
                env=self._environment,
                stdout=output,
                stderr=output,
            )
        wait_for(self._is_ready, f"charon on {self.node.name}")
        self.load()

    def _is_ready(self) -> bool:
        if self.process and self.process.poll() is not None:
            said = (self.folder / "output").read_text() + self.log
            raise LabError(f"charon on {self.node.name} has stopped:\n{said}")
        return ("connected to Surelink" if self._socket else "worker threads") in self.log

    def load(self) -> None:
        (self.folder / "swanctl.conf").write_text(self.configuration)
        self.swanctl("--load-all", "--noprompt", "--file", self.folder / "swanctl.conf")

    def stop(self) -> int:
        assert self.process
        return process.stop(self.process)

    def swanctl(self, *arguments: object, check: bool = True) -> str:
        command = ("swanctl", *arguments, "--uri", f"unix://{self.folder}/vici")
        return self.node.run(*command, check=check, env=self._environment).stdout

    @property
    def log(self) -> str:
        return file.read_text() if (file := self.folder / "log").exists() else ""


def ike_gateway(
    network: Network, node: str, driver: str | None, swanctl_conf: str
) -> tuple[Gateway, Charon]:
    """Give the gateway its peers and start it, and then start the daemon."""
    gateway = Gateway(network, node, driver)
    del gateway.interface["PrivateKeyFile"]
    return gateway, Charon(network, node, swanctl_conf, gateway.folder / "run/sl0.ike")
