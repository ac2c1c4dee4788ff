"""Finding the program that runs a graph: real Click with our package, or the embedded driver."""

import os
from dataclasses import dataclass
from pathlib import Path

from surelink.errors import SurelinkError

NAMES = ("click", "embedded")


@dataclass(frozen=True)
class Driver:
    name: str
    executable: Path
    build: Path

    @property
    def environment(self) -> dict[str, str]:
        # The trailing colon keeps Click's own folders on the path.
        return {**os.environ, "CLICKPATH": f"{self.build}:"}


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
