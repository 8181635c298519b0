"""One page for one run or several, and the same numbers as files."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from wherenext.files.atomic import write_atomically
from wherenext.files.tables import write_table
from wherenext.runs.curves import CURVES, Curves, read_curves
from wherenext.runs.folder import Run
from wherenext.runs.listing import Summary, summary_table
from wherenext.study.charts import chart, colour, literal
from wherenext.study.pages import Page


def write_report(runs: Sequence[Run], path: Path, window: int | None = None) -> dict[str, Path]:
    """Write the page, with a CSV and a `.npy` file of the same name beside it."""
    curves = {str(run.path): read_curves(run, window) for run in runs}
    page = Page("Training runs" if len(runs) > 1 else f"Run {runs[0].path}")
    page.table(*summary_table([Summary.of(run) for run in runs]), text_columns=4)
    page.figure(draw_curves(curves), "Training curves")
    windows = "; ".join(f"{name}: {own.window:,} {own.unit}" for name, own in curves.items())
    page.text(
        f"A line is the mean over a window, and its band is one standard deviation either side. Windows: {windows}."
    )

    page.heading("Settings")
    keys = dict.fromkeys(key for run in runs for key in run.config.settings)
    rows = [[key, *(json.dumps(run.config.settings.get(key, "-")).strip('"') for run in runs)] for key in keys]
    if len(runs) > 1:
        page.text("Those that differ come first.")
    page.table(["setting", *curves], sorted(rows, key=lambda row: len(set(row[1:])) == 1))

    files = {"report": path, "csv": path.with_suffix(".csv"), "npy": path.with_suffix(".npy")}
    page.write(path)
    _write_numbers(curves, files["csv"], files["npy"])
    return files


def draw_curves(curves: dict[str, Curves]) -> Figure:
    names = [name for name in CURVES if any(name in own.columns for own in curves.values())]
    rows = len(names) // 2 + 1
    figure, axes = chart(10, 0.4 + 3 * rows, rows, columns=2)
    for index, (label, own) in enumerate(curves.items()):
        for panel, name in zip(axes, names, strict=False):
            if name in own.columns:
                step, mean, sd = (own.columns[key] for key in ("step", name, f"{name}_sd"))
                known = ~np.isnan(mean)
                panel.plot(step[known], mean[known], ".-", color=colour(index), markersize=3)
                panel.fill_between(
                    step[known], (mean - sd)[known], (mean + sd)[known], color=colour(index), alpha=0.18, lw=0
                )
        axes[len(names)].plot(*own.evaluations.T, "o-", color=colour(index), markersize=4, label=literal(label))
    for panel, title in zip(axes, [*(CURVES[name] for name in names), "Validation score"], strict=False):
        panel.set(title=title, xlabel="step", xlim=(0, None))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    for panel in axes[len(names) + 1 :]:
        panel.remove()
    figure.legend(loc="outside lower center", ncols=min(len(curves), 3), frameon=False)
    return figure


def _write_numbers(curves: dict[str, Curves], csv: Path, npy: Path) -> None:
    """A row a window. The `.npy` file is a structured array, which loads without pickle."""
    names = list(dict.fromkeys(name for own in curves.values() for name in own.columns))
    rows = [
        (run, *(float(own.columns[name][row]) if name in own.columns else np.nan for name in names))
        for run, own in curves.items()
        for row in range(len(own.columns["step"]))
    ]
    write_table(csv, ["run", *names], rows)
    content = io.BytesIO()
    np.save(content, np.array(rows, [("run", f"U{max(map(len, curves))}"), *((name, "f8") for name in names)]))
    write_atomically(npy, content.getvalue())
