"""`Keying = ike`: charon with our plugin, against strongSwan's user-space ESP and itself."""

import datetime
import re
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lab import strongswan
from lab.capture import Capture
from lab.node import wait_for
from lab.strongswan import Charon, ike_gateway
from lab.topologies import two_sites
from support.lans import HOST_B, answered_in, assert_tcp_crosses, block, udp_crosses, unblock
from support.manual import first_example, first_settings

pytestmark = pytest.mark.slow
WAN, LAN = {"a": "192.0.2.2", "b": "198.51.100.2"}, {"a": "10.1.0.0/24", "b": "10.2.0.0/24"}


@pytest.fixture(scope="module", autouse=True)
def needs_strongswan():
    if missing := strongswan.what_is_missing():
        pytest.skip(missing)


def swanctl_conf(site, auth="psk", calls=True, **child):
    other = "b" if site == "a" else "a"
    usual = {"local_ts": LAN[site], "remote_ts": LAN[other], "esp_proposals": "aes256gcm16"}
    settings = "\n".join(f"{key} = {value}" for key, value in (usual | child).items())
    return f"""connections {{\n site {{
        version = 2\n encap = yes\n mobike = no\n local_port = 4500\n remote_port = 4500
        remote_addrs = {WAN[other] if calls else "%any"}
        local {{\n auth = {auth}\n id = {site}.example\n }}
        remote {{\n auth = {auth}\n id = {other}.example\n }}
        children {{\n lan {{\n {settings}\n }}\n }}\n }}\n }}
        secrets {{\n ike {{\n secret = "only for these tests"\n }}\n }}\n"""


def ours(network, driver, site, configuration, calls=True, **peer):
    other = "b" if site == "a" else "a"
    gateway, charon = ike_gateway(network, f"gateway_{site}", driver.name, configuration)
    gateway.interface |= {"Timing": "relaxed"}
    usual = {"Keying": "ike", "AllowedIPs": LAN[other], "Rate": "4Mbps"}
    gateway.peers.append({**usual, "Endpoint": f"{WAN[other]}:4500" if calls else None, **peer})
    return gateway, charon


def start(gateway, *daemons):
    gateway.start()
    gateway.wait_until_running()
    for daemon in daemons:
        daemon.start()


def codes(gateway):
    return {warning["code"]: warning["message"] for warning in gateway.status()["warnings"]}


def rekey(charon, *gateways):
    before = [gateway.read("SurelinkESP", "spi_out") for gateway in gateways]
    charon.swanctl("--rekey", "--child", "lan")
    for gateway, spi in zip(gateways, before, strict=True):
        wait_for(lambda g=gateway, old=spi: g.read("SurelinkESP", "spi_out") != old, "a new SA")
    wait_for(lambda: not re.search("REKEY|DELETING", charon.swanctl("--list-sas")), "the rekey")


def certify(*daemons):
    """Large keys, so that IKE has to cut its messages into fragments."""
    now, pem = datetime.datetime.now(datetime.timezone.utc), serialization.Encoding.PEM
    authority, issuer = (
        rsa.generate_private_key(65537, 3072),
        x509.Name.from_rfc4514_string("CN=ca"),
    )

    def issue(name, key, extension):
        subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        return builder.add_extension(extension, False).sign(authority, hashes.SHA256())

    root = issue("ca", authority, x509.BasicConstraints(True, None))
    for site, daemon in zip("ab", daemons, strict=True):
        key, name = rsa.generate_private_key(65537, 3072), f"{site}.example"
        own = issue(name, key, x509.SubjectAlternativeName([x509.DNSName(name)]))
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        for folder, text in (
            ("x509ca", root.public_bytes(pem)),
            ("x509", own.public_bytes(pem)),
            ("private", key.private_bytes(pem, *plain)),
        ):
            (daemon.folder / folder).mkdir()
            (daemon.folder / folder / "one.pem").write_bytes(text)
        daemon.configuration = daemon.configuration.replace("local {", "local {\n certs = one.pem")


def test_strongswans_own_esp_calls_from_behind_a_nat_with_a_certificate(network, driver):
    two_sites.build(network)
    nat = "oifname gateway_a meta l4proto udp masquerade to :20000-29999 random"
    rules = f"table ip t {{ chain c {{ type nat hook postrouting priority 100; {nat}; }}; }}"
    network["router"].run("nft", "-f", "-", script=rules)
    wide = {"remote_ts": "10.2.0.0/16", "esp_proposals": "aes128gcm16"}
    configuration = swanctl_conf("a", "pubkey", calls=False, **wide)
    gateway, charon = ours(network, driver, "a", configuration, calls=False, Padding="off")
    offered = {"local_ts": "10.2.0.0/16", "esp_proposals": "aes128gcm16"}
    peer = Charon(network, "gateway_b", swanctl_conf("b", "pubkey", **offered))
    certify(charon, peer)
    start(gateway)
    wait_for(lambda: "no_daemon" in codes(gateway), "the want of charon to be named")
    charon.start()
    peer.start()
    peer.swanctl("--initiate", "--child", "lan")
    assert "local  10.2.0.0/24" in peer.swanctl("--list-sas") and "fragment" in charon.log
    assert udp_crosses(network)
    for side in (peer, charon):
        rekey(side, gateway)
        assert_tcp_crosses(network)
    status = gateway.status()
    (path,) = status["peers"][0]["paths"]
    assert (status["health"], path["key_exchange"]) == ("healthy", "ike")
    assert path["endpoint"].startswith("192.0.2.1:2")

    peer.swanctl("--terminate", "--ike", "site")
    wait_for(lambda: gateway.read("SurelinkESP", "state") == ["listening"], "the deletion")
    assert not udp_crosses(network, timeout=0.3)


