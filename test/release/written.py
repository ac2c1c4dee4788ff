"""What the files in files/ hold."""

import shutil

from release.graphs import LAN_PACKETS
from release.history import HERE

FOLDER = HERE / "files"

# The inner packets in the cells of wan.pcap, whose keys are in keys.log.
CAPTURED = LAN_PACKETS[:5]

# The graph that wrote `usage`. Simulated time always starts in the same month.
CAPPED = """p :: SurelinkPath(RATE 1Mbps, SLOT 1ms, LEAD 2ms, SELF_KEYED true);
    Idle -> p -> [1]p[1] -> Discard; cap :: DataCap(p, 1TB, usage)"""


def copy_to(folder):
    """Git does not keep a file private."""
    for path in FOLDER.iterdir():
        shutil.copy(path, folder)
        (folder / path.name).chmod(0o600)
    (folder / "policy.py").write_text("def policy(paths, settings):\n    return [1] * len(paths)\n")
    return folder
