import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from wherenext.perimetry import Exam
from wherenext.perimetry.core.population import BUNDLED

SYNTHETIC = BUNDLED / "synthetic-cohort.csv"
QUICK = ("perimetry", "compare", "--limit", 4)


def test_compare_needs_no_arguments_and_says_what_it_shows(wherenext):
    table = wherenext(*QUICK)
    page = Path("reports/perimetry-compare.html").read_text()
    for text in (table, page):
        assert "These eyes are synthetic" in text
        assert "not a medical device" in text
        assert all(name in text for name in ("fast", "standard", "precise", "zest", "full-threshold", "four-two"))
    assert page.count('src="') == page.count('src="data:image/png') == 4


def test_json_has_the_promised_keys_and_a_seed_repeats_it(wherenext):
    first, again, other = (
        wherenext.json(*QUICK, "--strategy", "zest", "--seed", seed)["results"][0] for seed in (1, 1, 2)
    )
    assert first["name"] == "zest"
    for key in ("presentations", "mse", "small_defects", "exams_per_second"):
        low, high = first[f"{key}_interval"]
        assert low * 0.999 <= first[key] <= high * 1.001
    assert first["mse"] == again["mse"] != other["mse"]


def test_strategies_assume_the_clinic_observer_unless_it_is_ideal(wherenext):
    def conditions(*flags):
        result = wherenext.json("perimetry", "compare", "--limit", 1, "--strategy", "four-two", *flags)
        return result["observer"], result["assume"]

    assert conditions("--observer", "ideal") == ("SD 1 dB, 0% false positives, 0% false negatives",) * 2
    assert conditions("--observer", "unreliable", "--false-negative", 0.2) == (
        "Henson's spread, 15% false positives, 20% false negatives",
        "Henson's spread, 3% false positives, 1% false negatives",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv: no such file"),
        (["."], "no visual field is here"),
        (["--strategy", "zset"], "did you mean zest"),
        (["--observer", "clinc"], "did you mean clinic"),
        (["--false-positive", 15], "fractions"),
        (["--limit", 0], "--limit"),
        (["--strategy", "zest", "--out", "eyes.csv"], "ends in .html"),
        (["--sed", 1], "--seed"),
    ],
)
def test_bad_input_gets_one_line(wherenext, arguments, message):
    assert message in wherenext.refusal("perimetry", "compare", *arguments)


def test_a_trained_run_works_wherever_a_strategy_is_named(wherenext):
    run = wherenext.json("perimetry", "train", SYNTHETIC, "--preset", "tiny")["run"]
    losses = [
        row["loss"] for row in map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines()) if "loss" in row
    ]
    assert np.mean(losses[-10:]) < 0.9 * np.mean(losses[:3])

    moved = shutil.move(run, "my eyes")
    results = wherenext.json(*QUICK, "--strategy", f"{moved}:fast", "--strategy", moved)["results"]
    assert results[0]["presentations"] < results[1]["presentations"]
    assert "on these very eyes" in wherenext(*QUICK, SYNTHETIC, "--strategy", moved)
    assert Exam(Path(moved)).ask() is not None
    assert "did you mean fast" in wherenext.refusal(*QUICK, "--strategy", f"{moved}:fsat")


def test_training_on_a_grid_of_ones_own(wherenext):
    Path("square.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x in (-2, 2) for y in (-2, 2)))
    Path("eyes.csv").write_text("id,l1,l2,l3,l4\n" + "".join(f"{n},{n},{n},30,31\n" for n in range(10, 30)))
    run = wherenext.json("perimetry", "train", "eyes.csv", "--grid", "square.csv", "--preset", "tiny")["run"]
    assert Exam(run).result(partial=True).threshold.shape == (4,)
    assert "for the square grid, not the 24-2" in wherenext.refusal(*QUICK, "--strategy", run)


def test_training_refuses_a_leak_and_leaves_no_folder(wherenext):
    assert "validation needs other patients" in wherenext.refusal(
        "perimetry", "train", SYNTHETIC, "--validation", SYNTHETIC
    )
    assert not Path("runs").exists()
