"""Runs experiments on the testbed, and writes their figures as CSV, JSON and plots."""

import argparse
import math
import statistics
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lab import own_code, plugins
from lab.gateway import check_own_code
from lab.network import Network, become_privileged
from lab.node import LabError, interrupt_once
from lab.plots import Results
from lab.results import save
from lab.trial import Case, Trial
from ppm.handlers import HandlerError, RouterError
from surelink import drivers
from surelink.errors import SurelinkError


def measure(
    case: Case[Any], arguments: argparse.Namespace, progress: "tqdm[Any]"
) -> dict[str, Any]:
    runs = []
    for _ in range(arguments.runs):
        with Network(own=arguments.own) as network:
            trial = (case.trial or Trial)(network, arguments.driver, arguments.time_scale)
            runs.append(case.run(trial))
            check_own_code(network)
        for name in runs[-1].keys() & {"case", "run", *case.parameters}:
            raise LabError(f"the table has a column {name} already; give that figure another name")
        progress.update()
    figures = {}
    for name in runs[0]:
        values = [run[name] for run in runs if not math.isnan(run[name])]
        if values:
            figures[name] = {
                "median": statistics.median(values),
                "least": min(values),
                "most": max(values),
                "runs": values,
                "paper": case.paper.get(name),
            }
    return {
        "figures": figures,
        "last_run": trial.traces(),
        "parameters": dict(case.parameters),
        "runs": [{k: None if math.isnan(v) else v for k, v in run.items()} for run in runs],
    }


def describe(name: str, result: dict[str, Any]) -> str:
    lines = [name]
    for figure, values in result["figures"].items():
        paper = f"   the paper: {values['paper']:g}" if values["paper"] is not None else ""
        spread = f"({values['least']:.4g} to {values['most']:.4g})"
        lines.append(f"  {figure:<40}{values['median']:8.4g} {spread}{paper}")
    return "\n".join(lines)


def run_all(arguments: argparse.Namespace) -> None:
    chosen, own_plots = {}, {}
    for name in arguments.experiments:
        module = plugins.load("experiments", name)
        if not isinstance(getattr(module, "CASES", None), dict):
            raise LabError(f"{name} must define CASES, as sweep() returns them")
        cases, own_plots[Path(name).stem] = module.CASES, getattr(module, "plot", None)
        chosen[Path(name).stem] = {
            title: case
            for title, case in cases.items()
            if not arguments.case or any(text in title for text in arguments.case)
        }
    total = sum(map(len, chosen.values())) * arguments.runs
    if total == 0:
        raise LabError("no case has that text in its name")
    settings = {name: getattr(arguments, name) for name in ("driver", "runs", "time_scale")}
    settings |= {name: getattr(arguments, name) for name in ("package", "graph", "policy")}
    arguments.output.mkdir(parents=True, exist_ok=True)
    print(f"{arguments.driver} driver; median (least to most) of {arguments.runs} runs")
    with tqdm(total=total, unit="run", leave=False) as progress:
        for name, cases in chosen.items():
            results: Results = {}
            for title, case in cases.items():
                progress.set_description(title)
                results[title] = measure(case, arguments, progress)
                progress.write(describe(title, results[title]))
                sys.stdout.flush()
                save(arguments.output / name, results, settings)  # so that Ctrl-C loses one case
                if plot := own_plots[name]:
                    plot(arguments.output / name, results)
    print(f"The CSV, the JSON and the plots are in {arguments.output}/")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/experiment", description=__doc__)
    known = ", ".join(plugins.names("experiments"))
    parser.add_argument("experiments", nargs="*", default=["paper"], help=f"{known}, or a file")
    parser.add_argument("--case", action="append", metavar="TEXT", help="only cases with this text")
    parser.add_argument("--driver", choices=drivers.NAMES, default=drivers.find().name)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--time-scale", type=float, default=1, help="stretches each measurement")
    parser.add_argument("--output", type=Path, default=Path("results"), metavar="FOLDER")
    own_code.add_options(parser)
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0 < arguments.time_scale <= 1000:
        parser.error("--runs must be at least 1, and --time-scale above 0 and at most 1000")
    interrupt_once()
    try:
        if missing := become_privileged():
            raise LabError(missing)
        arguments.own = own_code.from_options(arguments)
        run_all(arguments)
    except (LabError, SurelinkError, HandlerError, RouterError, OSError) as error:
        print(f"scripts/experiment: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
