"""surelink genkey, pubkey, check and graph."""

import re
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.graphs import PRIVATE, PUBLIC, ROOT, simulate, write_keys
from surelink import config, keys
from surelink.config import graph, ini, protection, schema
from surelink.errors import ConfigError, SurelinkError

GOOD = f"""[Interface]
PrivateKeyFile = a.key
Address = 10.9.0.1/24
ListenPort = 4500

[Peer]
PublicKey = {PUBLIC["b"]}
AllowedIPs = 10.9.0.2/32, 10.2.0.0/24
Endpoint = 198.51.100.2:4500
Rate = 10Mbps
"""
OTHER = keys.encode(keys.public_key(bytes(32)))
SECRET = keys.encode(PRIVATE["a"])


def second_peer(key, prefix):
    return f"10Mbps\n[Peer]\nPublicKey = {key}\nAllowedIPs = {prefix}\nRate = 1Mbps"


def surelink(*arguments, stdin=""):
    command = [sys.executable, "-m", "surelink", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


@pytest.fixture
def load(tmp_path):
    write_keys(tmp_path)

    def load_text(text):
        (tmp_path / "sl0.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(tmp_path / "sl0.conf")

    return load_text


def test_keys():
    first, second = surelink("genkey").stdout, surelink("genkey").stdout
    assert re.fullmatch(r"[A-Za-z0-9+/]{43}=\n", first) and first != second
    # Alice's pair in RFC 7748, section 6.1.
    private = keys.encode(
        bytes.fromhex("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a")
    )
    public = keys.encode(
        bytes.fromhex("8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a")
    )
    assert surelink("pubkey", stdin=private + "\r\n").stdout == public + "\n"
    refused = surelink("pubkey", stdin=private[1:])
    assert (refused.returncode, refused.stdout) == (1, "")
    assert private[1:] not in refused.stderr


def test_check_gives_file_line_cause_and_fix(load, tmp_path):
    path = tmp_path / "sl0.conf"
    path.write_text(GOOD)
    assert surelink("check", path).returncode == 0
    path.write_text(GOOD.replace("10Mbps", "10"))
    result = surelink("check", path)
    assert result.returncode == 1
    assert (
        result.stderr == f"{path}:10: Rate needs a number and a unit, such as 10Mbps or 500kbps\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        GOOD.replace("\n", "\r\n"),
        "\ufeff" + GOOD,
        GOOD.encode("utf-16"),
        b"# caf\xe9\n" + GOOD.encode(),
        GOOD.replace("Rate = ", "\trate\t=\t").replace("[Peer]", "[ peer ] ; the other site"),
        GOOD.replace("10Mbps", "10 Mbit/s  # all the time"),
        GOOD.replace("10Mbps", "0.01gbit"),
        GOOD.replace("10.2.0.0/24", "10.2.0.1/24"),
        GOOD.replace("[Peer]", "Table = auto\nFwMark = off\nDNS =\n[Peer]"),
        re.sub("= (.*)", r'= "\1"', GOOD),
        GOOD.replace("/32, ", "\nAllowedIPs = "),
        GOOD.replace("Endpoint", "Rate = 1Mbps\n[Path]\nEndpoint"),
        GOOD + "Congestion = delay\nECN = no\nPadding = on",
        GOOD + "LeakBudget = 0\nCompress = false\nPersist = 0\n",
        GOOD + "Rate = 10Mbps\nPersistentKeepalive = 25",
        GOOD + "Pace = off\nLossWindow = 0\nBond = no",
        GOOD + "Disperse = off\nMaxReceiveRate =\nSlot = 1000us\nPacketSize = 1400",
    ],
)
def test_other_spellings_mean_the_same(load, text):
    assert load(text) == load(GOOD)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("Rate = 10Mbps", "", 6, "needs Rate"),
        ("Rate", "Raet", 10, "did you mean Rate?"),
        ("10Mbps", "10MBps", 10, "bytes or bits"),
        ("10Mbps", "2kbps", 10, "raise it to 5.6kbps"),
        ("10Mbps", "9Gbps\nSlot = 50ms", 10, "sealed ahead"),
        ("10Mbps", "10Mbps\nRate = 1Mbps", 11, "already set on line 10"),
        ("10Mbps", "10Mbps\nPacketSize = 1401", 11, "use 1400"),
        ("10Mbps", "10Mbps\nMTU = 1400", 11, "move it to [Interface]"),
        ("10Mbps", "10Mbps" + "\n[Path]" * 128, 138, "over 128 paths"),
        ("10Mbps", "10Mbps\n[Path]\nDevice = sl0", 12, "the tunnel itself"),
        ("10Mbps", "10Mbps\n[Path]\nDevice = a')", 12, "a device's name"),
        ("10Mbps", "10Mbps\n[Path]\nLocalAddress = eth0", 12, "this host's addresses"),
        ("10Mbps", "10Mbps\n[Path]\nLocalAddress = ::1\nEndpoint = 192.0.2.9:1", 12, "IP version"),
        ("10Mbps", f"10Mbps\n[Path]\nVia = {OTHER}", 12, "another [Peer]"),
        ("10Mbps", f"10Mbps\n[Path]\nVia = {PUBLIC['b']}", 12, "another [Peer]"),
        ("10Mbps", f"10Mbps\n[Path]\nVia = {OTHER}\nDevice = eth0", 12, "remove Device"),
        ("10Mbps", f"10Mbps\nStandbyRate = 1Mbps\n[Path]\nVia = {OTHER}", 11, "on the WAN"),
        ("10Mbps", "10Mbps\nProbeShare = 0.02", 11, "with its % sign"),
        ("10Mbps", "10Mbps\nStandbyRate = 2kbps", 11, "raise it to 5.6kbps"),
        ("10Mbps", "10Mbps\nStandbyRate = 11Mbps", 11, "above Rate"),
        ("10Mbps", f"10Mbps\nPolicy = {ROOT}/ppm/ringlog.py", 11, "no function policy"),
        ("10Mbps", "10Mbps\nPolicy = a.key", 11, "name a Python file"),
        ("10Mbps", "10Mbps\nPolicy = absent.py", 11, "names no file"),
        ("10Mbps", "10Mbps\nPadding = off\nMaxReceiveRate = 1Mbps", 12, "needs Padding = on"),
        ("10Mbps", "10Mbps\nPadding = off\nPacketSize = 600", 1, "a PacketSize of 664"),
        ("10Mbps", "10Mbps\nPadding = off\nPace = 20ms", 12, "Pace needs Padding = on"),
        ("10Mbps", "10Mbps\nPace = 20", 11, "a number and a unit"),
        ("10Mbps", "10Mbps\nLossWindow = 48", 11, "a power of two"),
        ("10Mbps", "10Mbps\nMinPacketSize = 1500", 11, "above PacketSize"),
        ("Port = 4500", "Port = 4500\nJitter = 1ms", 5, "lower it to 125us"),
        ("Port = 4500", "Port = 4500\nFwMark = 0x100000000", 5, "up to 32 bits"),
        ("Port = 4500", "Port = 4500\nDNS = 10.9.0.256", 5, "a name server's address"),
        ("Port = 4500", 'Port = 4500\nLanDevices = a"}', 5, "a device's name"),
        ("10Mbps", "10Mbps\nMinRate = 11Mbps", 11, "above Rate"),
        ("10Mbps", "10Mbps\nCongestion = bbr", 11, "delay, loss, off"),
        ("10Mbps", "10Mbps\nCongestion = off\nECN = true", 12, "needs congestion control"),
        ("10Mbps", second_peer(PUBLIC["b"], "10.3.0.0/24"), 12, "on line 6 has this key"),
        ("10Mbps", second_peer(OTHER, "10.2.0.0/24"), 13, "on line 6 has 10.2.0.0/24 too"),
        ("10Mbps", "10Mbps\n[Tunnel]", 11, "unknown section"),
        ("198.51.100.2:4500", "198.51.100.2", 9, "an address and a port"),
        ("198.51.100.2", "198.51.100.256", 9, "or a DNS name"),
        ("10.2.0.0/24", "10.2.0.0/24); Discard", 8, "entry 2 should look like"),
        (PUBLIC["b"], PUBLIC["a"], 7, "own key"),
        (PUBLIC["b"], "A" * 43 + "=", 7, "not a usable key"),
        ("a.key", "absent.key", 2, "surelink genkey"),
        ("a.key", "sl0.conf", 2, "is not a key"),
        ("a.key", SECRET, 2, "looks like a key"),
        ("a.key", f"a.key\nPrivateKey = {SECRET}", 3, "remove one of the two"),
        ("PrivateKeyFile = a.key", f"PrivateKey = {SECRET[1:]}", 2, "is not a key"),
        (
            "ListenPort = 4500",
            "PostUp = iptables -F",
            4,
            "no key PostUp; Surelink runs no commands",
        ),
        ("10Mbps", "10Mbps\nPresharedKeyFile =", 11, "is empty"),
        ("a.key", f'"{SECRET}"', 2, "looks like a key"),
        ("198.51.100.2", "10.9.0.7", 9, "in the subnet of Address"),
        ("10.9.0.1/24", "ff02::1/64", 3, "must be a host's"),
        ("ListenPort = 4500", "Table = 255", 4, "must be auto, off, or"),
        ("ListenPort = 4500", "Metrics = 80", 4, "a port from 1024 up"),
        ("ListenPort = 4500", "Metrics = ::1:9474", 4, "a port from 1024 up"),
        ("ListenPort = 4500", "Metrics = on\nMonitor = off", 4, "remove Monitor = false"),
        ("ListenPort = 4500", SECRET, 4, "expected Key = value"),
        ("ListenPort = 4500", "ListenPort = 65536", 4, "from 0 to 65535"),
        ("ListenPort = 4500", "KeyLogFile = a.key", 4, "would damage"),
        ("24\nListenPort = 4500", "24, fd00::1/64\nMTU = 1000", 4, "raise it to 1280"),
        ("[Interface]\n", "", 1, "in no section"),
    ],
)
def test_mistakes(load, old, new, line, message):
    with pytest.raises(ConfigError) as caught:
        load(GOOD.replace(old, new))
    assert caught.value.line == line
    assert message in str(caught.value).partition("\n")[0]
    assert SECRET[:20] not in str(caught.value)


