import os
import shutil
from types import SimpleNamespace

import pytest


@pytest.fixture(params=["embedded", "click"])
def driver(request):
    path = os.environ.get("SURELINK_DRIVER") if request.param == "embedded" else shutil.which("click")
    if not path:
        pytest.skip("driver is absent")
    return SimpleNamespace(name=request.param, argv=[path], env=dict(os.environ))
