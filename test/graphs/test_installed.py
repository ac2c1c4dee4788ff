"""What `make install` gives a Click user, tried outside the checkout."""

import os
import re
import subprocess
import sys

import pytest

from support.dpdk import need_dpdk
from support.graphs import PRELUDE, ROOT, without_batch_advice
from support.manual import first_example

GRAPHS = sorted(str(p.relative_to(ROOT / "configs")) for p in (ROOT / "configs").rglob("*.click"))


def run_installed(click, installed, tool, *arguments):
    command = [click.executable.with_name(tool), *arguments]
    environment = {**os.environ, "CLICKPATH": f"{installed}/share/click:"}
    result = subprocess.run(command, env=environment, cwd=installed, capture_output=True, text=True)
    result.stderr = without_batch_advice(result.stderr)
    return result


def test_click_loads_the_installed_package_and_compounds(click, installed):
    graph = """Idle -> p :: SurelinkPath(RATE 1Mbps, SLOT 1ms, LEAD 0) -> Discard;
               Idle -> [1]p[1] -> Discard"""
    result = run_installed(click, installed, "click", "-qh", "p/esp.state", "-e", PRELUDE + graph)
    assert (result.stdout.strip(), result.stderr) == ("unkeyed", "")


@pytest.mark.parametrize("name", GRAPHS)
def test_clicks_tools_accept_our_graphs(click, installed, name):
    if name == "dpdk.click":
        need_dpdk(click)
    graph = ROOT / "configs" / name
    check, flat, pretty = (
        run_installed(click, installed, f"click-{tool}", *options, graph)
        for tool, *options in (("check", "-u"), ("flatten",), ("pretty", "--userlevel"))
    )
    # FastClick's tools miss an archive's element map in any graph.
    said = [re.sub(".*archive elementmap missing\n", "", r.stderr) for r in (check, flat, pretty)]
    assert said == [f"{graph}: configuration OK in userlevel driver\n", "", ""]
    assert check.returncode == flat.returncode == pretty.returncode == 0
    assert "elementclass" not in flat.stdout and "</html>" in pretty.stdout


def test_click_check_knows_our_ports(click, installed):
    graph = PRELUDE + "InfiniteSource -> Queue -> TFCUnpad -> Discard"
    result = run_installed(click, installed, "click-check", "-u", "-e", graph)
    assert result.returncode != 0
    assert "push input" in result.stderr


def test_every_element_has_a_man_page(click, installed):
    sources = [path.read_text() for path in (ROOT / "elements").rglob("*.cc")]
    names = {
        text.split("EXPORT_ELEMENT(")[1].split(")")[0] for text in sources if "EXPORT_" in text
    }
    pages = {path.stem: path.read_text() for path in (installed / "share/man/man7").iterdir()}
    assert set(pages) == names
    del pages["SurelinkLockstep"]  # which has none
    assert all("ELEMENT HANDLERS" in page for page in pages.values())


def test_the_readmes_graph_runs(click, installed):
    graph = re.search(
        r"```click\n(require\(surelink\).*?)```", (ROOT / "README.md").read_text(), re.S
    )[1]
    assert len(graph.splitlines()) == 5
    result = run_installed(
        click, installed, "click", "--simtime", "-e", graph + "DriverManager(wait 1s, stop)"
    )
    lines = result.stderr.splitlines()
    assert len(lines) == 10 and all(line.endswith("udp 1208") for line in lines)


@pytest.mark.slow
def test_a_users_package_builds_on_our_headers(click, installed, tmp_path):
    environment = os.environ | {
        "HOME": str(tmp_path),
        "PATH": f"{click.executable.parent}:{os.environ['PATH']}",
        "CLICKPATH": f"{installed}/share/click:",
        "MAKEFLAGS": "-j2",
    }
    command = ["bash", "-ec", first_example("extending")]
    result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    figures = dict(re.findall(r"^(Mbit/s|gaps): (.*)", result.stdout, re.M))
    assert 3 < float(figures["Mbit/s"]) < 5 and int(figures["gaps"]) > 3, result.stderr


def test_the_monitor_runs_from_where_it_is_installed(installed):
    (package,) = installed.glob("lib/python3*/*-packages/ppm")
    script = (
        "import sys, ppm.daemon, ppm.clickfs.mount, ppm.cli; sys.argv[1:] = ['sampling']; "
        "ppm.cli.main(); print(ppm.__path__[0], 'surelink' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": str(package.parent)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, cwd=installed, text=True
    )
    assert "ProbeShare = " in output and output.endswith(f"{package} False\n")
