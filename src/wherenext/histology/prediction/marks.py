"""Where the agent looked: as a picture, and as GeoJSON for QuPath."""

from __future__ import annotations

import io
import json
import re
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import printable
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Tissue, whole
from wherenext.histology.diagnosis import Diagnosis

_LONGEST, _TILE, _GAP, _LINE, _MOST_TILES = 900, 96, 8, 24, 32
_LEAST_BOX = 20
"""On a slide a glimpse can be under a pixel wide, so its box is drawn large enough to hold its number."""
_MAKER = "wherenext"
_LEAST_WIDTH = 6 * (_TILE + _GAP) + _GAP


class Marks(NamedTuple):
    picture: bytes
    geojson: str

    @classmethod
    def of(cls, specimen: Specimen, tissue: Tissue, diagnosis: Diagnosis) -> Marks:
        return cls(_picture(tissue, diagnosis), _geojson(specimen, tissue, diagnosis))


class Album:
    """A folder of pictures and GeoJSON. Those of an earlier cohort go when the first of this one is added."""

    def __init__(self, folder: Path, wanted: bool) -> None:
        self._folder, self.wanted, self._taken = folder, wanted, set[str]()

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._folder.resolve())

    def add(self, specimen: Specimen, marks: Marks | None) -> Path | None:
        if not self._taken:
            for earlier in self._folder.glob("*.geojson"):
                if _MAKER.encode() in earlier.read_bytes()[:100]:
                    earlier.with_suffix(".png").unlink(missing_ok=True)
                    earlier.unlink()
        path = self._folder / f"{self._free_name(specimen)}.png"
        if marks is None:
            return None
        write_atomically(path, marks.picture)
        write_atomically(path.with_suffix(".geojson"), marks.geojson)
        return path

    def _free_name(self, specimen: Specimen) -> str:
        """One that no other has, even where letter case is ignored."""
        stem = re.sub(r"[^\w.-]", "_", specimen.path.stem).encode()[:180].decode(errors="ignore")
        stem = stem if specimen.offset is None else f"{stem}-{specimen.offset}"
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name


def _picture(tissue: Tissue, diagnosis: Diagnosis) -> bytes:
    """A PNG of the image with its glimpses numbered. Below it are the glimpses themselves, with their attention."""
    view = Image.fromarray(tissue.read(whole(tissue.size, _LONGEST)))
    width, zoom = max(view.width, _LEAST_WIDTH), view.width / tissue.size[0]
    across, top = (width - _GAP) // (_TILE + _GAP), _LINE + _GAP
    rows = -(-min(len(diagnosis.glimpses), _MOST_TILES) // across)
    canvas = Image.new("RGB", (width, top + view.height + rows * (_TILE + _LINE + _GAP)), "white")
    canvas.paste(view, (0, top))
    draw, font, small_font = ImageDraw.Draw(canvas), ImageFont.load_default(15), ImageFont.load_default(11)
    draw.text((_GAP, _GAP), _caption(diagnosis), "black", font)

    by_attention = sorted(range(len(diagnosis.glimpses)), key=diagnosis.attention.__getitem__)
    for index in by_attention:  # where boxes overlap, the one that mattered more is on top
        glimpse = diagnosis.glimpses[index]
        side = max(glimpse.width * zoom, _LEAST_BOX)
        x, y = ((corner + glimpse.width / 2) * zoom - side / 2 for corner in glimpse[:2])
        x, y = max(0, min(x, view.width - side)), top + max(0, min(y, view.height - side))
        small = side < 1.4 * _LEAST_BOX
        draw.rectangle((x, y, x + side, y + side), "black" if small else None, "black", width=5)
        draw.rectangle((x + 1, y + 1, x + side - 1, y + side - 1), outline=_shade(index, diagnosis), width=3 - small)
        place, anchor = ((x + side / 2, y + side / 2), "mm") if small else ((x + 8, y + 6), "la")
        draw.text(
            place,
            str(index + 1),
            "white",
            small_font if small else font,
            anchor,
            stroke_width=2 * (not small),
            stroke_fill="black",
        )
    for slot, index in enumerate(sorted(by_attention[-_MOST_TILES:])):
        row, column = divmod(slot, across)
        x, y = _GAP + column * (_TILE + _GAP), top + view.height + _GAP + row * (_TILE + _LINE + _GAP)
        canvas.paste(Image.fromarray(tissue.read(diagnosis.glimpses[index])).resize((_TILE, _TILE)), (x, y))
        draw.rectangle((x, y, x + _TILE - 1, y + _TILE - 1), outline=_shade(index, diagnosis), width=3)
        draw.text((x, y + _TILE + 2), f"{index + 1}: {diagnosis.attention[index]:.0%}", "black", font)
    content = io.BytesIO()
    canvas.save(content, "PNG", compress_level=1)
    return content.getvalue()


def _geojson(specimen: Specimen, tissue: Tissue, diagnosis: Diagnosis) -> str:
    """An annotation for each glimpse, in full-resolution pixels. QuPath counts them from the scanned area's corner."""
    features = []
    for number, (glimpse, attention) in enumerate(zip(diagnosis.glimpses, diagnosis.attention, strict=True), start=1):
        left, top = glimpse.x - tissue.origin[0], glimpse.y - tissue.origin[1]
        right, bottom = left + glimpse.width, top + glimpse.height
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        properties = {
            "objectType": "annotation",
            "name": f"Glimpse {number}",
            "color": _shade(number - 1, diagnosis),
            "measurements": {"order": number, "attention": attention},
            "classification": {"name": diagnosis.label or "Abstained"},
            "metadata": {"image": specimen.name},
        }
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "generator": _MAKER, "features": features}) + "\n"


def _caption(diagnosis: Diagnosis) -> str:
    guess = f"{printable(diagnosis.best_guess):.40} {diagnosis.probabilities[diagnosis.best_guess]:.1%}"
    caption = f"{guess if diagnosis.label else f'Abstained ({guess})'}, on {100 * diagnosis.pixels:.3g}% of the pixels."
    if len(diagnosis.glimpses) > _MOST_TILES:
        return f"{caption} Below: the {_MOST_TILES} glimpses with most attention."
    return caption + " Below: each glimpse's attention." * bool(diagnosis.glimpses)


def _shade(index: int, diagnosis: Diagnosis) -> tuple[int, int, int]:
    """From blue, through green, to yellow for the glimpse with most attention."""
    level = 0.25 + 0.75 * diagnosis.attention[index] / max(diagnosis.attention)
    red, green, blue, _ = map(int, colormaps["viridis"](level, bytes=True))
    return red, green, blue
