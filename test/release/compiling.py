"""Compiling against installed headers, and linking with the tree's objects."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

from release.history import JOBS, ROOT, run


def compiler(*include_folders):
    return [os.environ.get("CXX", "c++"), "-std=c++17", *(f"-I{f}" for f in include_folders)]


def in_parallel(function, items):
    with ThreadPoolExecutor(JOBS) as pool:
        return list(pool.map(function, items))


def compile_all(command, sources, folder):
    def compile_one(source):
        run(*command, "-c", source, "-o", folder / f"{source.stem}.o")
        return folder / f"{source.stem}.o"

    return in_parallel(compile_one, sources)


def objects(build, flavour, *folders):
    """Of those folders' sources. The build may also hold objects of sources that have moved."""
    sources = (path for folder in folders for path in sorted((ROOT / folder).rglob("*.cc")))
    made = (build / "obj" / flavour / s.relative_to(ROOT).with_suffix(".o") for s in sources)
    return [path for path in made if path.exists()]


def link(build, output, *inputs):
    """With the libraries that the build has found."""
    libraries = re.search(r"^LIBS := (.*)", (build / "Makefile").read_text(), re.M)[1].split()
    run(*compiler(), *inputs, *libraries, "-o", output)
    return output
