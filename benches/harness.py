"""Time one side of a comparison in a process of its own, and print ratios against goals."""

import multiprocessing
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import psutil

RESULTS = Path(__file__).parents[1] / "out" / "benches"


class Timing(NamedTuple):
    seconds: float  # the best run
    first: float  # the first run, which pays for fresh memory
    peak: float  # bytes: what the first run added, or a command's whole process
    answer: Any = None


def best_of(run, repeats=5, budget=3.0, pause=0):
    """Return the least time of several runs, each after a `pause`; of fewer if they are slow."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        time.sleep(pause)
        began = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - began)
        del result
    return min(times)


def _peak_bytes(process="self"):
    """Return a process's peak memory, or 0 if it has just ended."""
    _, found, rest = Path(f"/proc/{process}/status").read_text().partition("VmHWM:")
    return 1024 * int(rest.split()[0]) if found else 0


def _measure_here(prepare, size, warm_size, pause, arguments):
    warnings.simplefilter("ignore")
    if warm_size:
        prepare(warm_size, *arguments)[0]()
    run, summarise = prepare(size, *arguments)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    result = run()
    first, peak = time.perf_counter() - began, _peak_bytes() - before
    answer = summarise(result)
    del result
    best = first if first > 5 else min(first, best_of(run, 5 if pause else 20, pause=pause))
    return Timing(best, first, peak, answer)


def measure(prepare, size, *arguments, warm_size=3000, pause=0):
    """Time the job that `prepare(size, *arguments)` returns, with a function for its answer.

    A small run comes first, so that imports and compiling are not timed. With a `pause` between
    runs, Polars gives its memory back, and each run pays for fresh memory as a real job does.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_here, prepare, size, warm_size, pause, arguments).result()


def measure_both(prepare, size, *arguments, **options):
    """Time ours and the rival in turn, twice, so that a slow spell of the machine hits both.

    The last argument of `prepare` says whether it is ours.
    """
    runs = [measure(prepare, size, *arguments, is_ours, **options) for is_ours in (True, False) * 2]
    return [min(runs[side::2], key=lambda own: own.seconds) for side in (0, 1)]


def measure_command(*arguments, repeats=3, environment=None):
    """Time `python` with some arguments, from start to exit."""
    times, peak = [], 0
    while len(times) < repeats and sum(times) < 20:
        began = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environment,
        )
        while process.poll() is None:
            peak = max(peak, _peak_bytes(process.pid))
            time.sleep(0.005)
        times.append(time.perf_counter() - began)
        assert process.returncode == 0, process.stderr.read().decode()
        process.stderr.close()
    return Timing(min(times), times[0], peak)


def c2c_command(*arguments, **options):
    return measure_command("-m", "c2c_fast", *arguments, **options)


def is_wanted(job):
    """Words on the command line pick the jobs that have all of them in their name."""
    return all(word in job for word in sys.argv[1:])


class Table:
    """Prints comparisons as Markdown while they run."""

    def __init__(self):
        print("| Job | c2c_fast | Peak memory | Against | Its time | Its memory | Result | Goal |")
        print("|---|---|---|---|---|---|---|---|")

    def faster(self, job, ours, peer, theirs, goal):
        ratio = theirs.seconds / ours.seconds
        self._print(job, ours, peer, theirs, f"{ratio:,.1f}× as fast", f"{goal}×", ratio >= goal)

    def within(self, job, ours, floor, theirs, goal):
        ratio = ours.seconds / theirs.seconds
        self._print(job, ours, floor, theirs, f"{ratio:.2f}× the time", f"≤ {goal}×", ratio <= goal)

    def _print(self, job, ours, other, theirs, result, goal, is_met):
        cells = [
            job,
            duration(ours.seconds),
            size(ours.peak),
            other,
            duration(theirs.seconds),
            size(theirs.peak),
        ]
        print(
            "| " + " | ".join([*cells, result, goal + ("" if is_met else ", **missed**")]) + " |",
            flush=True,
        )


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def size(n_bytes):
    return "" if n_bytes is None else f"{max(n_bytes, 0) / 1e6:,.0f} MB"
