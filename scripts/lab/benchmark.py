"""Measures Surelink beside other VPNs, and what its parts cost. See docs/measurements.md."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab.bench import by_thread, comparison, fixed_rate, hub, in_memory, results
from lab.bench.options import Options
from lab.bench.results import Figures, Results
from lab.network import become_privileged
from lab.node import LabError, interrupt_once
from ppm import units
from surelink import drivers
from surelink.errors import SurelinkError


def _on_each_driver(measure: Callable[[str, int], Figures], options: Options) -> Results:
    found = Results()
    for _ in range(options.runs):
        for driver in options.drivers:
            found.add(driver, measure(driver, options.seconds))
    return found


_SIMPLE = in_memory.CASES | hub.CASES | fixed_rate.CASES | {"by-thread": by_thread.measure}
CASES: dict[str, Callable[[Options], Results]] = {
    "tunnels": comparison.run,
    **{name: partial(_on_each_driver, measure) for name, measure in _SIMPLE.items()},
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    several = partial(parser.add_argument, action="append", default=[])
    several("--case", choices=CASES, help="may repeat, as may the next three; default: all")
    several("--driver", choices=drivers.NAMES, help="default: each that is built")
    several("--tunnel", metavar="WORD", help="compare only tunnels with this in their names")
    several("--load", choices=comparison.LOADS, help="compare only under this load")
    parser.add_argument("--rate", type=units.rate, help="pad TCP to this; default: find the best")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="of each run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run here")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="also draw the tunnels")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    built = dict.fromkeys((drivers.find().name, "embedded"))
    options = Options(
        drivers=[drivers.find(name).name for name in arguments.driver or built],
        runs=arguments.runs,
        seconds=arguments.seconds,
        tunnels=arguments.tunnel,
        loads=arguments.load,
        rate=arguments.rate,
    )
    print("\n".join(f"{name:<14}{value}" for name, value in results.setting().items()))
    done = {}
    for case in arguments.case or CASES:
        print(f"\n{case}: median (least to most) of {options.runs}", flush=True)
        done[case] = CASES[case](options)
        print(done[case].table(), flush=True)
        if arguments.json:
            results.write_json(arguments.json, done)
        if arguments.plot and case == "tunnels":
            comparison.plot(arguments.plot, done[case])


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.seconds < 2:
        parser.error("it takes at least one run of two seconds")
    try:
        if missing := become_privileged():
            raise LabError(missing)
        interrupt_once()
        _run(arguments)
    except (LabError, SurelinkError, OSError) as error:
        print(f"scripts/bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