def test_every_mistake_is_reported_at_once_and_none_that_only_follows_from_another(load):
    text = GOOD.replace("a.key", "absent.key\nMTU = 7\nnonsense\nTiming = relaxed\nSenderCpu = 0")
    text = text.replace("10Mbps", "100\nMinRate = 50Mbps\nECN = on\nCongestion = off\n[Tunnel]")
    text += "[Peer]\nPublicKey = x\nAllowedIPs = 10.2.0.0/24\nRaet = 1Mbps\nCapDay = 3\n[Peer]\n"
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert re.findall(r"conf:(\d+): (\S+ \S+ \S+)", str(caught.value)) == [
        ("2", "PrivateKeyFile: cannot read"),
        ("3", "MTU must be"),
        ("4", "expected Key ="),
        ("6", "SenderCpu needs Timing"),
        ("14", "Rate needs a"),
        ("16", "ECN needs congestion"),
        ("18", "unknown section [Tunnel];"),
        ("20", "PublicKey is not"),
        ("21", "the [Peer] on"),
        ("22", "[Peer] has no"),
        ("23", "CapDay needs a"),
        ("24", "[Peer] needs AllowedIPs;"),
        ("24", "[Peer] needs PublicKey;"),
        ("24", "[Peer] needs Rate;"),
    ]


