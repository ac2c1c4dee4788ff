from contextlib import ExitStack

import pytest

from support.mounts import mounted


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=["socket", "clickfs"])
def transport(request, tmp_path, cleanup):
    """Takes the control socket of a running router, and gives the path for the monitor."""

    def reach(control):
        if request.param == "socket":
            return control
        cleanup.enter_context(mounted(control, tmp_path / "click"))
        return tmp_path / "click"

    return reach
