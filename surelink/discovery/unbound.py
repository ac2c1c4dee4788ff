"""libunbound, which does all of the validation. It is optional, and loaded when first needed."""

import ctypes
import functools
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_int, c_void_p
from dataclasses import dataclass
from itertools import count, takewhile

from surelink.discovery.answers import Refusal

LIBRARY = "libunbound.so.8"
_IN, _NXDOMAIN = 1, 3
_OPTIONS = {
    "outgoing-interface:": "127.0.0.1",
    "do-ip6:": "no",
    "do-not-query-localhost:": "no",
    "infra-cache-min-rtt:": "8000",  # milliseconds; asking again is the forwarder's job
    "trust-anchor-signaling:": "no",
}
_PRIVATE_ZONES = (b"test.", b"home.arpa.", b"internal.")  # it would deny these without asking


@dataclass(frozen=True)
class Reply:
    records: tuple[bytes, ...] = ()
    name: str = ""  # where a CNAME has led
    secure: bool = False
    bogus: bool = False
    failed: bool = False
    why: str = ""  # for those two


class _Result(ctypes.Structure):
    """The beginning of `struct ub_result`."""

    _fields_ = (
        ("qname", c_char_p),
        ("qtype", c_int),
        ("qclass", c_int),
        ("data", POINTER(c_void_p)),
        ("len", POINTER(c_int)),
        ("canonname", c_char_p),
        ("rcode", c_int),
        ("answer_packet", c_void_p),
        ("answer_len", c_int),
        ("havedata", c_int),
        ("nxdomain", c_int),
        ("secure", c_int),
        ("bogus", c_int),
        ("why_bogus", c_char_p),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Raises Refusal."""
    try:
        loaded = ctypes.CDLL(LIBRARY)
    except OSError:
        raise Refusal(
            "no_validator",
            f"Discover needs {LIBRARY} to validate DNSSEC, and it is missing. Install it; on "
            "Debian: apt-get install libunbound8 dns-root-data.",
        ) from None
    loaded.ub_ctx_create.restype = c_void_p
    loaded.ub_strerror.restype = c_char_p
    return loaded


class Validator:
    """It asks only that port of loopback. Several threads may use it at once."""

    def __init__(self, anchors: Iterable[str], port: int) -> None:
        self._library = library()
        self._context = c_void_p(self._library.ub_ctx_create())
        if not self._context:
            raise Refusal("no_validator", "libunbound does not start.")
        try:
            self._set("ub_ctx_debugout", None)
            for option, value in _OPTIONS.items():
                self._set("ub_ctx_set_option", option.encode(), value.encode())
            self._set("ub_ctx_set_fwd", f"127.0.0.1@{port}".encode())
            for anchor in anchors:
                self._set("ub_ctx_add_ta", anchor.encode())
            for zone in _PRIVATE_ZONES:
                self._set("ub_ctx_zone_remove", zone)
        except Refusal:
            self.close()
            raise

    def _set(self, function: str, *arguments: bytes | None) -> None:
        if error := getattr(self._library, function)(self._context, *arguments):
            raise Refusal(
                "no_validator",
                f"libunbound does not start: {self._words(error)}. Check the trust anchors.",
            )

    def _words(self, error: int) -> str:
        return _printable(self._library.ub_strerror(error))

    def ask(self, name: str, kind: int) -> Reply:
        found = POINTER(_Result)()
        arguments = (self._context, name.encode(), int(kind), _IN, ctypes.byref(found))
        try:
            if error := self._library.ub_resolve(*arguments):
                return Reply(failed=True, why=self._words(error))
            result = found.contents
            places = takewhile(lambda n: result.havedata and result.data[n], count())
            return Reply(
                tuple(ctypes.string_at(result.data[n], result.len[n]) for n in places),
                _printable(result.canonname, 1024),
                bool(result.secure),
                bool(result.bogus),
                result.rcode not in (0, _NXDOMAIN),
                _printable(result.why_bogus).rpartition(">: ")[2].replace(" from 127.0.0.1", ""),
            )
        finally:
            self._library.ub_resolve_free(found)

    def close(self) -> None:
        self._library.ub_ctx_delete(self._context)


def _printable(text: bytes | None, most: int = 500) -> str:
    return "".join(chr(byte) if 32 <= byte < 127 else "?" for byte in (text or b"")[:most])
