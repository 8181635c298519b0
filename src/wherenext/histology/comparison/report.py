"""The page that a comparison leaves."""

from __future__ import annotations

from wherenext.histology.catalogue import OURS
from wherenext.histology.comparison import charts
from wherenext.histology.comparison.summary import Summary
from wherenext.study.pages import Page

DISCLAIMER = "wherenext is research software, not a medical device."


def report(summary: Summary) -> Page:
    comparison = summary.comparison
    page = Page("Classifying tissue from a few glimpses")
    page.text(
        f"{summary.conditions()} The encoder is {getattr(comparison.settings[OURS], 'encoder', '')}. {DISCLAIMER}"
    )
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
    page.figure(charts.accuracy_against_pixels(summary), "Accuracy against the share of pixels")

    page.heading("Calibration and abstaining")
    page.figure(charts.calibration(summary.predictions), "Calibration, and accuracy against the share answered")

    page.heading("Confusion")
    page.text("Numbers are images. Where an image was tested more than once, they are means.")
    page.figure(charts.confusion(summary.predictions, comparison.collection.classes), "Confusion matrices")

    page.heading("Training")
    page.text("A line for each fold. The step with the least validation loss is the one that was tested.")
    page.figure(charts.training_curves(summary), "Training and validation loss")
    return page
