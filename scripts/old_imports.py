"""Prints the ruff setting that bans the old import paths, and the module that keeps them alive."""

from ppm.compat import MOVED

advice = {old: f"use {new}" for old, new in MOVED.items()}
advice["ppm.compat"] = "it is only for code that was written for an earlier release"
bans = ", ".join(f'"{name}".msg = "{text}"' for name, text in advice.items())
print(f"lint.flake8-tidy-imports.banned-api = {{ {bans} }}")