VALUES = ("", "0", "1", "on", "off", "x", "1Mbps", "1kbps", "1ms", "1h", "9TB", "split", OTHER)
ENTRIES = st.tuples(
    st.sampled_from(sorted({*sum(schema.KEYS.values(), ())})), st.sampled_from(VALUES)
)


@settings(max_examples=500)
@given(
    st.lists(ENTRIES.map(" = ".join) | st.sampled_from(["[Path]", "[Peer]"]), max_size=8),
    st.integers(1, 10),
)
def test_reading_on_after_any_mistakes_never_crashes(load, lines, at):
    good = GOOD.splitlines()
    with suppress(ConfigError):
        assert "SurelinkSocket" in graph.render(load("\n".join(good[:at] + lines + good[at:])))


@settings(max_examples=300)
@given(
    at=st.integers(0, len(GOOD)),
    cut=st.integers(0, 12),
    insert=st.text(max_size=8) | st.binary(max_size=4),
)
def test_damage_gives_a_graph_or_a_message(load, at, cut, insert):
    damage = insert.encode() if isinstance(insert, str) else insert
    try:
        text = graph.render(load(GOOD[:at].encode() + damage + GOOD[at + cut :].encode()))
    except SurelinkError as error:
        assert re.search(r"sl0\.conf:\d+: ", str(error))
    else:
        assert text.count("::Surelink") + text.count(":: Surelink") == 5


def test_no_file_name_can_break_out_of_the_graph(load, tmp_path, driver):
    name = """it's "$HOME"), \\ /* ${x} //.key""".replace("/", "|") + "/*a.key"
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text(SECRET)
    text = graph.render(load(GOOD.replace("a.key", name) + f"PresharedKeyFile = {name}"))
    assert SECRET not in text
    statements = re.findall(r"^(?:keys|peer_\w+) :: .*?\);$", text, re.M | re.S)
    path = statements[1].split()[0]
    wiring = (
        f"Idle -> {path} -> Discard; Idle -> keys -> [1]{path}[1] -> Discard; DriverManager(stop)"
    )
    assert simulate(driver, tmp_path, "".join(statements) + wiring, "keys.public_key") == [
        PUBLIC["a"]
    ]


