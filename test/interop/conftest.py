import os

import pytest

from lab.guest import image


@pytest.fixture(scope="session", autouse=True)
def prepared_guest():
    """Comes before any fixture that takes time."""
    if not os.environ.get("SURELINK_INTEROP"):
        pytest.skip("only scripts/interop runs Linux under QEMU as the peer")
    if not image.is_prepared():
        pytest.skip("scripts/interop has not prepared the guest")


pytest.register_assert_rewrite("interop")
