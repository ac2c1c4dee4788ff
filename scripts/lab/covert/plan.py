"""A signaller's messages. `surelink selftest` uses the same."""

from surelink.selftest.plan import FULL_SIZE, SMALLEST, Bits, Plan, sleep_until

__all__ = ["FULL_SIZE", "SMALLEST", "Bits", "Plan", "sleep_until"]
