"""`surelink selftest`, whole. No test expects it to find nothing: that depends on the machine."""

import re

import pytest

from lab.capture import Capture
from support.graphs import PUBLIC
from support.manual import first_example

pytestmark = [pytest.mark.slow, pytest.mark.alone]


def test_it_catches_an_unpadded_tunnel_and_sends_nothing_to_the_real_peer(network, sites, driver):
    a, _ = sites(peer={"Padding": "off"})
    typed = first_example("checking").splitlines()[-1]
    _, *words = typed.replace("/etc/surelink/sl0.conf", str(a.write_conf())).split()
    with Capture(network.port("gateway_a", "router")) as wan:
        done = a.command(*words, "--seconds", 10, "--driver", driver.name)
    assert (done.returncode, done.stderr) == (1, "") and "A leak" in done.stdout
    assert wan.udp(outgoing=True) == []


def test_it_runs_every_peer_and_touches_none_of_the_file_s_files(network, sites, driver):
    a, _ = sites(interface={"KeyLogFile": "keys.log"}, peer={"DataCap": "900GB", "UsageFile": "u"})
    a.peers.append({"PublicKey": PUBLIC["b"], "AllowedIPs": "10.3.0.0/24", "Rate": "5Mbps"})
    done = a.command("selftest", a.write_conf(), "--seconds", 10, "--driver", driver.name)
    assert "at 15Mbps for 10 s" in done.stdout and "Left out: Timetable and DataCap" in done.stdout
    assert float(re.search(r"wire +([\d.]+)", done.stdout)[1]) > 0 and done.stderr == ""
    assert "did not get through" not in done.stdout
    assert {path.name for path in a.folder.iterdir()} == {"private.key", "sl0.conf"}


def test_it_will_not_disturb_a_running_gateway(sites):
    a, _ = sites()
    a.start()
    a.wait_until_running()
    done = a.command("selftest", a.conf)
    assert done.returncode == 2 and "sl0 is running" in done.stderr
