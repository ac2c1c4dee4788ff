"""Takes libunbound's queries on loopback, and asks one name server with sockets of our own.

Only marked sockets get past the guards and a full tunnel, and libunbound cannot mark its own.
Nothing here is trusted: libunbound validates what it is handed.
"""

import os
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.query
import dns.rcode
from dns.rdatatype import RdataType

HASTE, PATIENCE = 0.8, 6.0  # seconds, for the first try and the second
MOST_AT_ONCE = 16
_PAYLOAD, _LARGE_PAYLOAD = 1232, 4096  # bytes; the first cross nearly any path in one piece
_FAILURES = (dns.exception.DNSException, OSError, EOFError, ValueError)


class Forwarder:
    """For one round of look-ups, in which the server is asked each question once."""

    def __init__(self, server: str, server_port: int = 53) -> None:
        self.trouble = ""  # the last that it has had with the server
        self._server, self._server_port = server, server_port
        self._heard = self._silent = False
        self._asked: dict[tuple[dns.name.Name, RdataType], Future[bytes | None]] = {}
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind(("127.0.0.1", 0))
        except OSError:
            self._socket.close()
            raise
        self.port: int = self._socket.getsockname()[1]
        self._closing = False
        self._pool = ThreadPoolExecutor(MOST_AT_ONCE)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        with suppress(OSError):  # it is not connected, but the reader wakes all the same
            self._socket.shutdown(socket.SHUT_RD)
        self._thread.join()
        self._pool.shutdown(cancel_futures=True)
        self._socket.close()

    def _serve(self) -> None:
        while not self._closing:
            with suppress(*_FAILURES):
                data, caller = self._socket.recvfrom(4096)
                if not caller or not _is_ours(caller):
                    continue
                query = dns.message.from_wire(data)
                (asked,) = query.question
                if (question := (asked.name, asked.rdtype)) not in self._asked:
                    self._asked[question] = self._pool.submit(self._fetch, *question)
                self._asked[question].add_done_callback(partial(self._reply, query, caller))

    def _reply(
        self, query: dns.message.Message, caller: tuple[str, int], fetched: Future[bytes | None]
    ) -> None:
        if fetched.cancelled() or not (answer := fetched.result()):
            failure = dns.message.make_response(query)
            failure.set_rcode(dns.rcode.SERVFAIL)
            answer = failure.to_wire()
        with suppress(OSError):
            self._socket.sendto(query.id.to_bytes(2, "big") + answer[2:], caller)

    def _fetch(self, name: dns.name.Name, kind: RdataType) -> bytes | None:
        if self._silent:  # or each name would wait for it in turn
            return None
        query = _query(name, kind, _PAYLOAD)
        try:
            try:
                answer = self._by_udp(query, HASTE)
            except dns.exception.Timeout:
                answer = self._by_udp(query, PATIENCE)
            self._heard = True
            if answer.flags & dns.flags.TC:
                with suppress(*_FAILURES):  # before TCP, which Isolate does not let out
                    answer = self._by_udp(_query(name, kind, _LARGE_PAYLOAD), HASTE)
            if answer.flags & dns.flags.TC:
                self.trouble = f"a long answer needs TCP to {self._server}, which fails"
                with suppress(*_FAILURES):
                    answer = dns.query.tcp(query, self._server, PATIENCE, self._server_port)
                    self.trouble = ""
                if answer.flags & dns.flags.TC:
                    return None
            if answer.rcode() not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
                self.trouble = f"{self._server} says {dns.rcode.to_text(answer.rcode())}"
            return answer.to_wire(max_size=65000)
        except dns.exception.Timeout:
            self.trouble, self._silent = f"{self._server} is silent", not self._heard
        except _FAILURES as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            self.trouble = f"asking {self._server} fails ({cause})"
        return None

    def _by_udp(self, query: dns.message.Message, patience: float) -> dns.message.Message:
        port = self._server_port
        return dns.query.udp(query, self._server, patience, port, ignore_unexpected=True)


def _query(name: dns.name.Name, kind: RdataType, payload: int) -> dns.message.Message:
    query = dns.message.make_query(name, kind, want_dnssec=True, payload=payload)
    query.flags |= dns.flags.CD  # or a server that validates would hide what is wrong
    return query


def _is_ours(caller: tuple[str, int]) -> bool:
    """Any other program on this host would gain a way past the guards."""
    for entry in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            copy = os.dup(int(entry))
            try:
                own = socket.socket(fileno=copy)
                try:
                    if own.type == socket.SOCK_DGRAM and own.getsockname() == caller:
                        return True
                finally:
                    own.detach()
            finally:
                os.close(copy)
    return False
