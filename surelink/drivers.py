"""Finding the program that runs a graph: real Click with our package, or the embedded driver."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from surelink.errors import SurelinkError

NAMES = ("click", "embedded")

_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|//[^\n]*|/\*.*?\*/""", re.S)  # or a quotation
_FORMALS = re.compile(r"(?:\{|\|\|)([\w\s$,]*)\|(?!\|)")
_USE = re.compile(r"\$\{?(\w+)")
_LIBRARY = re.compile(r"""require\s*\(\s*library\s+["']?([^"',)]*[^"',)\s])""")


@dataclass(frozen=True)
class Driver:
    name: str
    executable: Path
    build: Path
    package_folders: tuple[Path, ...] = ()  # of the user's own

    @property
    def search_path(self) -> list[Path]:
        """Ours comes first, so that no other release's package is loaded. The folders are absolute,
        since the driver may run elsewhere."""
        users = (Path(entry) for entry in os.environ.get("CLICKPATH", "").split(":") if entry)
        return [folder.absolute() for folder in (self.build, *self.package_folders, *users)]

    @property
    def environment(self) -> dict[str, str]:
        # The trailing colon keeps Click's own folders on the path.
        return {**os.environ, "CLICKPATH": "".join(f"{folder}:" for folder in self.search_path)}

    def has_ml_kem(self) -> bool:
        """It is the library that the driver loads that counts, so the driver is asked."""
        graph = "require(surelink); Idle -> e :: SurelinkESP -> Discard"
        command: list[str | Path] = [self.executable, "-qh", "e.has_ml_kem", "-e", graph]
        said = subprocess.run(command, env=self.environment, capture_output=True).stdout
        return said.strip() == b"true"

    def has_threads(self) -> bool:
        command: list[str | Path] = [self.executable, "-j", "2", "-qe", ""]
        return self.name == "click" and not subprocess.run(command, capture_output=True).stderr

    def find_package(self, name: str) -> Path | None:
        """Where Click would."""
        folders = (*self.search_path, self.executable.parents[1])
        files = (folder / part / f"{name}.uo" for folder in folders for part in ("lib", ""))
        return next(filter(os.path.isfile, files), None)

    def variables_of(self, graph: Path) -> set[str]:
        """Those that the graph and its libraries use, apart from the parameters of compounds."""
        names: set[str] = set()
        files = [graph.resolve()]
        for file in files:
            text = _COMMENT.sub(r"\1", file.read_text(errors="replace"))
            own = {name for formals in _FORMALS.findall(text) for name in _USE.findall(formals)}
            names |= set(_USE.findall(text)) - own
            for library in _LIBRARY.findall(text):
                places = (
                    (folder / library).resolve() for folder in (*self.search_path, file.parent)
                )
                found = next(filter(os.path.isfile, places), None)
                files += [found] if found and found not in files else []
        return names


def build_folder() -> Path:
    """An installed package has its own. Otherwise it is the checkout's."""
    package = Path(__file__).parent
    usual = package / "native" if (package / "native").is_dir() else package.parent / "build"
    return Path(os.environ.get("SURELINK_BUILD") or usual).resolve()


def find(name: str | None = None) -> Driver:
    """The named driver; by default the Click that the package was built for, if there is one."""
    build = build_folder()
    if not (build / "surelink-driver").exists():
        raise SurelinkError(
            f"nothing is built in {build}; run scripts/setup, or set SURELINK_BUILD"
        )
    if name != "embedded":
        record = build / "click-prefix"
        prefix = record.read_text().strip() if record.exists() else ""
        click = Path(prefix) / "bin" / "click"
        if prefix and click.exists() and (build / "surelink.uo").exists():
            return Driver("click", click, build)
        if name == "click":
            raise SurelinkError(
                "the package was not built for Click; put Click on PATH and run scripts/setup again"
            )
    return Driver("embedded", build / "surelink-driver", build)
