"""Packages of other Debian suites, fetched with an apt state of their own and never installed."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


class Unavailable(Exception):
    """This machine cannot get what the guest needs. That is a reason to skip, not a fault."""


def _ask_apt(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        errors = re.findall(r"^E: (.*)", done.stderr, re.M) or [done.stderr.strip()]
        raise Unavailable(f"apt says: {errors[0]}")
    return done.stdout


def mirror() -> str:
    """The one from which the host takes Debian itself."""
    own = _ask_apt("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not own:
        raise Unavailable("apt knows no mirror of Debian; on Debian, run apt-get update")
    return own[0]


class Suite:
    """Reads the suite's index into `folder`. The host's settings for proxies still apply."""

    def __init__(self, name: str, folder: Path) -> None:
        self._folder = folder
        for part in ("lists/partial", "archives/partial", "no-sources"):
            (folder / part).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {name} main\n")
        (folder / "apt.conf").write_text(
            f'Dir::State "{folder}";\n'
            f'Dir::State::status "{folder}/status";\n'
            f'Dir::Cache "{folder}";\n'
            f'Dir::Etc::SourceList "{folder}/sources.list";\n'
            f'Dir::Etc::SourceParts "{folder}/no-sources";\n'
            "#clear APT::Default-Release;\n"
            "#clear APT::Update;\n"  # hooks that would refresh the host's own catalogues
        )
        self._apt("apt-get", "update", "--error-on=any")

    def _apt(self, program: str, *arguments: str) -> str:
        return _ask_apt(program, "-c", self._folder / "apt.conf", *arguments, folder=self._folder)

    def describe(self, package: str) -> str:
        """Its entry in the index."""
        return self._apt("apt-cache", "show", "--no-all-versions", package)

    def with_dependencies(self, *packages: str) -> list[str]:
        plan = self._apt("apt-get", "install", "--simulate", "--no-install-recommends", *packages)
        return re.findall(r"^Inst (\S+)", plan, re.M)

    def download(self, *packages: str) -> dict[str, Path]:
        self._apt("apt-get", "download", *packages)
        return {package: next(self._folder.glob(f"{package}_*.deb")) for package in packages}


def unpack(package: Path, folder: Path) -> None:
    """Runs none of its scripts."""
    subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def version_of(package: Path) -> str:
    return subprocess.check_output(["dpkg-deb", "--field", package, "Version"], text=True).strip()
