"""All that an experiment of your own needs to import. docs/experiments.md is the guide."""

from lab.adversary import DROP, FAVOUR, Adversary, Seen
from lab.capture import Capture, write_pcap
from lab.multipath_trial import MultipathTrial
from lab.replay import Replay
from lab.topologies.seven_nodes import BOTTLENECK, HOST_B
from lab.traffic import Bulk, Ping, flood
from lab.trial import Case, Figures, FullTrial, Trial, jain_index, sweep

__all__ = [
    "BOTTLENECK",
    "DROP",
    "FAVOUR",
    "HOST_B",
    "Adversary",
    "Bulk",
    "Capture",
    "Case",
    "Figures",
    "FullTrial",
    "MultipathTrial",
    "Ping",
    "Replay",
    "Seen",
    "Trial",
    "flood",
    "jain_index",
    "sweep",
    "write_pcap",
]
