"""Where the agent looked: as a picture, and as GeoJSON for QuPath."""

from __future__ import annotations

import json
import re
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import printable
from wherenext.files.pictures import Pixels
from wherenext.histology.data.finding import PICTURE_FOLDERS
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Tissue, whole
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.prediction.maps import (
    LEAST_WIDTH,
    as_png,
    captioned,
    heatmap_picture,
    mask_picture,
    warnings_of,
)

_LONGEST, _TILE, _GAP, _LINE, _MOST_TILES = 900, 96, 8, 24, 32
_LEAST_BOX = 20
"""On a slide a glimpse can be under a pixel wide, so its box is drawn large enough to hold its number."""
_MAKER = "wherenext"


class Marks(NamedTuple):
    pictures: dict[str, bytes]
    geojson: str

    @classmethod
    def of(cls, specimen: Specimen, tissue: Tissue, diagnosis: Diagnosis) -> Marks:
        view = tissue.read(whole(tissue.size, _LONGEST))
        pictures = {
            "picture": _picture(tissue, view, diagnosis),
            "heatmap": heatmap_picture(view, tissue.size, diagnosis),
            "mask": mask_picture(view, diagnosis),
        }
        return cls({kind: png for kind, png in pictures.items() if png}, _geojson(specimen, tissue, diagnosis))


class Album:
    """Folders of pictures and GeoJSON. Those of an earlier cohort go when the first of this one is added."""

    def __init__(self, out: Path, wanted: bool) -> None:
        self._folders = {kind: out / name for kind, name in PICTURE_FOLDERS.items()}
        self.wanted, self._taken = wanted, set[str]()

    def holds(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder.resolve()) for folder in self._folders.values())

    def add(self, specimen: Specimen, marks: Marks | None) -> dict[str, Path]:
        """Gives the file of each kind of picture."""
        if not self._taken:
            for earlier in self._folders["picture"].glob("*.geojson"):
                if _MAKER.encode() in earlier.read_bytes()[:100]:
                    for folder in self._folders.values():
                        (folder / f"{earlier.stem}.png").unlink(missing_ok=True)
                    earlier.unlink()
        name = self._free_name(specimen)
        if marks is None:
            return {}
        paths = {kind: self._folders[kind] / f"{name}.png" for kind in marks.pictures}
        for kind, path in paths.items():
            write_atomically(path, marks.pictures[kind])
        write_atomically(paths["picture"].with_suffix(".geojson"), marks.geojson)
        return paths

    def _free_name(self, specimen: Specimen) -> str:
        """One that no other has, even where letter case is ignored."""
        stem = re.sub(r"[^\w.-]", "_", specimen.path.stem).encode()[:180].decode(errors="ignore")
        stem = stem if specimen.offset is None else f"{stem}-{specimen.offset}"
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name


def _picture(tissue: Tissue, pixels: Pixels, diagnosis: Diagnosis) -> bytes:
    """A PNG of the image with its glimpses numbered. Below it are the glimpses themselves, with their attention."""
    view = Image.fromarray(pixels)
    across, zoom = (max(view.width, LEAST_WIDTH) - _GAP) // (_TILE + _GAP), view.width / tissue.size[0]
    rows = -(-min(len(diagnosis.glimpses), _MOST_TILES) // across)
    canvas, top = captioned(view, [*warnings_of(diagnosis), _caption(diagnosis)], rows * (_TILE + _LINE + _GAP))
    draw, font, small_font = ImageDraw.Draw(canvas), ImageFont.load_default(15), ImageFont.load_default(11)

    by_attention = sorted(range(len(diagnosis.glimpses)), key=diagnosis.attention.__getitem__)
    for index in by_attention:  # where boxes overlap, the one that mattered more is on top
        glimpse = diagnosis.glimpses[index]
        wide, tall = (max(length * zoom, _LEAST_BOX) for length in (glimpse.width, glimpse.height))
        x = max(0, min((glimpse.x + glimpse.width / 2) * zoom - wide / 2, view.width - wide))
        y = top + max(0, min((glimpse.y + glimpse.height / 2) * zoom - tall / 2, view.height - tall))
        small = min(wide, tall) < 1.4 * _LEAST_BOX
        draw.rectangle((x, y, x + wide, y + tall), "black" if small else None, "black", width=5)
        draw.rectangle((x + 1, y + 1, x + wide - 1, y + tall - 1), outline=_shade(index, diagnosis), width=3 - small)
        place, anchor = ((x + wide / 2, y + tall / 2), "mm") if small else ((x + 8, y + 6), "la")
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
    return as_png(canvas)


def _geojson(specimen: Specimen, tissue: Tissue, diagnosis: Diagnosis) -> str:
    """An annotation for each glimpse, in full-resolution pixels. QuPath counts them from the scanned area's corner."""
    features, said = [], {"image": specimen.name}
    said |= {"caution": " ".join(warnings)} if (warnings := warnings_of(diagnosis)) else {}
    for number, (glimpse, attention) in enumerate(zip(diagnosis.glimpses, diagnosis.attention, strict=True), start=1):
        left, top = glimpse.x - tissue.origin[0], glimpse.y - tissue.origin[1]
        right, bottom = left + glimpse.width, top + glimpse.height
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        properties = {
            "objectType": "annotation",
            "name": f"Glimpse {number}",
            "color": _shade(number - 1, diagnosis),
            "measurements": {"order": number, "attention": attention},
            "classification": {"name": diagnosis.label or ("Unfamiliar" if diagnosis.unfamiliar else "Abstained")},
            "metadata": said,
        }
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    verdict = {"unfamiliar": diagnosis.unfamiliar, "reasons": diagnosis.reasons, "cautions": diagnosis.cautions}
    return json.dumps({"type": "FeatureCollection", "generator": _MAKER, **verdict, "features": features}) + "\n"


def _caption(diagnosis: Diagnosis) -> str:
    guess = f"{printable(diagnosis.best_guess):.40} {diagnosis.probabilities[diagnosis.best_guess]:.1%}"
    verdict = guess if diagnosis.label else "Abstained" + f" ({guess})" * (not diagnosis.unfamiliar)
    caption = f"{verdict}, on {100 * diagnosis.pixels:.3g}% of the pixels."
    if len(diagnosis.glimpses) > _MOST_TILES:
        return f"{caption} Below: the {_MOST_TILES} glimpses with most attention."
    return caption + " Below: each glimpse's attention." * bool(diagnosis.glimpses)


def _shade(index: int, diagnosis: Diagnosis) -> tuple[int, int, int]:
    """From blue, through green, to yellow for the glimpse with most attention."""
    level = 0.25 + 0.75 * diagnosis.attention[index] / max(*diagnosis.attention, 1e-9)
    red, green, blue, _ = map(int, colormaps["viridis"](level, bytes=True))
    return red, green, blue
