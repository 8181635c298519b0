import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from wherenext import InputError
from wherenext.study.intervals import Interval, bootstrap_mean, bootstrap_share, flatten, student_mean
from wherenext.study.splits import split_by_class, split_by_group


@given(st.lists(st.integers(0, 12), min_size=3), st.lists(st.floats(0.01, 1), min_size=2, max_size=3), st.integers(0))
def test_a_split_uses_every_row_once_and_parts_no_group(groups, shares, seed):
    assume(len(set(groups)) >= len(shares))
    parts = split_by_group(groups, shares, seed)
    assert sorted(np.concatenate(parts)) == list(range(len(groups)))
    members = [{groups[row] for row in part} for part in parts]
    assert all(members)
    assert sum(map(len, members)) == len(set(groups))


def test_a_split_has_the_shares_asked_for():
    assert [len(part) for part in split_by_group(np.arange(200), (0.7, 0.2, 0.1), seed=0)] == [140, 40, 20]
    with pytest.raises(InputError, match="there are 1"):
        split_by_group(["a", "a"], (1, 1), seed=0)


def test_the_interval_agrees_with_the_standard_error():
    values = np.random.default_rng(0).normal(5, 2, 400)
    mean, low, high = bootstrap_mean(values)
    assert mean == pytest.approx(values.mean())
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_copies_of_a_patient_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=30)
    assert bootstrap_mean(values.repeat(10), np.arange(30).repeat(10)) == pytest.approx(bootstrap_mean(values))


def test_ten_of_ten_is_not_certainty():
    assert bootstrap_share([1] * 10, [1] * 10) == pytest.approx((1, 0.7225, 1), abs=1e-4)  # Wilson's bound
    assert bootstrap_share([1, 1], [2, 3], ["a", "b"]) == pytest.approx((0.4, 0.1176, 0.7693), abs=1e-4)


def test_nothing_measured_is_null_in_json_and_a_dash_in_a_table():
    nothing = bootstrap_mean([1, 2], weights=[0, 0])
    assert flatten({"a": nothing, "b": Interval(2, 1, 3)}) == {
        "a": None,
        "a_interval": None,
        "b": 2,
        "b_interval": [1, 3],
    }
    assert f"{nothing:.1f} {Interval(0.5, 0.4, 0.6):.0%} {Interval(0, -1, 1):.0f}" == "- 50% (40-60) 0 (-1 to 1)"


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 9)), min_size=3, max_size=25), st.integers(0, 1000))
def test_a_class_reaches_every_part_that_its_groups_allow(patients, seed):
    classes, sizes = np.array(patients).T
    groups, labels = np.repeat(np.arange(len(sizes)), sizes), np.repeat(classes, sizes)
    parts = split_by_class(groups, labels, [0.6, 0.15, 0.25], seed)
    assert sorted(np.concatenate(parts)) == list(range(len(groups)))
    assert sum(len(set(groups[part])) for part in parts) == len(sizes)
    assert all(len(part) for part in parts)
    for label in set(classes):
        assert sum(label in labels[part] for part in parts) == min(3, (classes == label).sum())
        assert label in labels[parts[0]] or np.bincount(classes).max() < 3


@pytest.mark.parametrize("count", [2, 3, 5])
def test_the_interval_of_a_few_seeds_holds_the_true_mean_95_times_in_100(count):
    intervals = map(student_mean, np.random.default_rng(0).normal(size=(2000, count)))
    assert np.mean([low < 0 < high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.015)
