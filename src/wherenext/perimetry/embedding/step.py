"""One `tell`, `ask` and `result` of an exam, as a pure function with no branches.

It follows `learned/examiner.py` and `learned/belief.py`. Where they skip work, this does it and discards the outcome.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wherenext.perimetry.arrays import MAX_DB
from wherenext.perimetry.batch import CAP
from wherenext.perimetry.embedding.draws import exam_key, uniform
from wherenext.perimetry.embedding.state import State
from wherenext.perimetry.learned import examiner
from wherenext.perimetry.learned.belief import ANSWERS_PER_RATE
from wherenext.perimetry.learned.drift import drifted, revise_drift
from wherenext.perimetry.learned.lapses import Lapses, hypotheses, weigh_pairs
from wherenext.perimetry.learned.network import rescale
from wherenext.perimetry.learned.worth import DB, Flashing
from wherenext.perimetry.posterior import COVERAGE, Reliability
from wherenext.perimetry.strategy import Briefing


class Inputs(NamedTuple):
    """The graph's inputs, by name. `docs/embedding.md` describes these and the outputs."""

    state: Tensor
    answer: Tensor
    seed: Tensor
    age: Tensor
    left_eye: Tensor
    previous: Tensor


class Outputs(NamedTuple):
    next_state: Tensor
    stimulus: Tensor
    stop: Tensor
    threshold: Tensor
    low: Tensor
    high: Tensor
    complete: Tensor
    false_positive_rate: Tensor
    false_negative_rate: Tensor
    reliable: Tensor


