"""The release's elements, keywords, handlers, compounds and graphs."""

import re

import pytest

from release import graphs


@pytest.fixture
def node(network):
    network.add("gateway")
    graphs.add_devices(network["gateway"])
    return network["gateway"]


def test_the_tables_have_every_element_keyword_and_overload(source):
    released, used = {}, {}
    for path in source.glob("elements/*/*.cc"):
        for name in re.findall(r"^EXPORT_ELEMENT\((\w+)\)", path.read_text(), re.M):
            text = "".join(part.read_text() for part in path.parent.glob(f"{path.stem}*.cc"))
            released[name] = set(re.findall(r'\.read(?:_m?p)?\("(\w+)"', text))
    for title, use in graphs.ELEMENTS.items():
        used.setdefault(title.split()[0], set()).update(use.arguments(by_name=True).split())
    assert set(used) == set(released)
    assert {name: keys - used[name] for name, keys in released.items() if keys - used[name]} == {}
    assert (source / "configs/surelink.click").read_text().count("__REST__") == len(
        graphs.COMPOUNDS
    )


@pytest.mark.parametrize("title", graphs.ELEMENTS)
def test_an_element_keeps_its_arguments_and_handlers(request, driver, recorded, tmp_path, title):
    node = request.getfixturevalue("node") if graphs.ELEMENTS[title].needs_root else None
    then = recorded["elements"][title]
    for by_name in (False, True):
        now = graphs.element(driver, tmp_path, title, by_name, node)
        kept = {
            name: "".join(flag for flag in now["handlers"].get(name, "") if flag in access)
            for name, access in then["handlers"].items()
        }
        assert kept == then["handlers"]
        assert {name: now["values"].get(name) for name in then["values"]} == then["values"]


@pytest.mark.parametrize("title", graphs.COMPOUNDS)
def test_a_compound_keeps_its_parts_and_its_wan_packets(driver, recorded, tmp_path, title):
    then, now = recorded["compounds"][title], graphs.compound(driver, tmp_path, title)
    assert {name: now["parts"].get(name) for name in then["parts"]} == then["parts"]
    wan = then["wan"]
    if "paced" in title:  # two ends that both can now keep one turn in 32 for messages
        ((cell, turns),) = wan.items()
        wan = {cell: turns * 31 / 32, "1400 bytes, a message": turns / 32}
    assert now["wan"] == pytest.approx(wan, abs=1)  # the second may start in another slot
    assert now["delivers"]


@pytest.mark.parametrize("title", graphs.COMPOUNDS)
def test_a_compound_needs_no_arguments_for_its_esp(driver, tmp_path, title):
    kind, arguments = graphs.COMPOUNDS[title]
    graph = f"Idle -> p :: {kind}({arguments}) -> Discard; Idle -> [1]p[1] -> Discard"
    assert graphs.ask(driver, tmp_path, graph, ["p/esp.state"]) == {"p/esp.state": "unkeyed"}


def test_the_ethernet_compounds_keep_their_parts(click, source, node, tmp_path):
    library = (source / "configs/ethernet.click").read_text()
    parts = {
        f"{kind.lower()}/{name}.class": part
        for kind, body in re.findall(r"^elementclass (\w+) \{(.*?)^\}", library, re.S | re.M)
        for name, part in re.findall(r"(\w+) :: (\w+)", body)
    }
    graph = """require(library ethernet.click);
        routerport :: RouterPort(eth0, 10.1.0.1); routerhost :: RouterHost(10.1.0.1);
        Idle -> routerport -> routerhost -> Discard; Idle -> [1]routerport[1] -> Discard"""
    assert graphs.ask(click, tmp_path, graph, list(parts), node=node) == parts != {}


def test_the_releases_graphs_load(driver, source, recorded, node, tmp_path):
    names = sorted(path.name for path in source.glob("configs/*.click"))
    if driver.name == "embedded":
        names = recorded["graphs for the embedded driver"]
    results = {n: graphs.load(driver, tmp_path, node, source / "configs" / n) for n in names}
    assert {name: done.stderr for name, done in results.items() if done.returncode} == {}