def test_two_gateways_agree_on_aggfrag_and_outlast_rekeys_reloads_and_restarts(network, driver):
    two_sites.build(network)
    (a, at_a), (b, at_b) = (ours(network, driver, site, swanctl_conf(site)) for site in "ab")
    start(a, at_a)
    start(b, at_b)
    at_a.swanctl("--initiate", "--child", "lan")
    assert udp_crosses(network, size=3000)

    command = "ping", "-n", "-i", 0.01, "-s", 2000, HOST_B[4]
    with Capture(network.port("router", "gateway_a")) as wan:
        ping = network["host_a"].spawn(*command, stdout=subprocess.PIPE)
        rekey(at_a, a, b)
        assert "reloaded" in a.reload()
        rekey(at_b, a, b)
        at_a.swanctl("--rekey", "--ike", "site")
        assert_tcp_crosses(network)
        ping.terminate()
    answered = answered_in(ping.communicate()[0])
    assert len(answered) > 50 and answered == list(range(1, len(answered) + 1))
    sent = wan.udp(outgoing=False)
    assert {frame.size for frame in sent if any(frame.udp_payload[:4])} == {1400}
    assert any(not any(frame.udp_payload[:4]) for frame in sent)

    spi = b.read("SurelinkESP", "spi_out")
    a.stop()
    start(a)
    assert udp_crosses(network) and b.read("SurelinkESP", "spi_out") != spi


def test_the_manuals_files(network, either_driver):
    two_sites.build(network)
    connection = first_example("strongswan", "connections")
    a, at_a = ike_gateway(network, "gateway_a", either_driver.name, connection)
    a.interface, a.peers = first_settings("strongswan")
    answer = swanctl_conf("b", esp_proposals="aes256gcm16-x25519")
    answer = answer.replace("only for these tests", "a long random one")
    start(*ours(network, either_driver, "b", answer))
    start(a, at_a)
    assert udp_crosses(network)


def test_a_lifetime_ends_even_without_charon(network, either_driver):
    two_sites.build(network)
    short = {"rekey_time": "2s", "life_time": "4s", "rand_time": "0s"}
    gateway, charon = ours(network, either_driver, "a", swanctl_conf("a", **short), Padding="off")
    start(gateway, charon, Charon(network, "gateway_b", swanctl_conf("b")))
    charon.swanctl("--initiate", "--child", "lan")
    wait_for(lambda: int(gateway.read("SurelinkESP", "handshakes")[0]) >= 2, "a rekey on time")
    charon.process.kill()
    wait_for(lambda: gateway.read("SurelinkESP", "state") == ["connecting"], "the SA's end")
    assert "no_daemon" in codes(gateway)


def test_a_second_child_is_refused_and_a_one_way_cut_is_named(network, either_driver):
    two_sites.build(network)

    def with_another_child(site):
        other = "b" if site == "a" else "a"
        half = {end: LAN[end].replace("/24", "/25") for end in "ab"}
        child = f"half {{\n local_ts = {half[site]}\n remote_ts = {half[other]}\n"
        child += "esp_proposals = aes256gcm16\n }\n"
        text = swanctl_conf(site).replace("children {\n", f"children {{\n{child}")
        return text.replace("version = 2", f"version = 2\n dpd_delay = {int(site == 'a')}s")

    gateway, charon = ours(network, either_driver, "a", with_another_child("a"), Padding="off")
    start(gateway, charon, peer := Charon(network, "gateway_b", with_another_child("b")))
    charon.swanctl("--initiate", "--child", "lan")
    assert udp_crosses(network)
    spi = gateway.read("SurelinkESP", "spi_out")
    peer.swanctl("--initiate", "--child", "half", check=False)
    wait_for(lambda: "has one child" in gateway.read("SurelinkIKE", "refusals")[0], "the refusal")
    assert udp_crosses(network) and gateway.read("SurelinkESP", "spi_out") == spi

    network["host_b"].spawn("ping", "-i", 0.1, "10.1.0.2", stdout=subprocess.DEVNULL)
    block(network["router"], f"ip saddr {WAN['a']}")
    wait_for(lambda: gateway.read("SurelinkESP", "state") == ["silent"], "the silence")
    unblock(network["router"])
    wait_for(lambda: gateway.read("SurelinkESP", "state") == ["up"], "an answer")


def test_what_would_not_be_padded_or_would_follow_traffic_is_refused(network, either_driver):
    two_sites.build(network)
    gateway, charon = ours(network, either_driver, "a", swanctl_conf("a"))
    start(gateway, charon, Charon(network, "gateway_b", swanctl_conf("b", local_ts="10.0.0.0/8")))
    for child, words in (
        ({}, "has not agreed to AGGFRAG"),
        ({"rekey_bytes": "1000000"}, "lifetimes in bytes"),
        ({"inactivity": "60s"}, "inactivity would"),
        ({"remote_ts": "10.3.0.0/24"}, "exactly one peer"),
        ({"start_action": "trap"}, "a trap would"),
    ):
        charon.configuration = swanctl_conf("a", **child)
        charon.load()
        if "start_action" not in child:
            charon.swanctl("--initiate", "--child", "lan", check=False)
        wait_for(lambda w=words: w in gateway.read("SurelinkIKE", "refusals")[0], words)
        assert gateway.read("SurelinkESP", "count") == ["0"]
    assert "ike_refused" in codes(gateway) and not udp_crosses(network, timeout=0.3)