WG_QUICK = f"""[Interface]
Address = 10.9.0.2/24
PrivateKey = {SECRET}
DNS = 10.9.0.1
Table = auto

[Peer]
PublicKey = {PUBLIC["b"]}
PresharedKey = {OTHER}
AllowedIPs = 0.0.0.0/0, ::/0
Endpoint = 198.51.100.2:51820
PersistentKeepalive = 25
"""


def test_a_wg_quick_file_needs_only_a_rate(load, tmp_path):
    with pytest.raises(ConfigError, match="needs Rate"):
        load(WG_QUICK)
    loaded = load(WG_QUICK + "Rate = 1Mbps")
    assert list(loaded.inline_keys.values()) == [PRIVATE["a"], keys.decode(OTHER)]
    assert [(line, text.split()[0]) for line, text in loaded.notes] == [
        *((3, "others"), (9, "others"), (12, "PersistentKeepalive"))
    ]
    said = [surelink(command, tmp_path / "sl0.conf") for command in ("check", "graph")]
    assert [done.returncode for done in said] == [0, 0]
    shown = repr(loaded) + "".join(done.stdout + done.stderr for done in said)
    assert all(text not in shown for text in (SECRET, OTHER, repr(PRIVATE["a"])))


def test_a_key_that_others_can_read_gets_a_warning_and_genkey_makes_none(load, tmp_path):
    key = tmp_path / "new.key"
    with key.open("w") as file:
        key.chmod(0o644)
        subprocess.run([sys.executable, "-m", "surelink", "genkey"], stdout=file, check=True)
    assert load(GOOD.replace("a.key", "new.key")).notes == ()
    key.chmod(0o640)
    assert load(GOOD.replace("a.key", "new.key")).notes == (
        (2, f"others can read the key in {key}; run: chmod 600 {key}"),
    )


def test_prefixes_that_overlap_between_peers_get_a_warning(load):
    (note,) = load(GOOD.replace("10Mbps", second_peer(OTHER, "10.2.0.128/25, ::/0"))).notes
    assert note.line == 13
    assert note.text.startswith("10.2.0.128/25 overlaps 10.2.0.0/24 of the [Peer] on line 6")
    assert load(GOOD.replace("10Mbps", second_peer(OTHER, "0.0.0.0/0, 10.2.1.0/24"))).notes == ()


def test_likely_slips_get_a_warning(load):
    text = GOOD.replace("/32,", "/32 ;") + "Endpoint = 198.51.100.2:4500"
    assert [(note.line, note.text[:14]) for note in load(text).notes] == [
        *((8, "what follows ;"), (9, "an Endpoint re"))
    ]


@pytest.mark.parametrize(
    ("piece", "count", "message"),
    [
        ("#", ini.MAX_FILE_SIZE, "over 4 MiB"),
        ("\n", ini.MAX_LINES, "over 200000 lines"),
        ("[Peer]\n", config.MAX_PEERS, "over 1024 peers"),
        ("[Path]\n", 100_000, "or 2048 paths"),
        ("Endpoint = nonsense\n", config.MAX_PATHS, "or 2048 paths"),
        ("AllowedIPs = nonsense, too\n", config.MAX_PREFIXES // 2, "too many entries"),
    ],
)
def test_limits_are_checked_before_the_values_are_read(load, piece, count, message):
    with pytest.raises(ConfigError, match=message):
        load(GOOD + piece * count)


def test_what_must_be_shut_off_is_found_in_a_broken_file(tmp_path):
    text = GOOD.replace("Rate =", "Rate").replace("10.9.0.2/32", "10.9.0.2/33, 10.3.0.1/16")
    (tmp_path / "sl0.conf").write_text(text.replace("ListenPort", "isolate = yes\nListenPort"))
    found = protection.salvage(tmp_path / "sl0.conf")
    assert (list(map(str, found.networks)), found.isolate) == (["10.3.0.0/16", "10.2.0.0/24"], True)


@pytest.mark.parametrize("line", ["Isolate = ture", "Isolate =", "isolate yes", "Isolate = no yes"])
def test_an_isolate_that_cannot_be_read_is_taken_as_true(tmp_path, line):
    for text, expected in ((line, True), (f"Isolate = off # {line}", False), (f"#{line}", False)):
        (tmp_path / "sl0.conf").write_text(GOOD.replace("[Peer]", f"{text}\n[Peer]"))
        assert protection.salvage(tmp_path / "sl0.conf").isolate == expected
