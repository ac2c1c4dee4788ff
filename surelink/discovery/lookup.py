"""From a site's name to an answer, through records that have all validated."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dns.exception
import dns.rdata
from dns.rdataclass import IN
from dns.rdatatype import AAAA, SVCB, A, RdataType

from surelink.config import values
from surelink.config.discovery import PREFIX
from surelink.config.values import Endpoint
from surelink.discovery import records
from surelink.discovery.answers import Answer, Refusal
from surelink.discovery.unbound import Reply

MAX_ALIASES = MAX_SERVICES = 4
MAX_ENDPOINTS = 8  # as many as a path takes

Ask = Callable[[str, int], Reply]  # with a name and a type


def look_up(name: str, ask: Ask, now: float) -> Answer:
    """Raises Refusal."""
    services = _services(name, ask)
    best = services[0]
    reachable = [s for s in services if s.key == best.key and s.port][:MAX_SERVICES]
    endpoints = [endpoint for service in reachable for endpoint in _endpoints(service, ask)]
    if reachable and not endpoints:
        raise Refusal("missing", f"{reachable[0].target} has no usable A or AAAA record. Add one.")
    return Answer(best.key, tuple(dict.fromkeys(endpoints))[:MAX_ENDPOINTS], best.issued, now)


def _validated(name: str, kind: RdataType, ask: Ask) -> tuple[str, list[Any]]:
    """The name after any CNAME, and its records. None means a signed denial."""
    reply, what = ask(name, kind), f"{name} {kind.name}"
    if reply.bogus:
        raise Refusal(
            "bogus",
            f"The answer for {what} fails DNSSEC ({reply.why}). It is forged, or else the "
            "signatures, the trust anchor or this host's clock are wrong, or the name server "
            "strips signatures.",
        )
    if reply.failed:
        raise Refusal(
            "no_answer", f"There is no answer for {what}: {reply.why}. Check that, or set Resolver."
        )
    if not reply.secure:
        raise Refusal(
            "unsigned",
            f"The answer for {what} is not signed under any trust anchor. Sign the zone, and give "
            "its DS record to the parent zone or to TrustAnchorFile.",
        )
    try:
        found = [dns.rdata.from_wire(IN, kind, data, 0, len(data)) for data in reply.records]
    except (dns.exception.DNSException, ValueError):
        raise Refusal("bad_record", f"The record {what} is malformed. Publish it again.") from None
    return reply.name or name, found


def _services(name: str, ask: Ask) -> list[records.Service]:
    """The best first: by priority, and then the newest."""
    owner = f"{PREFIX}{name}."
    for _ in range(1 + MAX_ALIASES):
        owner, found = _validated(owner, SVCB, ask)
        aliases = sorted(record.target.to_text() for record in found if record.priority == 0)
        if not found or aliases[:1] == ["."]:
            raise Refusal(
                "missing",
                f"{owner} has no SVCB record of a site. Run `surelink publish` there, and add what "
                "it prints to the zone.",
            )
        if aliases:
            owner = aliases[0]
            continue
        usable, problem = [], ""
        for record in found:
            try:
                usable.append(records.service(record, owner))
            except ValueError as error:
                problem = str(error)
        if not usable:
            raise Refusal(
                "bad_record", f"Its record {problem}. Use what `surelink publish` prints."
            )
        return sorted(usable, key=lambda s: (s.priority, -s.issued, s.key, s.target, s.port or 0))
    raise Refusal("bad_record", f"Over {MAX_ALIASES} aliases follow each other. Remove some.")


def _endpoints(service: records.Service, ask: Ask) -> list[Endpoint]:
    """IPv4 first."""
    found = []
    for kind in (A, AAAA):
        usable = []
        addresses = (record.address for record in _validated(service.target, kind, ask)[1])
        for address in sorted(map(ipaddress.ip_address, addresses)):
            with suppress(ValueError):
                endpoint = values.endpoint(str(Endpoint(address, service.port or 0)))
                usable += [] if address.is_loopback else [endpoint]
        found += usable[: MAX_ENDPOINTS // 2]
    return found
