import fcntl
import functools
import os
import shutil
import subprocess
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from lab.network import Network, what_is_missing
from surelink import drivers
from surelink.errors import SurelinkError

pytest.register_assert_rewrite("support")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def find_driver(name):
    try:
        return drivers.find(name)
    except SurelinkError:
        if name == "click" and not shutil.which("click-buildtool"):
            pytest.skip("real Click is not on PATH")
        if name == "click" and "SURELINK_BUILD" in os.environ:
            pytest.skip("the build that SURELINK_BUILD names is not for Click")
        raise


@pytest.fixture(scope="session", autouse=True)
def simulated_time():
    """Without it, FastClick takes --simtime and runs in real time."""
    with suppress(SurelinkError):
        command = [
            drivers.find("click").executable,
            "--simtime",
            "-e",
            "DriverManager(print $(now))",
        ]
        if not subprocess.check_output(command, text=True).startswith("1000000000"):
            pytest.exit("these tests need a FastClick that was configured with --enable-simtime", 1)


@pytest.fixture(scope="session", params=drivers.NAMES)
def driver(request):
    return find_driver(request.param)


@pytest.fixture(scope="session")
def either_driver():
    """For slow tests of what does not depend on it."""
    return drivers.find()


@pytest.fixture(scope="session")
def click():
    return find_driver("click")


@pytest.fixture
def threaded(click):
    if not click.has_threads():
        pytest.skip("this Click has no multithreading")


@pytest.fixture
def ml_kem(monkeypatch):
    """The programs that the test starts get an OpenSSL with ML-KEM: the system's, or else the one
    that scripts/setup has fetched."""
    fetched = drivers.build_folder() / "openssl/lib/libcrypto.so.3"
    if not drivers.find().has_ml_kem() and fetched.exists():
        monkeypatch.setenv("LD_PRELOAD", str(fetched))
    if not drivers.find().has_ml_kem():
        pytest.skip("ML-KEM needs OpenSSL 3.5, which scripts/setup can fetch with micromamba")


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A prefix into which `make install` has gone."""
    from support.installed import make

    prefix = tmp_path_factory.mktemp("prefix")
    make("install", f"prefix={prefix}")
    return prefix


@pytest.fixture(scope="session")
def namespaces():
    if missing := functools.cache(what_is_missing)():
        pytest.skip(f"whole gateways need root: {missing}")


@pytest.fixture
def network(namespaces):
    with Network(direct=True) as made:
        yield made


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    """Slow tests run with --all, or when a path, -k or -m chooses the tests."""
    named = config.args_source is pytest.Config.ArgsSource.ARGS
    if not (config.getoption("--all") or named or config.option.keyword or config.option.markexpr):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    # Whole gateways take real-time priority, so few may run at once. They mostly wait, and the slow
    # ones would take too long in a single row.
    rows = 2 if config.getoption("--all") else 1
    for number, item in enumerate(filter(has_gateways, items)):
        item.add_marker(pytest.mark.xdist_group(f"gateways{number % rows}"))


def has_gateways(item):
    return "namespaces" in item.fixturenames


@pytest.hookimpl(wrapper=True, tryfirst=True)  # so that waiting does not count towards a time-out
def pytest_runtest_protocol(item):
    with open(__file__) as lock, open(item.config.inipath) as turnstile:
        if has_gateways(item):
            fcntl.flock(turnstile, fcntl.LOCK_EX)  # so that none overtakes a test that waits
            fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
            fcntl.flock(turnstile, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a forked child may still have the file open


def pytest_terminal_summary(terminalreporter, config):
    """Says what was skipped, and why."""
    if config.option.collectonly:
        return
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    terminalreporter.write_line("Skipped:" if reasons else "Skipped: nothing.")
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count:6} because {reason}")
