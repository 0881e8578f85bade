"""Pen marks. Ink lies on the coverslip, out of focus, so it is smooth where tissue of the same colour is not."""

import cv2

from validator.slides.pixels import Mask, Pixels, eroded, grown


def find_ink(red: Pixels, green: Pixels, blue: Pixels, texture: Pixels) -> Mask:
    """Return the pen marks, given the light that passes in each channel (255 is glass) and the local detail."""
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    green_over_red, blue_over_red = cv2.subtract(green, red), cv2.subtract(blue, red)
    vivid = (green_over_red >= 25) | (blue_over_red >= 100)
    bluish = (green_over_red >= 8) | ((blue_over_red >= 50) & (cv2.subtract(red, green) <= 20))
    reddish = (cv2.subtract(red, blue) >= 50) & (cv2.subtract(blue, green) <= cv2.subtract(red, green) // 4)
    black = (brightest < 170) & (cv2.subtract(brightest, darkest) <= 14)
    coloured = vivid | bluish | reddish | black
    core = eroded(vivid | (coloured & (texture <= 12)), 2)
    if not core.any():
        return core
    return grown(grown(core, 5) & coloured, 2)
