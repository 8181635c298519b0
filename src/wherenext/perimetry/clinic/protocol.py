"""How flashes are given, on a perimeter and on the page alike."""

from wherenext.perimetry.core.scale import SIZE_III

DIAMETERS = {"III": SIZE_III, "V": 4 * SIZE_III}
"""Of Goldmann's stimuli, in degrees."""
GAP = (0.3, 0.9)
"""Seconds between a response and the next flash, drawn evenly, so that there is no rhythm to press along to."""
FIXATION_CHECKS = 10
