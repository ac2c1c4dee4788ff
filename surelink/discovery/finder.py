"""Looks up the sites in `Discover`, as a process of its own beside a gateway.

It asks at fixed instants and keeps no cache, so neither the tunnel's state nor the LAN has a say in
when it does. It only reports: `surelink run` decides what is used.
"""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import dns.query

from surelink.discovery import anchors, exchange, lookup, unbound
from surelink.discovery.answers import Answer, Refusal
from surelink.discovery.exchange import Job, Outcome
from surelink.discovery.forwarder import MOST_AT_ONCE, Forwarder
from surelink.host import name_servers

UNTIL_KNOWN = 2  # seconds
MAX_SERVERS = 4
_NO_SERVER = Refusal("no_answer", "This host has no name server. Set Resolver.")


def look_up_all(names: Sequence[str], job: Job, port: int = 53) -> dict[str, Outcome]:
    """What one server fails at goes to the next. A silent one hides no other's bad answer."""
    outcomes: dict[str, Outcome] = {}
    for name in names:
        try:
            unbound.library()
            anchors.check_covered(name, job.anchors)
        except Refusal as refusal:
            outcomes[name] = refusal
    due = [name for name in names if name not in outcomes]
    outcomes |= dict.fromkeys(due, _NO_SERVER)
    for server in job.servers[:MAX_SERVERS]:
        for name, found in _ask_server(due, server, port, job).items() if due else ():
            earlier = outcomes[name]
            is_telling = isinstance(earlier, Refusal) and earlier.reason != "no_answer"
            if isinstance(found, Answer) or not is_telling:
                outcomes[name] = found
        due = [name for name in due if isinstance(outcomes[name], Refusal)]
    return outcomes


def _ask_server(names: Sequence[str], server: str, port: int, job: Job) -> dict[str, Outcome]:
    def ask(name: str, kind: int) -> unbound.Reply:
        reply = validator.ask(name, kind)
        if reply.failed and not reply.bogus:
            return replace(reply, why=reply.why or forwarder.trouble or f"{server} gives none")
        return reply

    def outcome(name: str) -> Outcome:
        try:
            return lookup.look_up(name, ask, time.time())
        except Refusal as refusal:
            return refusal

    try:
        with (
            closing(Forwarder(server, port)) as forwarder,
            closing(unbound.Validator(job.anchors, forwarder.port)) as validator,
            ThreadPoolExecutor(MOST_AT_ONCE) as pool,
        ):
            return dict(zip(names, pool.map(outcome, names), strict=True))
    except Refusal as refusal:
        return dict.fromkeys(names, refusal)
    except OSError as error:
        advice = f"Look-ups cannot use 127.0.0.1: {error.strerror}. Check that lo is up."
        return dict.fromkeys(names, Refusal("no_answer", advice))


def main() -> None:
    folder = Path(sys.argv[1])
    dns.query.socket_factory = name_servers.marked_sockets(exchange.read_job(folder).mark)
    outcomes: dict[str, Outcome] = {}
    period = -1
    while True:
        job = exchange.read_job(folder)
        last, period = period, int(time.time() // job.every)
        if due := (job.names if period != last else job.unknown):
            outcomes |= look_up_all(due, job)
            exchange.write_outcomes(folder, outcomes)
        time.sleep(UNTIL_KNOWN - time.time() % UNTIL_KNOWN)


if __name__ == "__main__":
    main()
