"""These tests hold the tree to the release: what worked there must work here. Additions pass.

What the release had is read from git history, or from recorded.json and files/, which record.py
makes by running it. So they are the only tests that may use the release's old names and paths.
"""

import json

import pytest

from release import history


@pytest.fixture(scope="session")
def recorded():
    return json.loads((history.HERE / "recorded.json").read_text())


@pytest.fixture(scope="session")
def source():
    """The release's files."""
    if not history.is_present():
        pytest.skip(f"the release comes from git history, and there is no commit {history.COMMIT}")
    return history.unpack()


@pytest.fixture(scope="session")
def built(source):
    """The release's build folder."""
    return history.build()
