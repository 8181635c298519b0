"""The page that a comparison leaves."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from wherenext.histology import charts
from wherenext.histology.catalogue import OURS
from wherenext.histology.comparison.summary import Summary
from wherenext.study.charts import chart, colour
from wherenext.study.disclaimer import DISCLAIMER
from wherenext.study.pages import Page


def report(summary: Summary) -> Page:
    comparison = summary.comparison
    page = Page("Classifying tissue from a few glimpses")
    encoder = "that of the bags" if comparison.collection.of_bags else getattr(comparison.settings[OURS], "encoder", "")
    page.text(f"{summary.conditions()} The encoder is {encoder}. {DISCLAIMER}")
    for notice in comparison.notices:
        page.notice(notice)
    page.table(*summary.table())
    page.text(
        f"Brackets are 95% intervals, from resampling whole groups by {comparison.collection.group}. By patient, each "
        "group counts once. Balanced, each class does. Calibration error is the mean gap between the stated "
        "probability and the share that is right."
    )

    page.heading("Paired differences")
    page.text("Every method met the same images, so a difference is known better than either accuracy is.")
    page.table(*summary.paired(), text_columns=2)

    page.heading("Accuracy against pixels")
    page.text(f"A line is one trained reader at several budgets. {OURS} may stop early, and random spends them all.")
    page.figure(_accuracy_against_pixels(summary), "Accuracy against the share of pixels")

    page.heading("Calibration and abstaining")
    page.figure(charts.calibration(summary.predictions), "Calibration, and accuracy against the share answered")

    page.heading("Confusion")
    page.text("Numbers are images. Where an image was tested more than once, they are means.")
    page.figure(charts.confusion(summary.predictions, comparison.collection.classes), "Confusion matrices")

    page.heading("Training")
    page.text("A line for each fold. The step with the least validation loss is the one that was tested.")
    page.figure(_training_curves(summary), "Training and validation loss")
    return page


def _accuracy_against_pixels(summary: Summary) -> Figure:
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


def _training_curves(summary: Summary) -> Figure:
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
