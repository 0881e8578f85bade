"""A scan at low power, with the outline of the tissue that was found in it."""

import base64
import io

import numpy as np
from PIL import Image, ImageFilter

from validator.results.site import TissueView

_LONGEST_SIDE_PX = 420
_OUTLINE = (0, 110, 80)


def enlarged(picture: Image.Image) -> Image.Image:
    """Return the picture at the one size that the report prints, whether that is larger or smaller."""
    scale = _LONGEST_SIDE_PX / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    return picture.resize(size, Image.Resampling.LANCZOS)


def as_jpeg(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()


def with_mask(view: TissueView) -> str:
    """Return a JPEG in base64. What was not taken for tissue is hatched, so that missed tissue stands out."""
    picture = enlarged(Image.open(io.BytesIO(base64.b64decode(view.jpeg))).convert("RGB"))
    mask = Image.open(io.BytesIO(base64.b64decode(view.mask_png))).convert("L").point(lambda level: 255 * (level > 0))
    mask = mask.resize(picture.size, Image.Resampling.BILINEAR)
    inside = np.asarray(mask) > 127
    grown = np.asarray(mask.filter(ImageFilter.MaxFilter(5))) > 127

    pixels = np.array(picture)
    rows, columns = np.indices(inside.shape)
    hatched = ~inside & ((rows + columns) % 10 == 0)
    pixels[hatched] = pixels[hatched] * 0.82
    pixels[grown & ~inside] = _OUTLINE
    return as_jpeg(Image.fromarray(pixels))
