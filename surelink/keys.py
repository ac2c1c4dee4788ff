"""X25519 keys as text: 32 bytes in base64."""

import base64
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

MAX_KEY_FILE = 256


def encode(key: bytes) -> str:
    return base64.b64encode(key).decode()


def decode(text: str | bytes) -> bytes:
    try:
        key = base64.b64decode(text.strip(), validate=True)
    except ValueError:
        key = b""
    if len(key) != 32:
        raise ValueError("is not a key: expected 44 base64 characters")
    return key


def generate() -> bytes:
    return X25519PrivateKey.generate().private_bytes(
        Encoding.Raw, PrivateFormat.Raw, NoEncryption()
    )


def public_key(private: bytes) -> bytes:
    public = X25519PrivateKey.from_private_bytes(private).public_key()
    return public.public_bytes(Encoding.Raw, PublicFormat.Raw)


def usable(public: bytes) -> bool:
    """False for the few points with which no secret can be agreed."""
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(public))
    except ValueError:
        return False
    return True


def read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return decode(file.read(MAX_KEY_FILE))
