"""The Python names of release 0.1.0 that have since moved, in both `ppm` and `surelink`.

Importing an old path gives the very module that took its place, with its old names added. The table
is in `ppm` because `surelink` needs `ppm`, and `ppm` must work alone. Nothing is imported until
somebody asks for it.
"""

import pkgutil
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import CodeType, ModuleType

MOVED = {
    "ppm.mount": "ppm.clickfs.mount",
    "ppm.mount_files": "ppm.clickfs.files",
    "ppm.mount_operations": "ppm.clickfs.operations",
    "ppm.mount_router": "ppm.clickfs.router",
    "ppm.mount_tree": "ppm.clickfs.tree",
    "surelink.claim": "surelink.gateway.lock",
    "surelink.cpus": "surelink.host.cpus",
    "surelink.diagnosis": "surelink.status.diagnosis",
    "surelink.dispersion": "surelink.config.dispersion",
    "surelink.fence": "surelink.config.protection",
    "surelink.files": "surelink.config.files",
    "surelink.graph": "surelink.config.graph",
    "surelink.helper": "surelink.gateway.helper",
    "surelink.hop": "surelink.gateway.hop",
    "surelink.ini": "surelink.config.ini",
    "surelink.isolation": "surelink.compat.isolation",
    "surelink.limit_states": "surelink.status.limit_states",
    "surelink.limits": "surelink.config.limits",
    "surelink.mobility": "surelink.config.mobility",
    "surelink.monitoring": "surelink.gateway.monitoring",
    "surelink.names": "surelink.gateway.name_finder",
    "surelink.peers": "surelink.config.peers",
    "surelink.router": "surelink.gateway.router",
    "surelink.routing": "surelink.compat.routing",
    "surelink.run": "surelink.gateway.run",
    "surelink.schema": "surelink.config.schema",
    "surelink.snapshot": "surelink.status.snapshot",
    "surelink.summary": "surelink.config.summary",
    "surelink.values": "surelink.config.values",
    "surelink.wg_quick": "surelink.config.wg_quick",
}

# By old module: the names that its successor does not have.
RENAMED = {
    "surelink.claim": {
        "claim": "surelink.gateway.lock:hold",
        "is_claimed": "surelink.gateway.lock:is_held",
        "soon": "surelink.gateway.lock:wait_for_predecessor",
    },
    "surelink.diagnosis": {"examine_routes": "surelink.compat.diagnosis:examine_routes"},
    "surelink.monitoring": {
        name: f"surelink.status.monitor_report:{name}"
        for name in ("STALE_AFTER", "read_report", "is_overdue")
    },
    "surelink.names": {"SERVER_FILES": "surelink.host.resolver:SERVER_FILES"},
    "surelink.run": {name: f"surelink.gateway.blocking:{name}" for name in ("block", "unblock")},
    "surelink.fence": {"Fence": "surelink.config.protection:Protection"},
}


class _OldPaths:
    """The finder and the loader of the modules in MOVED."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in MOVED or not (successor := find_spec(MOVED[name])):
            return None
        return ModuleSpec(name, self, origin=successor.origin)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, since `exec_module` replaces it."""

    def exec_module(self, module: ModuleType) -> None:
        successor = import_module(MOVED[module.__name__])
        for old, new in RENAMED.get(module.__name__, {}).items():
            setattr(successor, old, pkgutil.resolve_name(new))
        sys.modules[module.__name__] = successor

    def get_code(self, name: str) -> CodeType:
        """What `python -m` runs."""
        return compile(
            f"import runpy; runpy.run_module({MOVED[name]!r}, None, __name__)", name, "exec"
        )


def install() -> None:
    sys.meta_path.append(_OldPaths())
