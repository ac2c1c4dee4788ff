"""Finding topologies and experiments: ours by name, anyone's by file."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from lab.node import LabError


def names(kind: str) -> list[str]:
    return sorted(path.stem for path in (Path(__file__).parent / kind).glob("[a-z]*.py"))


def load(kind: str, name: str) -> ModuleType:
    if name in names(kind):
        return importlib.import_module(f"lab.{kind}.{name}")
    spec = importlib.util.spec_from_file_location(Path(name).stem, name)
    if not (spec and spec.loader and Path(name).is_file()):
        raise LabError(
            f"{name} is neither a Python file nor one of the {kind}: {', '.join(names(kind))}"
        )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
