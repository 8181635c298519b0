"""What lies around the tissue that is to be judged: a slide's glass, or all that is outside a region.

An encoder takes blank space for a lumen, and so for evidence of a class. So it is shown tissue in its place.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from wherenext.files.pictures import Pixels
from wherenext.histology.data.mask import Flags


def section_of(tissue: Flags, gap: int) -> Flags:
    """The tissue with its lumens and fat cells, and with any gap of up to about this many pixels closed."""
    side = gap // 2 * 2 + 1
    closed = ndimage.minimum_filter(ndimage.maximum_filter(np.pad(tissue, side), side), side)
    return np.asarray(ndimage.binary_fill_holes(closed[side:-side, side:-side]))


def papered_over(pixels: Pixels, inside: Flags) -> Pixels:
    """With copies of what is inside in the place of all that isn't. If nothing is inside, they stay as they are."""
    papered, known, rng = pixels.copy(), inside.copy(), np.random.default_rng(0)
    while known.any() and not known.all():
        shift = tuple(rng.integers(known.shape))
        rows, columns = np.nonzero(np.roll(known, shift, (0, 1)) & ~known)
        papered[rows, columns], known[rows, columns] = papered[rows - shift[0], columns - shift[1]], True
    return papered
