"""The other end of a path, written from docs/wire.md with other people's Noise and ESP."""

import hashlib
import hmac
import os
import socket
import struct
from dataclasses import dataclass

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from noise.connection import Keypair, NoiseConnection

from lab.node import PATIENCE
from surelink import keys

INITIATION, RESPONSE, COOKIE = 1, 2, 3
HELLO = struct.Struct("!BBHIQQHH")


def mac(key, data):
    return hmac.digest(key, data, "sha256")[:16]


def with_macs(message, recipient, cookie=None):
    message += mac(hashlib.sha256(b"surelink mac1" + recipient).digest(), message)
    return message + (mac(cookie, message) if cookie else bytes(16))


def header(kind, spi):
    return struct.pack("!IB3xI", 0, kind, spi)


def is_message(datagram, kind):
    return datagram[:5] == bytes([0, 0, 0, 0, kind])


@dataclass
class Sa:
    spi: int
    material: bytes  # key and salt
    sequence: int = 0

    @classmethod
    def derive(cls, spi, noise_key):
        return cls(spi, HKDF(SHA256(), 36, None, b"surelink sa").derive(noise_key))

    def seal(self, payload, next_header=144, trailer=None):
        self.sequence += 1
        padding = -(len(payload) + 2) % 4
        trailer = trailer or bytes([*range(1, padding + 1), padding, next_header])
        head, iv = struct.pack("!II", self.spi, self.sequence), os.urandom(8)
        cipher = AESGCM(self.material[:-4])
        return head + iv + cipher.encrypt(self.material[-4:] + iv, payload + trailer, head)

    def open(self, packet):
        cipher = AESGCM(self.material[:-4])
        text = cipher.decrypt(self.material[-4:] + packet[8:16], packet[16:], packet[:8])
        return text[: -2 - text[-2]], text[-1]


class Peer:
    def __init__(self, private, gateway_public, psk=bytes(32)):
        self.private, self.gateway_public, self.psk = private, gateway_public, psk
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(PATIENCE)
        self.port = self.socket.getsockname()[1]
        self.spi = 0x1234_5678
        self.hello = {"version": 1, "path": 0, "max_receive_rate": 0, "options": 0}

    def connect(self, port):
        self.socket.connect(("127.0.0.1", port))

    def send(self, *datagrams):
        for datagram in datagrams:
            self.socket.send(datagram)

    def receive(self, wanted):
        for _ in range(5000):
            if wanted(datagram := self.socket.recv(65535)):
                return datagram
        raise AssertionError("the datagram did not come")

    def receive_cell(self):
        return self.receive(lambda datagram: datagram[:4] == struct.pack("!I", self.spi))

    def initiation(self, cookie=None):
        self._noise = self._start(initiator=True)
        body = self._noise.write_message(self._payload(1372 - 140))
        return with_macs(header(INITIATION, self.spi) + bytes(body), self.gateway_public, cookie)

    def initiate(self, cookie=None):
        self.send(self.initiation(cookie))
        response = self.receive(lambda datagram: is_message(datagram, RESPONSE))
        assert response == with_macs(response[:-32], keys.public_key(self.private))
        self._finish(self._noise.read_message(response[12:-32]))
        return response

    def respond(self):
        initiation = self.receive(lambda datagram: is_message(datagram, INITIATION))
        assert initiation == with_macs(initiation[:-32], keys.public_key(self.private))
        self._noise = self._start(initiator=False)
        payload = self._noise.read_message(initiation[12:-32])
        body = self._noise.write_message(self._payload(len(initiation) - 92))
        self._finish(payload)
        self.send(with_macs(header(RESPONSE, self.out.spi) + bytes(body), self.gateway_public))
        return initiation

    def read_cookie(self, reply, initiation):
        key = hashlib.sha256(b"surelink cookie" + self.gateway_public).digest()
        cipher = AESGCM(hmac.digest(key, reply[:28], "sha256"))
        return cipher.decrypt(bytes(12), reply[28:], initiation[-32:-16])[:16]

    def _start(self, initiator):
        noise = NoiseConnection.from_name(b"Noise_IKpsk2_25519_AESGCM_SHA256")
        noise.set_keypair_from_private_bytes(Keypair.STATIC, self.private)
        if initiator:
            noise.set_as_initiator()
            noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, self.gateway_public)
        else:
            noise.set_as_responder()
        noise.set_prologue(b"surelink")
        noise.set_psks(self.psk)
        noise.start_handshake()
        return noise

    def _payload(self, size):
        own = self.hello
        # The low rate that it announces keeps the gateway from taking its pauses for an outage.
        rates = own["max_receive_rate"], 1000
        hello = HELLO.pack(own["version"], 0, own["path"], self.spi, *rates, 1400, own["options"])
        return hello.ljust(size, b"\0")

    def _finish(self, payload):
        self.gateway_hello = HELLO.unpack_from(payload)
        protocol = self._noise.noise_protocol
        self.use_keys(protocol.cipher_state_encrypt.k, protocol.cipher_state_decrypt.k)

    def use_keys(self, out, inbound):
        self.keys = out, inbound
        self.out, self.inbound = Sa.derive(self.gateway_hello[3], out), Sa.derive(self.spi, inbound)
