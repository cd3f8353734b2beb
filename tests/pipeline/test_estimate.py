"""The time left, on made-up builds whose true time is known, and on a real ninja's files."""

import json
import time

import pytest

from prodwheels.pipeline import estimate
from prodwheels.pipeline.estimate import TimeLeft, seconds_left
from prodwheels.pipeline.traces import NinjaJob
from prodwheels.progress import Event
from support.tools import need, run

TICK = 0.05  # Files get their times from a clock that lags by less than this.

# As in torch: many quick files, a slow folder, quick ones again, then the GPU's.
TIMES = {
    f"{folder}/{number}.{suffix}.o": seconds * (1 + number % 3 / 10)
    for folder, suffix, count, seconds in [
        ("core", "cpp", 200, 1),
        ("kernels", "cpp", 30, 40),
        ("jit", "cpp", 200, 2),
        ("gpu", "cu", 40, 90),
    ]
    for number in range(count)
}


def replay(earlier, slowdown=1):
    """The true time left and the estimate after every tenth job, with two running at once."""
    free_at, jobs = [0, 0], []
    for name, seconds in TIMES.items():
        start = free_at.pop(0)
        jobs.append(NinjaJob(name, start, start + seconds * slowdown, 0))
        free_at = sorted([*free_at, jobs[-1].end])
    for done in range(10, len(jobs) - 10, 10):
        pending = [job.output for job in jobs[done:]]
        truth = jobs[-1].end - jobs[done - 1].end
        yield done, truth, seconds_left(jobs[:done], pending, len(pending), earlier)


@pytest.mark.parametrize("earlier", [{}, dict.fromkeys(TIMES, 0.02)], ids=["first", "from a cache"])
def test_nothing_is_shown_until_each_language_has_been_timed(earlier):
    shown = {done: (truth, left) for done, truth, left in replay(earlier) if left}

    assert list(shown) == [440, 450]
    assert all(least < truth < most for truth, (least, most) in shown.values())


@pytest.mark.parametrize("slowdown", [1, 2])
def test_an_earlier_build_gives_a_narrow_range_from_the_start(slowdown):
    for _, truth, (least, most) in replay(TIMES, slowdown):
        assert least < truth < most < 1.6 * least


@pytest.mark.parametrize(
    ("left", "text"),
    [
        (None, ""),
        ((5, 40), ", a minute or so left"),
        ((50, 130), ", up to 3 min left"),
        ((130, 500), ", 2 min to 9 min left"),
        ((3000, 7300), ", 45 min to 2 h 15 min left"),
    ],
)
def test_the_range_is_rounded_outwards(left, text):
    assert str(Event("advanced", "compile", 1, 9, seconds_left=left)) == f"compile: 1/9{text}"


def test_it_reads_a_real_ninja_and_keeps_the_times(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_SECONDS_BETWEEN_ESTIMATES", 0)
    tree, record = tmp_path / "build", tmp_path / "times.json"
    tree.mkdir()
    statements = "".join(f"build a$ b/{number}.c.o: wait\n" for number in range(8))
    (tree / "build.ninja").write_text(f"rule wait\n  command = sleep .05; touch $out\n{statements}")
    record.write_text("damaged")
    time_left = TimeLeft(tmp_path, ".", record)
    assert time_left.estimate(8) is None

    time.sleep(TICK)
    run(need("ninja"), "-j1", "-C", tree, *(f"a b/{number}.c.o" for number in range(4)))
    least, most = time_left.estimate(4)
    time_left.save()

    times = json.loads(record.read_text())
    assert len(times) == 4
    assert least < sum(times.values()) < most


def test_a_resumed_build_knows_the_kinds_that_a_killed_one_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_SECONDS_BETWEEN_ESTIMATES", 0)
    tree = tmp_path / "build"
    tree.mkdir()
    host, gpu = ([f"{kind}/{number}.{kind}.o" for number in range(3)] for kind in ("c", "cu"))
    statements = "".join(f"build {name}: wait\n" for name in (*host, *gpu, "new/last.c.o"))
    (tree / "build.ninja").write_text(f"rule wait\n  command = sleep .05; touch $out\n{statements}")
    run(need("ninja"), "-C", tree, *host)
    time_left = TimeLeft(tmp_path, ".", tmp_path / "times.json")
    time.sleep(TICK)
    run(need("ninja"), "-j1", "-C", tree, *gpu)

    least, most = time_left.estimate(1)
    assert most == pytest.approx(least * 2.5**2)
