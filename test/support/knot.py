"""Knot on a node, serving the signed zone `example`, and its unsigned child `open.example`."""

import shutil
from contextlib import suppress

import dns.dnssec
import dns.exception
import dns.message
import dns.query
import pytest

from lab.node import wait_for
from surelink import process

HEAD = "@ 300 SOA ns.example. admin.example. 1 300 300 3000 300\n@ 300 NS ns.example.\n"
SETTINGS = """
server:
    listen: {address}@53
    rundir: {folder}
    udp-workers: 1
    tcp-workers: 1
    background-workers: 1
database:
    storage: {folder}/{signer}
    journal-db-max-size: 10M
    kasp-db-max-size: 10M
    timer-db-max-size: 10M
log:
  - target: stderr
    any: warning
template:
  - id: default
    storage: {folder}
    zonefile-sync: -1
    journal-content: none
zone:
  - domain: example
    dnssec-signing: {signing}
  - domain: open.example
"""


class Knot:
    def __init__(self, network, node, address):
        if not shutil.which("knotd"):
            pytest.skip("knotd is missing; run scripts/setup test")
        self._node, self.address, self._process = network[node], address, None
        self._folder = network.folder / "knot"
        self._folder.mkdir()

    def serve(self, records, signer="owner", unsigned=""):
        """Each signer has keys of its own; with none, the zone is not signed."""
        self.stop()
        folder = self._folder
        (folder / str(signer)).mkdir(exist_ok=True)
        own = f"ns 300 A {self.address}\nopen 300 NS ns.example.\n"
        (folder / "example.zone").write_text(f"{HEAD}{own}{records}\n")
        (folder / "open.example.zone").write_text(f"{HEAD}{unsigned}\n")
        signing = "on" if signer else "off"
        (folder / "knot.conf").write_text(
            SETTINGS.format(address=self.address, folder=folder, signer=signer, signing=signing)
        )
        self._process = self._node.spawn("knotd", "-c", folder / "knot.conf")
        wait_for(lambda: self._ask("example", "SOA") and self._ask("open.example", "SOA"), "Knot")

    def stop(self):
        if self._process:
            process.stop(self._process)

    def anchor(self):
        (key,) = (key for key in self._ask("example", "DNSKEY")[0] if key.flags & 1)
        return f"example. DS {dns.dnssec.make_ds('example.', key, 'SHA256')}"

    def _ask(self, name, kind):
        with self._node.entered(), suppress(OSError, dns.exception.Timeout):
            return dns.query.udp(dns.message.make_query(name, kind), self.address, 0.2).answer
        return None
