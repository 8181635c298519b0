"""Between dB and light. A stimulus is an increment on the background, and 0 dB is an increment of 10,000 asb."""

import math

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
