"""Flow control, against a simulated link and clock."""

import statistics

import pytest

from gpulab.widgets.link import LADDER, REPORT_SECONDS, Link, Quality
from gpulab.widgets.player import PING_SECONDS

OFFSET = 12_345.0  # between the two clocks


def stream(conditions, best_bytes, seconds=12):
    """`conditions(now)` is (round trip, bits a second). Gives (sent, delay, rung) of each frame."""
    link, quality, frames, arrivals, reports = Link(0), Quality(), [], [], []
    number, wire_free, due, pinged, reported = 0, 0, 0, -1, 0
    for now in (tick / 1000 for tick in range(1000 * seconds)):
        round_trip, bits_a_second = conditions(now)
        arrived = [(n, at + OFFSET) for n, at in arrivals if at <= now]
        if arrived and now - reported >= REPORT_SECONDS:
            del arrivals[: len(arrived)]
            report = {"arrivals": arrived, "now": now + OFFSET, "width": 960, "decode": 0.005}
            reports.append((now + round_trip / 2, report))
            reported = now
        while reports and reports[0][0] <= now:
            link.heard(reports.pop(0)[1], now)
        if now < due or not link.has_room:
            continue
        rung = LADDER.index(quality.setting)
        size = int(best_bytes * 0.8**rung)
        for nbytes in [0] * (now - pinged > PING_SECONDS) + [size]:
            number, pinged = number + 1, pinged if nbytes else now
            wire_free = max(wire_free, now) + 8 * nbytes / bits_a_second
            arrivals.append((number, wire_free + round_trip / 2))
            link.sent(number, nbytes, now)
        frames.append((now, arrivals[-1][1] - now, rung))
        quality.adapt(link.wire_seconds(size), now)
        due = now + link.interval(size)
    return frames


def last_seconds(frames, since=8):
    _, delays, rungs = zip(*(frame for frame in frames if frame[0] >= since), strict=True)
    return len(delays) / (12 - since), max(delays), statistics.median(rungs)


@pytest.mark.parametrize("round_trip", [0.002, 0.05, 0.25])
def test_a_fast_link_gets_every_frame_at_the_best_quality_however_far(round_trip):
    fps, delay, rung = last_seconds(stream(lambda now: (round_trip, 1e9), 200_000))
    assert (fps > 57, rung) == (True, 0)
    assert delay < round_trip / 2 + 0.01


@pytest.mark.parametrize("bits_a_second", [20e6, 5e6])
def test_a_slow_link_gets_smaller_frames_and_no_backlog(bits_a_second):
    fps, delay, rung = last_seconds(stream(lambda now: (0.05, bits_a_second), 200_000))
    assert fps > 35 and rung > 0 and delay < 0.08


def test_a_link_too_slow_for_the_worst_quality_gets_fewer_frames():
    fps, delay, _ = last_seconds(stream(lambda now: (0.05, 3e5), 200_000))
    assert 3 < fps < 8 and delay < 0.5


def test_it_follows_the_link_down_and_up():
    def worsens(now):
        return (0.002, 1e9) if now < 3 else (0.1, 10e6)

    fps, delay, rung = last_seconds(stream(worsens, 200_000))
    assert fps > 35 and rung > 0 and delay < 0.11
    assert last_seconds(stream(lambda now: worsens(6 - now), 200_000))[2] == 0


def test_a_short_burst_does_not_lead_back_to_frames_that_filled_the_link():
    quality = Quality()
    quality.adapt(0.03, 0)
    settled = LADDER.index(quality.setting)
    for tick in range(20):
        quality.adapt(0.001, 2 + tick / 60)
    assert LADDER.index(quality.setting) == settled - 1


def test_a_silent_browser_gets_no_more_and_is_given_up():
    link = Link(0)
    assert not link.is_gone(100)  # nothing is owed
    for number in (1, 2):
        assert link.has_room
        link.sent(number, 1000, 100)
    assert not link.has_room and not link.is_gone(101) and link.is_gone(104)


def test_a_burst_of_arrivals_does_not_make_a_slow_link_fit_for_large_messages():
    link = Link(0.0)
    # Nine frames, of 20 ms each on the wire, which a busy page takes all at once.
    for number, nbytes in enumerate([0] + [10_000] * 9):
        link.sent(number, nbytes, 0.0)
    arrivals = [(0, 0.0), *((number, 0.18) for number in range(1, 10))]
    link.heard({"width": 0, "decode": 0, "now": 0.18, "arrivals": arrivals}, 0.18)
    assert link.wire_seconds(10_000) < 0.001
    assert 10_000 * link.cautious_seconds_per_byte == pytest.approx(0.02, rel=0.01)
