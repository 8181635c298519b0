from dataclasses import replace

import numpy as np
import pytest

from wherenext import InputError
from wherenext.perimetry import GRID_24_2, Exam, Observer, compare, read_fields
from wherenext.perimetry.analysis.norms import bundled_norms
from wherenext.perimetry.core.draws import exam_keys, uniform
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.simulation.cohort import synthetic_cohort
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.perimetry.strategies.wholefield.presets import PRESETS


@pytest.mark.parametrize(
    ("name", "threshold", "db", "chance"),
    [
        ("clinic", 30, 30, 0.03 + 0.96 * 0.5),
        ("clinic", 30, 30 - 2.3164, 0.03 + 0.96 * 0.8413),  # exp(3.27 - 0.081 x 30) is one SD
        ("clinic", 10, 16, 0.03 + 0.96 * 0.1587),  # the SD stops at 6
        ("unreliable", 0, 40, 0.15),
        ("unreliable", 35, 0, 0.90),
        ("ideal", 10, 9, 0.8413),
    ],
)
def test_observers_follow_hensons_curve(name, threshold, db, chance):
    assert OBSERVERS[name].p_seen(threshold, db) == pytest.approx(chance, abs=1e-4)


@pytest.mark.parametrize("rates", [(-0.1, 0), (0.6, 0.5), (15, 10), (0, np.nan), (0, 0, 0)])
def test_impossible_observers_are_refused(rates):
    with pytest.raises(InputError):
        Observer(*rates)


def test_draws_are_uniform_and_unrelated_between_exams_and_flashes():
    draws = uniform(exam_keys(0, np.arange(200))[:, None], np.arange(200))
    assert np.histogram(draws, 10, (0, 1))[0] == pytest.approx([4000] * 10, rel=0.05)
    for a, b in ((draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("name", ["fast", "zest", "full-threshold", "four-two"])
def test_one_exam_is_the_same_as_a_simulation_of_it(name):
    cohort, step = synthetic_cohort()[:1], Observer(0, 0, sd=1e-9)
    cohort = replace(cohort, fields=cohort.fields + 0.5)
    simulated = simulate(find_strategy(name), cohort, step, seed=3)
    exam, truth = Exam(name, age=cohort.age[0], seed=3), cohort.grid.to_points(cohort.fields[0])
    while (stimulus := exam.ask()) is not None:
        exam.tell(stimulus.db < truth[stimulus.point])
    assert len(exam.result().presentations) == simulated.presentations[0]
    np.testing.assert_allclose(exam.result().threshold, cohort.grid.to_points(simulated.threshold[0]))


@pytest.mark.parametrize("name", ["zest", "full-threshold"])
def test_an_exam_does_not_depend_on_the_rest_of_its_batch(name):
    few, many = (simulate(find_strategy(name), synthetic_cohort()[:count], OBSERVERS["clinic"]) for count in (3, 30))
    np.testing.assert_allclose(few.threshold, many.threshold[:3])


def test_scores_of_a_strategy_that_is_always_two_db_high():
    class High:
        """Shows ten flashes, then cheats."""

        def start_batch(self, settings):
            return self

        def select(self, exams, flashes):
            return np.full(len(exams), 0 if flashes < 10 else -1), np.zeros(len(exams), dtype=int)

        def update(self, *answers):
            pass

        def skip(self, *flashes):
            pass

        def estimate(self, exams):
            return Estimate(*(np.full((len(exams), 52), db) for db in (32.0, 31.0, 33.0)))

    (figures,) = compare(np.full((8, 54), 30), [High()], observer="ideal").as_json()["results"]
    expected = {"presentations": 10, "mse": 4, "bias": 2, "coverage": 0, "small_defects": 0, "wrongly_found": 0}
    assert {key: figures[key] for key in expected} == expected
    assert figures["by_severity"]["severe"]["mse"] is None
    assert figures["by_threshold"]["30-40"]["bias"] == 2
    assert figures["by_pattern"]["blind"]["mse"] == 32**2


@pytest.mark.parametrize("name", [*PRESETS, *(f"{preset}:learned" for preset in PRESETS)])
def test_the_shipped_weights_record_todays_presets_and_have_limits_of_their_own(name):
    """If either fails, run `benchmarks/perimetry_bundle.py` and `benchmarks/perimetry_limits.py --rebuild`."""
    strategy = find_strategy(name)
    assert strategy.preset == PRESETS[name.partition(":")[0]]
    assert bundled_norms(GRID_24_2, name, strategy.sha256).strategy == name


def test_defects_are_planted_only_where_there_is_room():
    comparison = compare(np.zeros((4, 54)), ["zest"])
    assert comparison.as_json()["results"][0]["small_defects"] is None
    assert "No eye has a point healthy enough" in comparison.notices[-1]


@pytest.mark.parametrize(
    ("name", "presentations", "mse", "small_defects"),
    [("fast", 135, 4.7, 0.7), ("standard", 190, 3.2, 0.85), ("precise", 300, 2.4, 0.92)],
)
def test_the_shipped_presets_on_validation_eyes(shared, name, presentations, mse, small_defects):
    eyes = read_fields(shared / "perimetry/uwhvf-validation.csv")[::4]
    (figures,) = compare(eyes, [name], defects=60).as_json()["results"]
    assert figures["presentations"] < presentations
    assert figures["mse"] < mse
    assert figures["small_defects"] > small_defects
    assert 0.88 < figures["coverage"] < 0.95
    assert figures["flagged"] < 0.1
    assert min(pattern["loss_found"] for pattern in figures["by_pattern"].values()) > 0.95
