import logging

from ppm import logs


def test_a_flood_of_lines_is_thinned_and_hides_no_other():
    limit, passed = logs.RateLimit(), []

    def log(line, time):
        record = logging.LogRecord("ppm", logging.INFO, "here", line, "at %g", (time,), None)
        record.created = time
        if limit.filter(record):
            passed.append(record.getMessage())

    for _ in range(1000):
        log(1, 100)
    for line, time in ((2, 101), (1, 109), (1, 110), (1, 111), (1, 0), (1, 10)):
        log(line, time)
    assert passed == [
        *["at 100"] * logs.BURST,
        *("at 101", "at 110 (971 like this left out)", "at 10 (2 like this left out)"),
    ]
