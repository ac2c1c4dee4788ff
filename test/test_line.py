"""The simulated line of the leak experiments."""

import numpy as np

from lab.covert.line import Line
from surelink.audit.packets import Packets


def test_a_line_erases_only_the_gaps_that_are_shorter_than_a_packet():
    line = Line(8e9)  # a byte in a nanosecond

    def carry(*times):
        return line.carry(Packets(np.array(times), np.full(len(times), 1000), {})).time.tolist()

    assert carry(0, 10, 1500, 9000, 9999) == [0, 1000, 2000, 9000, 10_000]
    assert carry(10_500, 12_001) == [11_000, 12_001]
