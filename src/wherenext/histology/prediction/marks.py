"""Where the agent looked: as a picture, and as GeoJSON for QuPath."""

from __future__ import annotations

import io
import json

from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from wherenext.files.errors import printable
from wherenext.histology.data.tissue import Tissue, whole
from wherenext.histology.diagnosis import Diagnosis

_LONGEST, _TILE, _GAP, _LINE, _MOST_TILES = 900, 96, 8, 24, 32
_LEAST_WIDTH = 6 * (_TILE + _GAP) + _GAP


def picture(tissue: Tissue, diagnosis: Diagnosis) -> bytes:
    """A PNG of the image with its glimpses numbered. Below it are the glimpses themselves, with their attention."""
    view = Image.fromarray(tissue.read(whole(tissue.size, _LONGEST)))
    width, zoom = max(view.width, _LEAST_WIDTH), view.width / tissue.size[0]
    across, top = (width - _GAP) // (_TILE + _GAP), _LINE + _GAP
    rows = -(-min(len(diagnosis.glimpses), _MOST_TILES) // across)
    canvas = Image.new("RGB", (width, top + view.height + rows * (_TILE + _LINE + _GAP)), "white")
    canvas.paste(view, (0, top))
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(15)
    draw.text((_GAP, _GAP), _caption(diagnosis), "black", font)

    for index, (glimpse, attention) in enumerate(zip(diagnosis.glimpses, diagnosis.attention, strict=True)):
        shade = _shade(attention, diagnosis)
        x, y, side = glimpse.x * zoom, top + glimpse.y * zoom, max(glimpse.width * zoom, 8)
        draw.rectangle((x - 1, y - 1, x + side, y + side), outline="black", width=5)
        draw.rectangle((x, y, x + side - 1, y + side - 1), outline=shade, width=3)
        beside = 6 if side >= 32 else side + 3
        draw.text((x + beside, y + 4), str(index + 1), "white", font, stroke_width=2, stroke_fill="black")
        if index < _MOST_TILES:
            row, column = divmod(index, across)
            left, upper = _GAP + column * (_TILE + _GAP), top + view.height + _GAP + row * (_TILE + _LINE + _GAP)
            canvas.paste(Image.fromarray(tissue.read(glimpse)).resize((_TILE, _TILE)), (left, upper))
            draw.rectangle((left, upper, left + _TILE - 1, upper + _TILE - 1), outline=shade, width=3)
            draw.text((left, upper + _TILE + 2), f"{index + 1}: {attention:.0%}", "black", font)
    content = io.BytesIO()
    canvas.save(content, "PNG", compress_level=1)
    return content.getvalue()


def geojson(tissue: Tissue, diagnosis: Diagnosis) -> str:
    """An annotation for each glimpse, in full-resolution pixels. QuPath counts them from the scanned area's corner."""
    features = []
    for number, (glimpse, attention) in enumerate(zip(diagnosis.glimpses, diagnosis.attention, strict=True), start=1):
        left, top = glimpse.x - tissue.origin[0], glimpse.y - tissue.origin[1]
        right, bottom = left + glimpse.width, top + glimpse.height
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        properties = {
            "objectType": "annotation",
            "name": f"Glimpse {number}",
            "color": _shade(attention, diagnosis),
            "measurements": {"order": number, "attention": attention},
        }
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}) + "\n"


def _caption(diagnosis: Diagnosis) -> str:
    guess = f"{printable(diagnosis.best_guess):.40} {diagnosis.probabilities[diagnosis.best_guess]:.0%}"
    pixels = f"{100 * diagnosis.pixels:.3g}% of the pixels"
    rest = f" The overview has {1 - sum(diagnosis.attention):.0%} of the attention." * (
        sum(diagnosis.attention) < 0.995
    )
    return f"{guess if diagnosis.label else f'Abstained ({guess})'}, on {pixels}.{rest if diagnosis.glimpses else ''}"


def _shade(attention: float, diagnosis: Diagnosis) -> tuple[int, int, int]:
    """From blue, through green, to yellow for the glimpse with most attention."""
    red, green, blue, _ = map(int, colormaps["viridis"](0.25 + 0.75 * attention / max(diagnosis.attention), bytes=True))
    return red, green, blue
