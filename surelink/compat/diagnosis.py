"""What `surelink.diagnosis` had besides."""

from surelink.findings import Finding, Health


def examine_routes(unrouted: list[str]) -> list[Finding]:
    message = "The route to {} is gone."
    return [Finding("route_missing", message.format(p), Health.DEGRADED) for p in unrouted[:1]]
