"""Prepares the guest, for scripts/interop."""

from __future__ import annotations

import sys

from lab.guest import image
from lab.guest.packages import Unavailable
from lab.node import LabError

SKIPPED = 77  # the exit status, as in Automake's tests


def main() -> int:
    try:
        print(f"The guest has {' and '.join(image.prepare())}.")
    except Unavailable as reason:
        print(f"Skipped, because the guest's packages cannot be had: {reason}")
        return SKIPPED
    except LabError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
