"""The classifier, on streams with a known leak or none."""

import numpy as np
import pytest

from surelink.audit import classifier, schedule
from surelink.audit.features import Windows
from surelink.audit.packets import FIELDS, Packets
from surelink.errors import SurelinkError

START, WINDOWS, PER_WINDOW = 1_800_000_000, 120, 100


def read(folder, text):
    (folder / "schedule").write_bytes(text if isinstance(text, bytes) else text.encode())
    return schedule.read(folder / "schedule")


def guess(folder, lateness, labels=2):
    """A packet a millisecond, on a clock that is 20 ppm off. `lateness` is in microseconds."""
    rng = np.random.default_rng(1)
    message = rng.integers(labels, size=WINDOWS)
    lines = (
        f"{START + i / 10:.1f} {START + (i + 1) / 10:.1f} {m}\n" for i, m in enumerate(message)
    )
    windows = Windows(read(folder, "".join(lines)))
    label = np.repeat(message, PER_WINDOW)
    late = 1e3 * lateness(label, rng.normal(size=len(label)))
    time = START * 10**9 + (300_000 + np.arange(len(label)) * 1_000_020 + late).astype(np.int64)
    packets = Packets(time, np.full(len(time), 1400), dict.fromkeys(FIELDS, np.zeros_like(time)))
    for first in range(0, len(time), 777):
        windows.add("a > b", packets[first : first + 777])
    return classifier.guess(windows)


def test_a_shift_that_changes_no_gap_is_found(tmp_path):
    found = guess(tmp_path, lambda label, noise: 3 * noise + 3 * label)
    assert (found.leaks, found.held_out, found.strongest[:5]) == (True, 100, "phase")
    assert found.accuracy > 0.9 and 0 < found.bps_low < found.bps <= found.bps_high <= 10


def test_three_levels_of_jitter_are_told_apart(tmp_path):
    found = guess(tmp_path, lambda label, noise: 2.0**label * noise, labels=3)
    assert found.accuracy > 0.9 and 10 < found.bps < 15.85


def test_noise_is_chance_and_still_has_an_upper_bound(tmp_path):
    found = guess(tmp_path, lambda label, noise: 3 * noise)
    assert (found.leaks, found.bps_low) == (False, 0)
    assert found.accuracy_low < 0.5 < found.accuracy_high and 0.4 < found.bps_high < 2


def test_what_an_accuracy_is_worth():
    worth = classifier.bits_per_guess
    assert (worth(1, [0.25] * 4), worth(0.5, [0.5, 0.5]), worth(0.9, [0.9, 0.1])) == (2, 0, 0)
    assert worth(0.89, [0.5, 0.5]) == pytest.approx(0.5, abs=0.001)


def test_a_schedule_may_come_from_a_spreadsheet(tmp_path):
    text = "start,end,label\r\n2.5,3,video call\r\n1,2.000000001,idle # quiet\r\n"
    found = read(tmp_path, text.encode("utf-16"))
    assert (list(found.end), found.labels) == ([2_000_000_001, 3 * 10**9], ("idle", "video call"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 a\n12:00 12:01 b", ":2: write START END LABEL"),
        ("1 2 a\n1.5 3 b", ":2: this window overlaps the one on line 1"),
        ("2 1 a", ":1: END must be after START"),
        ("1 2 a\n2 3 a", "needs 2 to 32 different labels"),
    ],
)
def test_a_bad_schedule(tmp_path, text, message):
    with pytest.raises(SurelinkError, match=message):
        read(tmp_path, text)
