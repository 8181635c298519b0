"""Charts of predictions and of training."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from wherenext.histology.scores import Predictions
from wherenext.study.charts import chart, colour, literal

if TYPE_CHECKING:
    from wherenext.histology.comparison.summary import Summary

_MOST_LABELLED_CLASSES = 12


def accuracy_against_pixels(summary: Summary) -> Figure:
    figure, (panel,) = chart(8.5, 4.4)
    for index, (name, figures) in enumerate(summary.figures.items()):
        points = [(point["pixels"].value, point["accuracy"].value) for point in summary.by_budget[name].values()]
        if points:
            panel.plot(*zip(*points, strict=True), ".-", color=colour(index))
        value, low, high = figures["accuracy"]
        reach = [[max(0, value - low)], [max(0, high - value)]]
        panel.errorbar(figures["pixels"].value, value, reach, fmt="o", color=colour(index), capsize=3, label=name)
    panel.set(xscale="log", xlabel="pixels given to the encoder, as a share of the image's", ylabel="accuracy")
    least, most = panel.get_xlim()
    ticks = [step * 10.0**power for power in range(-6, 2) for step in (1, 2, 5)]
    shown = [tick for tick in ticks if least <= tick <= most]
    panel.set_xticks(shown, [f"{100 * tick:g}%" for tick in shown])
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def calibration(methods: Mapping[str, Predictions]) -> Figure:
    figure, (reliability, abstention) = chart(10, 4.2, columns=2)
    reliability.plot([0, 1], [0, 1], ":", color="grey")
    for index, (name, predictions) in enumerate(methods.items()):
        count, confidence, right = predictions.reliability()
        full = count >= 0.01 * count.sum()
        reliability.plot((confidence / count.clip(1))[full], (right / count.clip(1))[full], "o-", color=colour(index))
        surest = predictions.right[np.argsort(-predictions.confidence, kind="stable")]
        answered = np.arange(1, len(surest) + 1)
        start = len(surest) // 10
        accuracy = (surest.cumsum() / answered)[start:]
        abstention.plot(answered[start:] / len(surest), accuracy, color=colour(index), label=literal(name))
    reliability.set(title="Calibration", xlabel="stated probability", ylabel="share that is right")
    abstention.set(title="Abstaining when least sure", xlabel="images answered", ylabel="accuracy on those")
    for axis in (reliability.xaxis, reliability.yaxis, abstention.xaxis, abstention.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    if len(methods) > 1:
        figure.legend(loc="outside lower center", ncols=min(len(methods), 4), frameon=False)
    return figure


def confusion(methods: Mapping[str, Predictions], classes: Sequence[str]) -> Figure:
    """Shaded by each true class's share, and numbered with images."""
    columns = min(len(methods), 4 if len(classes) < 4 else 2)
    rows, side = math.ceil(len(methods) / columns), 2.6 if len(classes) < 4 else 5
    figure, axes = chart(side * columns, side * rows, rows, columns)
    names = [literal(name if len(name) <= 24 else f"{name[:21]}...") for name in classes]
    for panel, (method, predictions) in zip(axes, methods.items(), strict=False):
        counts = predictions.confusion_per_pass()
        shares = counts / counts.sum(1, keepdims=True).clip(min=1e-9)
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        panel.set(title=literal(method), xlabel="predicted", ylabel="true")
        panel.grid(visible=False)
        if len(classes) <= _MOST_LABELLED_CLASSES:
            panel.set_xticks(range(len(names)), names, rotation=40, ha="right")
            panel.set_yticks(range(len(names)), names)
            for (y, x), count in np.ndenumerate(counts):
                panel.text(x, y, f"{count:.0f}", ha="center", va="center", color="wk"[bool(shares[y, x] < 0.6)])
    for panel in axes[len(methods) :]:
        panel.remove()
    return figure


def training_curves(summary: Summary) -> Figure:
    trained = [(index, name, own.curves) for index, (name, own) in enumerate(summary.results.items()) if own.curves]
    figure, axes = chart(max(9, 2.4 * len(trained)), 5, rows=2, columns=len(trained))
    for column, (index, name, folds) in enumerate(trained):
        above, below = axes[column], axes[len(trained) + column]
        for curves in folds:
            above.plot(curves.columns["step"], curves.columns["loss"], color=colour(index), alpha=0.6, lw=1)
            below.plot(curves.evaluations[:, 0], -curves.evaluations[:, 1], ".-", color=colour(index), alpha=0.6, lw=1)
        above.set(title=name, ylabel="" if column else "training loss")
        below.set(xlabel="step", ylabel="" if column else "validation log loss", xlim=above.get_xlim())
    return figure
