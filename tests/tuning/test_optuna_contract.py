"""Optuna's own cases for any sampler. Those for relative sampling don't apply, as ours plans a trial by itself."""

import pytest
from optuna.testing import pytest_samplers

from wherenext.tuning import Sampler


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
class TestSampler(pytest_samplers.BasicSamplerTestCase, pytest_samplers.MultiObjectiveSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return lambda: Sampler(seed=0)
