"""Two workers against one, and ten times the input: `python benchmarks/scale.py`. It needs two idle cores or more.

Every figure is of a whole command, with its start and its report. `--share 0.05` checks that it all runs.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
from common import COMMAND, HISTOLOGY, PERIMETRY, TUNING, print_markdown

DEFAULT = "exams", "predict"
"""The others would take the whole run past a quarter of an hour."""


class Cost(NamedTuple):
    seconds: float
    own: float
    """CPU seconds of the command's own process, scheduler included. No number of workers takes less."""
    megabytes: float
    """The peak of all its processes together."""


def cost(*arguments: object) -> Cost:
    """From an empty cache of features, and in an empty folder."""
    with TemporaryDirectory() as folder:
        settings = os.environ | {"WHERENEXT_CACHE": folder, "OMP_NUM_THREADS": "1"}
        began, own, peak = time.perf_counter(), 0.0, 0
        process = psutil.Popen([*COMMAND, *map(str, arguments)], cwd=folder, env=settings, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                own = sum(process.cpu_times()[:2])
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)  # looking more often would take time from the second worker
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return Cost(time.perf_counter() - began, own, peak / 2**20)


def exams(scratch: Path, fields: int) -> list[object]:
    """The test eyes, over and over. Each round has new patients, as intervals cost more with more of them."""
    header, *rows = (PERIMETRY / "uwhvf-test.csv").read_text().splitlines()
    repeated = (f"{index // len(rows)}-{row}" for index, row in enumerate(islice(cycle(rows), fields)))
    (cohort := scratch / f"{fields}.csv").write_text("\n".join([header, *repeated]))
    return ["perimetry", "compare", cohort, "--strategy=standard", "--strategy=zest", f"--defects={fields // 10}"]


def images(scratch: Path, number: int) -> Path:
    """A folder of links to BreakHis images of many cases. Past 620 they repeat."""
    folder = scratch / f"{number}-images"
    every = sorted((HISTOLOGY / "breakhis").iterdir())
    spread = every[:: max(1, len(every) // number)]
    for index, image in zip(range(number), cycle(spread)):
        (link := folder / str(index // len(spread)) / image.name).parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(image)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="Of the full sizes.")
    parser.add_argument("--only", choices=[*DEFAULT, "features", "searches", "seeds", "trials"])
    options = parser.parse_args()

    def scaled(size: int, least: int) -> int:
        return max(least, round(size * options.share))

    with TemporaryDirectory() as folder:
        scratch = Path(folder)

        def predict(number: int) -> list[object]:
            if not (run := scratch / "run").exists():
                cost("histology", "train", images(scratch, 20), "--preset=tiny", "--out", run)
            return ["histology", "predict", run, images(scratch, number)]

        def encode(number: int) -> list[object]:
            return ["histology", "train", images(scratch, number), "--preset=tiny"]

        def searches(seeds: int) -> list[object]:
            return ["tuning", "compare", TUNING / "svm.csv", f"--seeds={seeds}"]

        def seeds(number: int) -> list[object]:
            return ["control", "train", "maze", f"--seeds={number}", f"--steps={scaled(100_000, 1000)}"]

        def trials(number: int) -> list[object]:
            return ["tuning", "search", "digits", f"--trials={number}", f"--epochs={scaled(20, 1)}"]

        # The size for one worker and two; and whether a tenth of it is measured as well.
        workloads: dict[str, tuple[Callable[[int], list[object]], str, int, bool]] = {
            "exams": (partial(exams, scratch), "fields", scaled(10_000, 100), True),
            "predict": (predict, "images", scaled(3200, 20), True),
            "features": (encode, "images", scaled(200, 20), False),
            "searches": (searches, "seeds", scaled(5, 1), False),
            "seeds": (seeds, "seeds", scaled(4, 2), False),
            "trials": (trials, "trials", scaled(20, 3), False),
        }
        speed, growth = [], []
        for name in [options.only] if options.only else DEFAULT:
            command, unit, size, grows = workloads[name]
            label = f"`{' '.join(map(str, command(size)[:2]))}`"
            one, two = (cost(*command(size), f"--workers={workers}") for workers in (1, 2))
            times = f"{one.seconds:.0f} s", f"{two.seconds:.0f} s", f"{one.seconds / two.seconds:.2f}"
            speed.append([label, f"{size:,} {unit}", *times, f"{two.own:.1f} s"])
            if grows:
                tenth = cost(*command(size // 10), "--workers=2")
                for number, own in ((size // 10, tenth), (size, two)):
                    figures = f"{own.seconds:.0f} s", f"{own.own:.1f} s", f"{own.megabytes:,.0f} MB"
                    growth.append([label, f"{number:,} {unit}", *figures])
    print_markdown(["Command", "Input", "1 worker", "2 workers", "Ratio", "Own CPU"], speed)
    if growth:
        print_markdown(["Command", "Input", "2 workers", "Own CPU", "Memory"], growth)


if __name__ == "__main__":
    main()
