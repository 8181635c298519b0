"""Regret after ten trials on the two tables: `python benchmarks/tuning_regret.py`."""

from statistics import fmean
from tempfile import TemporaryDirectory

from common import TUNING, interval, print_markdown, wherenext

NAMES = ["wherenext", "wherenext:shipped", "wherenext:ei", "gp", "portfolio", "random", "tpe"]

rows, unseen = [], []
for table, flag in (
    ("svm", "--history"),
    ("svm", "--no-history"),
    ("xgboost", "--history"),
    ("xgboost", "--no-history"),
):
    with TemporaryDirectory() as scratch:
        default, other = ("ei", "shipped") if flag == "--history" else ("shipped", "ei")
        results = wherenext("tuning", "compare", TUNING / f"{table}.csv", flag, "--policy", other, "--out", scratch)[
            "results"
        ]
    results.append(results[0] | {"name": f"wherenext:{default}"})
    found, title = {result["name"]: result for result in results}, f"`{table}.csv`, {flag.strip('-').replace('-', ' ')}"
    rest = (f"{found[name]['regret']:.3f}" if name in found else "" for name in NAMES[1:])
    rows.append(
        [title, interval(found["wherenext"], "regret", ".3f"), *rest, interval(found["gp"], "wherenext_lead", "+.3f")]
    )
    # The defaults were chosen on the first, third, fifth ... task, in order of name.
    unseen.append(
        [title, *(f"{fmean(list(found[n]['by_task'].values())[1::2]):.3f}" if n in found else "" for n in NAMES)]
    )
print_markdown(["Table", *(f"`{name}`" for name in NAMES), "Our lead over `gp`"], rows)
print_markdown(["Tasks not used to choose defaults", *(f"`{name}`" for name in NAMES)], unseen)
