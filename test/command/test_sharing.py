"""Repair, Bond, Backup and Weight, from the file to the graph and the monitor's decisions."""

import pytest

from ppm.evidence import Estimate
from ppm.policy import Path, default_policy
from ppm.settings import Settings
from ppm.verdicts import Verdict
from support.graphs import PUBLIC, write_keys
from surelink import config
from surelink.config import graph
from surelink.errors import ConfigError


def load(folder, peer="", first="", second=""):
    write_keys(folder)
    (folder / "sl0.conf").write_text(
        f"[Interface]\nPrivateKeyFile = a.key\n[Peer]\nPublicKey = {PUBLIC['b']}\n"
        f"AllowedIPs = 10.2.0.0/24\nRate = 10Mbps\n{peer}\n"
        f"[Path]\nEndpoint = 192.0.2.1:4500\n{first}\n[Path]\nEndpoint = 192.0.2.2:4500\n{second}\n"
    )
    return config.load(folder / "sl0.conf")


@pytest.mark.parametrize(
    "lines, expected",
    [
        (("", "", "Backup = true"), "WEIGHTS 10 0"),
        (("", "Weight = 3", ""), "WEIGHTS 3 1"),
        (("Bond = true", "", "Backup = true"), "PathBond(BACKUPS '2')"),
        (("Repair = OFF", "", ""), "REPAIR off"),
        (("ReorderTime = 20ms", "", ""), "REORDER 20ms"),
    ],
)
def test_the_graph(tmp_path, lines, expected):
    assert expected in graph.render(load(tmp_path, *lines))


@pytest.mark.parametrize(
    "lines, message",
    [
        (("Bond = true\nDisperse = split", "", ""), "Bond does not go with Disperse"),
        (("Bond = true\nRepair = off", "", ""), "Bond does not go with Repair"),
        (("Bond = true\nLossWindow = 8", "", ""), "Bond does not go with LossWindow"),
        (("Bond = true\nPadding = off", "", ""), "Bond does not go with Padding"),
        (("Bond = true", "Weight = 2", ""), "Weight shares out flows"),
        (("Disperse = split", "Backup = true", ""), "remove Backup"),
        (("", "Backup = true", "Backup = yes"), "every path is a Backup"),
        (("", "Weight = 0", ""), "Weight"),
        (("Repair = always", "", ""), "auto or off"),
    ],
)
def test_what_is_refused(tmp_path, lines, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, *lines)


def test_a_backup_idles_at_its_standby_rate_or_else_its_minimum(tmp_path):
    for line, rate in (("", 200_000), ("StandbyRate = 50kbps", 50_000)):
        assert load(tmp_path, line, "", "Backup = true").peers[0].monitor.backup_rate == rate


def path(name, weight, verdict=Verdict.GOOD, rate=10**7):
    estimate = Estimate(answering=True, rate=rate)
    return Path(name, verdict, Verdict.GOOD, not verdict.bad, estimate, weight, weight, 10**7)


def test_a_backup_is_used_only_while_no_other_path_is_good():
    settings, backup = Settings(backup_rate=200_000), path("lte", 0, rate=200_000)
    idle = default_policy([path("dsl", 10), backup], settings)
    assert (idle.weights, idle.rates) == ([10, 0], {"lte": 200_000})
    needed = default_policy([path("dsl", 10, Verdict.LOSSY), backup], settings)
    assert (needed.weights, needed.rates) == ([0, 0.2], {"lte": 10**7})


def test_weights_count_in_place_of_rates_and_fall_with_congestion():
    paths = [path("a", 3), path("b", 1, rate=5 * 10**6)]
    assert default_policy(paths, Settings(weighted=True)).weights == [3, 0.5]
