"""Charts of a set of predictions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from wherenext.histology.scores import Predictions
from wherenext.study.charts import chart, colour, literal

_MOST_LABELLED_CLASSES = 12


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
