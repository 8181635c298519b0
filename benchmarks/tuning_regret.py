"""Regret after ten trials on four tables: `python benchmarks/tuning_regret.py`."""

from statistics import fmean

from common import TUNING, interval, print_markdown

from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.comparison.compare import compare
from wherenext.tuning.history import read_table_history

NAMES, SEEDS = ["wherenext:shipped", "wherenext:ei", "gp", "portfolio", "random", "tpe"], 2


def rows(name):
    table = read_table_history(TUNING / f"{name}.csv", "maximize")
    for with_history in (False, True):
        default, other = ("shipped", "ei") if find_policy("auto", with_history) else ("ei", "shipped")
        results = compare(table, seeds=SEEDS, with_history=with_history, policies=[other]).as_json()["results"]
        found = {own["name"]: own for own in results} | {f"wherenext:{default}": results[0]}
        # Choices were made on the first, third, fifth ... task, in order of name.
        cells = [
            f"{found[own]['regret']:.3g} / {fmean(list(found[own]['by_task'].values())[1::2]):.3g}"
            if own in found
            else ""
            for own in NAMES
        ]
        lead = interval(found["portfolio" if with_history else "tpe"], "wherenext_lead", "+.4f")
        yield [f"`{name}`, {'history' if with_history else 'none'}", *cells, lead]


print_markdown(
    ["All tasks / unused ones", *(f"`{name.removeprefix('wherenext:')}`" for name in NAMES), "The default's lead"],
    (row for name in ("svm", "xgboost", "nmt", "deepar") for row in rows(name)),
)
