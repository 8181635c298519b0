"""A comparison as one HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from wherenext.perimetry.simulation.comparison import pictures, tables
from wherenext.perimetry.simulation.comparison.comparison import Conditions, Result
from wherenext.perimetry.simulation.comparison.probes import DEFECT_DB, SHALLOW_DB
from wherenext.perimetry.simulation.comparison.scores import LOST_DB, SEVERITIES
from wherenext.perimetry.simulation.observers import MISSED_SECONDS, SEEN_SECONDS
from wherenext.study.pages import Page


def report(conditions: Conditions, results: Sequence[Result]) -> Page:
    page = Page("Visual-field strategies compared")
    page.notice(" ".join(conditions.notices))
    page.text(" ".join(tables.described(conditions)))
    page.table(*tables.summary(results))
    page.text(
        "Brackets and bars are 95% intervals, from resampling patients. Minutes allow "
        f"{SEEN_SECONDS:g} s for a flash that is seen and {MISSED_SECONDS:g} s for one that is missed. "
        "Lines show the error had every exam been cut short; markers show where the strategy stops."
    )
    page.figure(pictures.trade_off(conditions, results), "Error and small defects found, against presentations")

    page.heading("Bias, intervals and reliability")
    page.text("Bias is the estimate less the truth, so above zero the eye looks better than it is.")
    page.table(*tables.figures(results, "bias", "coverage", "flagged", "reliable"))

    page.heading("Retest and verdicts")
    page.text(
        "Healthy and mild eyes are examined twice, for the spread of their MD. Verdicts are the printout's, by each "
        "strategy's own limits where it has them. "
        f"Of the true fields, {conditions.outside_limits:.0%} are outside the Humphrey's limits."
    )
    page.table(*tables.figures(results, "retest_sd", "outside_limits", "healthy_abnormal"))

    page.heading("Small defects")
    page.text(
        f"One random point of a healthy eye is lowered by {DEFECT_DB} dB, or by {SHALLOW_DB}. "
        "A point is found if its estimate is below its healthy value by over half of that."
    )
    page.table(
        *tables.figures(results, "small_defects", "shallow_defects", "small_defect_presentations", "wrongly_found")
    )

    page.heading("By severity")
    severe, mild = SEVERITIES["moderate"]
    page.text(f"A mild field has a mean true threshold of {mild:g} dB or more, and a severe one under {severe:g} dB.")
    for key in ("presentations", "mse", "bias"):
        page.table(*tables.across(results, attrgetter("by_severity"), key))

    page.heading("By true threshold")
    page.text("Columns are the true threshold of a point, in dB.")
    for key in ("mse", "bias"):
        page.table(*tables.across(results, attrgetter("by_threshold"), key))

    page.heading("Fields unlike glaucoma")
    page.text(
        f"Each shape is set to 0 dB in healthy eyes (n = {len(conditions.patterns['blind'].eyes):,}). A lost point is "
        f"found if it reads under {LOST_DB} dB. Our strategy meets shapes like these in training, all but the diagonal."
    )
    for key in ("loss_found", "wrongly_found", "mse", "presentations"):
        page.table(*tables.across(results, attrgetter("by_pattern"), key))

    page.heading("Example eyes")
    page.text("The eyes are chosen by severity alone. A blank square in the last map was never tested.")
    shown = sorted(results, key=lambda result: result.name not in ("standard", "zest"))[:2]
    for number in range(len(conditions.examples)):
        page.figure(pictures.example(conditions, shown, number), "Truth, estimate, error and order of testing")
    return page