class Step(nn.Module):
    """The briefing gives the assumed observer and the dB range. The rest of one comes with each call."""

    def __init__(self, strategy: examiner.Learned, briefing: Briefing) -> None:
        super().__init__()
        grid = strategy.grid
        self._network, self._policy, self._preset = (
            strategy.network,
            strategy.policy,
            strategy.preset.suited_to(briefing),
        )
        self._fine, self._coarse = strategy.offers(briefing)
        self._lapses, self._evidence = Lapses(briefing.assume, 1, grid.size), hypotheses(briefing.assume)[2]
        self._initial = State.initial(grid.size, self._lapses.start)
        self._start = self._initial.flat()
        self._locations, self._tested = torch.arange(grid.size), torch.tensor(grid.tested)
        self._xy = torch.tensor(grid.xy, dtype=torch.float32)
        self._location_of = torch.tensor(grid.to_points(range(grid.size))).nan_to_num(grid.size).long()

    def first_inputs(self) -> Inputs:
        """The first call for a right eye of which nothing is known."""
        return Inputs(
            state=torch.zeros_like(self._start),
            answer=torch.tensor([-1]),
            seed=torch.tensor([0]),
            age=torch.tensor([math.nan]),
            left_eye=torch.tensor([False]),
            previous=torch.full(self._location_of.shape, math.nan),
        )

    def forward(
        self, state: Tensor, answer: Tensor, seed: Tensor, age: Tensor, left_eye: Tensor, previous: Tensor
    ) -> Outputs:
        previous = previous.index_select(0, self._tested)[None]
        before = self._initial.read(torch.where(state[:1] > 0, state, self._start))
        after = self._ask(self._spread(self._tell(before, answer), age, previous), exam_key(seed))
        state = torch.where(before.stopped > 0, state, after.flat())

        now = self._initial.read(state)
        x, y = self._xy.index_select(0, now.location.long())[0].split(1)
        stop = now.stopped > 0
        stimulus = torch.where(stop, math.nan, torch.cat([torch.where(left_eye, -x, x), y, now.db]))
        prior = self._prior(now, age, previous)
        weight, likelihood = weigh_pairs(self._lapses.start, now.by_pair, prior)
        field = self._field(rescale(prior * likelihood)[0])
        return Outputs(state, stimulus, stop, *field, now.complete > 0, *self._reliability(now, weight))

    def _tell(self, state: State, answer: Tensor) -> State:
        location, seen = state.location.long().clamp(min=0), answer == 1
        answered = (state.asked > 0) & (seen | (answer == 0))
        here = answered & (self._locations == location)
        by_pair = self._evidence.index_select(0, seen.long())[0].index_select(0, state.db.long())[None]
        evidence = (by_pair * state.weight[..., None]).sum(2)
        joint = state.by_pair.index_select(1, location) * by_pair
        likelihood = rescale(state.likelihood.index_select(1, location) * evidence)
        before = state.posterior.index_select(1, location)
        after = rescale(before * evidence)
        return state._replace(
            by_pair=torch.where(here[:, None, None], rescale(joint.flatten(2)).view_as(joint), state.by_pair),
            likelihood=torch.where(here[:, None], likelihood, state.likelihood),
            posterior=torch.where(here[:, None], after, state.posterior),
            worth=torch.where(here, self._value(state, after, self._coarse).amax(-1), state.worth),
            untested=torch.where(here, 0, state.untested),
        ).replace_if(
            answered,
            news=state.news + ((after - before)[0] @ DB).square(),
            unweighed=state.unweighed + 1,
            anything_seen=state.anything_seen.maximum(seen.float()),
        )

    def _spread(self, state: State, age: Tensor, previous: Tensor) -> State:
        stopping = ~self._wanted(state).any(1) & (state.news > 0)
        spreading = stopping | (state.news >= self._preset.news)
        due = stopping | (spreading & (state.unweighed >= ANSWERS_PER_RATE))
        drift = revise_drift(state.drift, self._prior(state, age, previous), state.by_pair[:, :, 0])
        state = state.replace_if(due & (~previous.isnan()).any(1), drift=drift)
        prior = self._prior(state, age, previous)
        weight, likelihood = weigh_pairs(self._lapses.start, state.by_pair, prior)
        state = state.replace_if(due, weight=weight, likelihood=likelihood, unweighed=torch.zeros(1))
        posterior = rescale(prior * state.likelihood)
        worth = self._value(state, posterior, self._coarse).amax(-1)
        return state.replace_if(spreading, posterior=posterior, worth=worth, news=torch.zeros(1))

    def _ask(self, state: State, key: Tensor) -> State:
        wanted, stimuli = self._wanted(state), self._fine[0]
        chance = uniform(key, state.asked.long() * len(self._locations) + self._locations)
        odds = state.worth.clamp(min=examiner.LEAST_WORTH) ** examiner.SHARPNESS
        wait = -(1 - chance).log() * (torch.where(wanted, 1, examiner.UNWANTED_WAIT) / odds).double()
        location = torch.where(self._locations == state.location.long(), math.inf, wait.float()).argmin(1)
        posterior = state.posterior.index_select(1, location)
        best = stimuli.start + self._value(state, posterior, self._fine)[:, 0].argmax(-1)

        doubt, shown, done = self._lapses.doubt(state.weight), state.catch_trials, ~wanted.any(1)
        owed = shown < self._preset.catch_trials
        undecided = (doubt > examiner.UNDECIDED[0]) & (doubt < examiner.UNDECIDED[1])
        needed = owed | (undecided & (shown < examiner.MOST_CATCH_TRIALS))
        bright = (posterior[0] @ DB > stimuli.start + examiner.PLAIN_DB) & ~owed & (shown.long() % 2 == 1)
        complete = done & ~needed
        return state._replace(
            asked=state.asked + 1,
            stopped=(complete | (state.asked >= CAP)).float(),
            complete=complete.float(),
            location=location.float(),
            db=torch.where(done, torch.where(bright, stimuli.start, stimuli.stop - 1), best).float(),
            catch_trials=shown + (done & needed).float(),
        )

    def _field(self, posterior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`posterior.summarise`, from [locations, levels] to three of [points]."""
        threshold, tail = (posterior @ DB).clamp(0, MAX_DB), (1 - COVERAGE) / 2
        # Each level adds the part of its own 1 dB that lies below the quantile.
        below = posterior.cumsum(-1) - posterior
        shares = torch.tensor([tail, 1 - tail])[:, None, None]
        low, high = (((shares - below) / posterior).clamp(0, 1).sum(-1) - 0.5).clamp(0, MAX_DB)
        field = torch.stack([threshold, low.minimum(threshold), high.maximum(threshold)])
        threshold, low, high = torch.cat([field, torch.full((3, 1), math.nan)], 1).index_select(1, self._location_of)
        return threshold, low, high

    def _reliability(self, state: State, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The two rates, and 1 for a reliable patient or else 0. All are NaN where `Exam` gives `None`."""
        false_positive, false_negative = self._lapses.rates(weight).T
        flagged = Reliability(false_positive, false_negative, self._lapses.doubt(weight)).flagged  # type: ignore[arg-type]
        unknown = torch.where(state.anything_seen > 0, 0 if self._lapses.inferred else math.nan, math.nan)
        return false_positive + unknown, false_negative + unknown, torch.as_tensor(~flagged).float() + unknown

    def _prior(self, state: State, age: Tensor, previous: Tensor) -> Tensor:
        return self._network.prior(state.likelihood, age, drifted(previous, state.drift))

    def _wanted(self, state: State) -> Tensor:
        return (state.worth >= self._preset.price) | (state.untested > 0)

    def _value(self, state: State, posterior: Tensor, offer: tuple[slice, Tensor]) -> Tensor:
        return self._policy(posterior, Flashing(*offer, self._lapses.rates(state.weight)), self._preset)
