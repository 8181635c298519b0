"""The dB scale. A stimulus is an increment on the background, and 0 dB is an increment of 10,000 asb."""

import math

import numpy as np

from wherenext.perimetry.core.arrays import Floats

MAX_DB = 40
"""The dimmest stimulus and the highest threshold."""
LEVELS: Floats = np.arange(MAX_DB + 1, dtype=np.float64)
"""The thresholds that a posterior ranges over, and the stimuli that an exam may show."""
HIGHEST_DB, LOWEST_DB = 50, -10
"""The values that a file may hold. Beyond these it is on another scale, or holds deviations."""
BELOW_ZERO = -2.0
"""The value of a point that missed the brightest stimulus, as in visualFields."""

ZERO_DB_ASB = 10_000
BACKGROUND = 10.0
"""cd/m^2, which is 31.4 asb."""
SIZE_III = 0.43
"""The diameter of a Goldmann III stimulus, in degrees."""
FLASH_MS, RESPONSE_WINDOW_MS = 200, 1500


def increment(db: float) -> float:
    """cd/m^2."""
    return ZERO_DB_ASB / math.pi * math.pow(10, -db / 10)


def db_between(brighter: float, dimmer: float) -> float:
    return 10 * math.log10(brighter / dimmer)
