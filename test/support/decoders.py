"""Other people's ESP decoders, given our key log."""

import csv
import os
import shutil
import subprocess

from scapy.layers.inet import IP
from scapy.layers.ipsec import ESP, SecurityAssociation


def logged_keys(key_log):
    rows = csv.reader(key_log.read_text().splitlines())
    return {int(row[3], 16): bytes.fromhex(row[5][2:]) for row in rows}


def scapy_open(datagram, keys):
    """The next header and the payload. Raises if the ICV is wrong."""
    esp = ESP(datagram)
    sa = SecurityAssociation(ESP, spi=esp.spi, crypt_algo="AES-GCM", crypt_key=keys[esp.spi])
    opened = sa.decrypt(IP(bytes(IP() / esp)))
    return opened.proto, bytes(opened)[20:]


def tshark_open(pcap, key_log, folder):
    """For each ESP packet: whether its ICV is right, and its plaintext with the trailer."""
    shutil.copy(key_log, folder / "esp_sa")
    command = [
        *("tshark", "-r", pcap, "-Y", "esp", "-T", "fields"),
        *("-o", "esp.enable_encryption_decode:TRUE", "-o", "esp.enable_authentication_check:TRUE"),
        *("-e", "esp.icv_good", "-e", "esp.decrypted_data"),
    ]
    environment = {**os.environ, "WIRESHARK_CONFIG_DIR": str(folder)}
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    rows = (line.split("\t") for line in output.stdout.splitlines())
    return [(good in ("1", "True"), bytes.fromhex(data.replace(":", ""))) for good, data in rows]
