"""The release, taken from git history into a folder under build/ that later runs use again."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

COMMIT = "ddce903"
HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CACHE = ROOT / "build" / f"release-{COMMIT}"
SOURCE = CACHE / "source"
JOBS = len(os.sched_getaffinity(0))


def run(*command, **options):
    """Its output. It must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{' '.join(words)[:500]}\n{done.stdout[-4000:]}{done.stderr}"
    return done.stdout


def is_present():
    command = ["git", "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return (
        bool(shutil.which("git")) and subprocess.run(command, capture_output=True).returncode == 0
    )


@contextmanager
def _locked(name):
    """Groups of tests run side by side."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def unpack():
    with _locked("unpack"):
        if not SOURCE.exists():
            draft, archive = CACHE / "draft", CACHE / "source.tar"
            draft.mkdir(exist_ok=True)
            run("git", "-C", ROOT, "archive", "--output", archive, COMMIT)
            run("tar", "-xf", archive, "-C", draft)
            archive.unlink()
            draft.rename(SOURCE)
    return SOURCE


def build():
    """With the embedded driver only, in the folder where the release's Python looks for it."""
    folder = unpack() / "build"
    with _locked("build"):
        if not (folder / "Makefile").exists():
            folder.mkdir(exist_ok=True)
            run("autoconf", cwd=SOURCE)
            run("../configure", "--without-click", "CXXFLAGS=-O0", cwd=folder)
        run("make", f"-j{JOBS}", "product", cwd=folder)
    return folder


def environment(base=os.environ):
    """In which Python imports the release's packages, unless it starts in the checkout."""
    return {**base, "PYTHONPATH": str(SOURCE), "SURELINK_BUILD": str(SOURCE / "build")}


def python(*arguments, **options):
    return run(sys.executable, *arguments, **{"cwd": SOURCE, "env": environment(), **options})
