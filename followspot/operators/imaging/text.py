"""Renders one line of text, in any script, as an alpha mask."""

import unicodedata
from functools import lru_cache
from pathlib import Path
from threading import local

import cv2
import numpy as np

from followspot.frame import Pixels

BUILT_IN_FONT = "sans"
UNIFONT_PATH = Path(__file__).parent / "fonts/unifont.otf.gz"
"""It covers Unicode's Basic Multilingual Plane. OpenCV's own font lacks most scripts."""
MIN_UNIFONT_SIZE = 16
"""Its glyphs are drawn on a grid of 16 pixels, and lose strokes below that."""
FONT_WEIGHT = 500
"""Without it, OpenCV keeps the weight of whatever text the thread drew last."""
MAX_TEXT_LENGTH = 60


class _FontCache(local):
    """The loaded fonts of one thread. Drawing changes a `FontFace`, so threads cannot share one."""

    def __init__(self) -> None:
        self.load_font = lru_cache(cv2.FontFace)


_fonts = _FontCache()


@lru_cache(512)
def render_text(text: str, size: int) -> Pixels:
    """Return the read-only mask of `text`, with a margin. Its height depends only on `size`."""
    text = unicodedata.normalize("NFC", text).encode(errors="replace").decode()
    text = " ".join(text.split())
    if len(text) > MAX_TEXT_LENGTH:
        text = text[: MAX_TEXT_LENGTH - 3] + "..."
    line_size = max(size, MIN_UNIFONT_SIZE)
    # The built-in font is easier to read, and joins Arabic letters.
    if all(map(_has_built_in_glyph, text)):
        return _draw_mask(text, BUILT_IN_FONT, size, line_size)
    return _draw_mask(text, str(UNIFONT_PATH), line_size, line_size)


@lru_cache(4096)
def _has_built_in_glyph(character: str) -> bool:
    """Return whether OpenCV's font has `character`. It draws a missing one as a question mark."""
    if character.isascii():
        return True
    size = MIN_UNIFONT_SIZE
    mask = _draw_mask(character, BUILT_IN_FONT, size, size)
    return not np.array_equal(mask, _draw_mask("?", BUILT_IN_FONT, size, size))


def _draw_mask(text: str, font_name: str, size: int, line_size: int) -> Pixels:
    """Return the mask of `text` at `size`, with the height and baseline of text at `line_size`."""
    margin = line_size // 4
    mask = np.zeros((line_size + margin + 1, 2 * size * (len(text) + 1)), np.uint8)
    font = _fonts.load_font(font_name)
    cv2.putText(mask, text, (margin, line_size), (255,), font, size, FONT_WEIGHT)
    left, _, width, _ = cv2.boundingRect(mask)
    mask = mask[:, : left + width + margin].copy()
    mask.setflags(write=False)
    return mask
