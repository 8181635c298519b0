"""The `zest` strategy as one would first write it: an eye at a time, and a location at a time.

It has the same prior, growth pattern, likelihood and stopping rule, so it does the same work.
"""

import numpy as np

from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.population import bundled_population
from wherenext.perimetry.core.psychometric import find_likelihood
from wherenext.perimetry.simulation.observers import Observer
from wherenext.perimetry.strategies.classic.growth import closeness, waves

DB = np.arange(41.0)


def plain_zest(cohort: Cohort, observer: Observer, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The estimates, [fields, locations], and each exam's presentations."""
    grid, population = cohort.grid, bundled_population(cohort.grid)
    likelihood = find_likelihood(observer).table
    wave, near = waves(grid), closeness(grid)

    estimates, presentations = np.zeros_like(cohort.fields), np.zeros(len(cohort))
    thresholds, which = np.unique(cohort.fields, return_inverse=True)
    curves = observer.p_seen(thresholds[:, None], DB)
    for eye in range(len(cohort)):
        p_seen = curves[which[eye]]
        for number in range(wave.max() + 1):
            done = wave < number
            deviation = (estimates[eye] - population.typical)[done]
            for location in np.flatnonzero(wave == number):
                prior = population.prior[location]
                if number:
                    weights = near[location, done]
                    guess = min(max(population.typical[location] + weights @ deviation / weights.sum(), 0), 40)
                    prior = prior * (np.exp(-0.5 * ((DB - guess) / 3) ** 2) + 0.15)
                estimates[eye, location], count = one_location(prior, p_seen[location], likelihood, rng)
                presentations[eye] += count
    return estimates, presentations


def one_location(
    prior: np.ndarray, p_seen: np.ndarray, likelihood: np.ndarray, rng: np.random.Generator
) -> tuple[float, int]:
    posterior, count, missed_brightest, seen_dimmest = prior / prior.sum(), 0, 0, 0
    while True:
        mean = posterior @ DB
        if posterior @ (DB - mean) ** 2 <= 1.5**2 or count == 10 or missed_brightest == 2 or seen_dimmest == 2:
            return mean, count
        db = round(mean)
        seen = int(rng.random() < p_seen[db])
        missed_brightest += db == 0 and not seen
        seen_dimmest += db == 40 and seen
        posterior = posterior * likelihood[seen, db]
        posterior /= posterior.sum()
        count += 1
