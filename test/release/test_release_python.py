"""The release's Python names, commands, flags and .conf keys, and its example policy."""

import inspect
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ppm import policy
from ppm.evidence import Estimate
from ppm.settings import Settings
from ppm.verdicts import Verdict
from release import history

TODAY = {**os.environ, "PYTHONPATH": str(history.ROOT)}


@pytest.fixture(scope="module")
def surveys(source):
    """Of the release, and of the tree."""

    def survey(environment):
        return json.loads(history.python("-m", "release.survey", source, **environment))

    places = (
        {"cwd": history.HERE.parent, "env": environment}
        for environment in (history.environment(), TODAY)
    )
    with ThreadPoolExecutor() as pool:
        then, now = pool.map(survey, places)
    assert [Path(found["from"]) for found in (then, now)] == [source, history.ROOT]
    return then, now


def signature(parameters):
    kinds = inspect.Parameter
    return inspect.Signature(
        kinds(name, getattr(kinds, kind), default=kinds.empty if required else None)
        for name, kind, required in parameters
    )


def accepts_the_old_calls(old, new):
    """With all arguments and with the fewest, by position and by name."""
    if new is None:
        return False
    if {kind for _, kind, _ in old if "VAR" in kind} - {kind for _, kind, _ in new}:
        return False
    for given in (old, [parameter for parameter in old if parameter[2]]):
        for in_place in ({"POSITIONAL_ONLY"}, {"POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"}):
            first = [name for name, kind, _ in given if kind in in_place]
            named = {n: n for n, kind, _ in given if n not in first and "VAR" not in kind}
            try:
                bound = signature(new).bind(*first, **named).arguments
            except TypeError:
                return False
            if any(isinstance(value, str) and value != name for name, value in bound.items()):
                return False  # the order has changed
    return True


def test_every_module_has_its_public_names(surveys):
    then, now = (survey["names"] for survey in surveys)
    assert "surelink.config.Config.peers" in then
    assert sorted(set(then) - set(now)) == []


def test_functions_and_constructors_accept_the_old_calls(surveys):
    then, now = (survey["names"] for survey in surveys)
    changed = {
        name: (old, now[name])
        for name, old in then.items()
        if old is not None and name in now and not accepts_the_old_calls(old, now[name])
    }
    assert changed == {}


def takes_the_same(old, new):
    return (
        new is not None
        and new["nargs"] in {None: (None, "?", "+", "*")}.get(old["nargs"], (old["nargs"],))
        and (new["choices"] is None or set(old["choices"] or [None]) <= set(new["choices"]))
    )


def test_commands_keep_their_flags_and_need_no_new_ones(surveys):
    then, now = (survey["commands"] for survey in surveys)
    assert "--mode-interval" in then["surelink audit"]
    assert sorted(set(then) - set(now)) == []
    changed = [
        f"{command} {name}"
        for command, arguments in then.items()
        for name, old in arguments.items()
        if not takes_the_same(old, now[command].get(name))
    ]
    newly_required = [
        f"{command} {name}"
        for command, arguments in then.items()
        for name, new in now[command].items()
        if new["required"] and not arguments.get(name, {}).get("required")
    ]
    assert (changed, newly_required) == ([], [])


def test_the_conf_files_have_every_key(surveys):
    """test_release_files.py loads them."""
    text = "".join(path.read_text() for path in history.HERE.glob("files/*.conf"))
    used = {
        (section, key)
        for section, body in re.findall(r"^\[(\w+)\]([^[]*)", text, re.M)
        for key in re.findall(r"^(\w+) =", body, re.M)
    }
    released = {(section, key) for section, keys in surveys[0]["keys"].items() for key in keys}
    assert used == released


@pytest.mark.parametrize(
    ("words", "said"),
    [(("surelink", "--version"), "surelink "), (("ppm", "sampling", "--help"), "usage: ")],
)
def test_the_packages_run_as_modules(words, said):
    assert history.run(sys.executable, "-m", *words, env=TODAY).startswith(said)


def test_the_finder_of_names_runs_as_a_module(tmp_path):
    """A gateway that runs through an upgrade restarts it by this name. It needs a job to read."""
    with pytest.raises(AssertionError, match=r"No such file.*absent\.json"):
        history.run(sys.executable, "-m", "surelink.names", "absent.json", cwd=tmp_path, env=TODAY)


def test_the_releases_example_policy_decides(source):
    def decide(*verdicts):
        estimate = Estimate(probes=100, rtt=0.01, rate=10**7, answering=True)
        paths = [
            policy.Path(f"p{n}", verdict, Verdict.GOOD, not verdict.bad, estimate, 1, 1, 10**7)
            for n, verdict in enumerate(verdicts)
        ]
        answer = policy.load(str(source / "examples/policy.py"))(paths, Settings())
        decision = policy.checked(answer, paths)
        return [weight > 0 for weight in decision.weights], decision.rates

    assert decide(Verdict.GOOD, Verdict.GOOD) == ([True, False], {"p1": 100_000})
    assert decide(Verdict.LOSSY, Verdict.GOOD) == ([False, True], {"p1": 10**7})
