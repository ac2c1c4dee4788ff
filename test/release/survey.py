"""Prints, as JSON, what the importable surelink and ppm have of the release's public names, and
their commands and .conf keys. It runs once with the release's packages and once with the tree's.

    survey.py SOURCE      where SOURCE holds the release's files
"""

import argparse
import ast
import enum
import importlib
import inspect
import json
import sys
from pathlib import Path
from unittest import mock


def defined_in(body):
    """The public names that these statements bind, other than by import."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            targets = getattr(statement, "targets", None) or [statement.target]
            bound = {id(node) for target in targets for node in ast.walk(target)}
            names = [node.id for node in nodes if id(node) in bound]
        else:
            continue
        for name in names:
            if not name.startswith("_") or name in ("__version__", "__enter__", "__exit__"):
                yield name, statement


def describe(thing):
    """The parameters of a function or a constructor, each as name, kind and whether required."""
    if not (inspect.isroutine(thing) or inspect.isclass(thing)) or isinstance(thing, enum.EnumMeta):
        return None
    try:
        parameters = inspect.signature(thing).parameters.values()
    except ValueError:  # it is inherited from a built-in
        return None
    return [[p.name, p.kind.name, p.default is p.empty] for p in parameters]


def members(owner, body, prefix):
    for name, statement in defined_in(body):
        if hasattr(owner, name):
            yield f"{prefix}.{name}", describe(getattr(owner, name))
            if isinstance(statement, ast.ClassDef):
                yield from members(getattr(owner, name), statement.body, f"{prefix}.{name}")
        elif any(name in inspect.get_annotations(base) for base in getattr(owner, "__mro__", ())):
            yield f"{prefix}.{name}", None  # a field without a default


def names(source):
    for path in sorted([*source.glob("surelink/**/*.py"), *source.glob("ppm/**/*.py")]):
        if path.stem == "__main__":
            continue
        name = ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            print(f"{name}: {error}", file=sys.stderr)
            continue
        yield name, None
        yield from members(module, ast.parse(path.read_text()).body, name)


def parser_of(main, *words):
    """The parser that `main` makes for these words."""
    with (
        mock.patch.object(sys, "argv", ["", *words]),
        mock.patch.object(
            argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
        ) as parse_args,
    ):
        try:
            main()
        except SystemExit:
            return parse_args.call_args.args[0]


def subcommands(parser):
    return next(a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction))


def arguments(parser):
    """By flag, or by position."""
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        for name in action.option_strings or [f"#{positional.index(action) + 1}"]:
            choices = action.choices and sorted(action.choices)
            yield name, {"nargs": action.nargs, "required": action.required, "choices": choices}


def commands():
    for package in ("surelink", "ppm"):
        main = importlib.import_module(f"{package}.cli").main
        yield package, dict(arguments(parser_of(main)))
        for name in subcommands(parser_of(main)):
            yield f"{package} {name}", dict(arguments(subcommands(parser_of(main, name))[name]))


if __name__ == "__main__":
    found = {
        "from": str(Path(importlib.import_module("surelink").__file__).parents[1]),
        "names": dict(names(Path(sys.argv[1]))),
        "commands": dict(commands()),
        "keys": importlib.import_module("surelink.schema").KEYS,
    }
    json.dump(found, sys.stdout)
