"""What a person's signature looks like on the page: the printed name, the time and the meaning."""

import html

from validator.errors import InputError

# The white ground covers the words that the report prints in an unsigned field.
_PAGE = """<style>
@page {{ size: {width}pt {height}pt; margin: 0; background: white; border: .75pt solid black }}
body {{ margin: 6pt 8pt; font: {size}pt/1.3 "Noto Sans", "DejaVu Sans", sans-serif; overflow-wrap: anywhere }}
</style><div>Digitally signed by <b>{signer}</b></div><div>at {time}, meaning: {meaning}</div>"""
FONT_SIZES_PT = (11, 9, 7, 5)


def signature_page(signer: str, time: str, meaning: str, width: float, height: float) -> bytes:
    """Return a one-page PDF of this size, with its fonts embedded so that the report stays PDF/A."""
    import weasyprint

    texts = {"signer": html.escape(signer), "time": time, "meaning": meaning}
    for size in FONT_SIZES_PT:
        document = weasyprint.HTML(string=_PAGE.format(width=width, height=height, size=size, **texts)).render()
        if len(document.pages) == 1:
            break
    else:
        raise InputError("--key", "The certificate's name does not fit the signature field.", "Use a shorter one.")
    page = bytes(document.write_pdf())
    if any(font.missing for font in document.fonts.values()):
        fix = "Install a font for its script (on Debian, fonts-noto-core and fonts-noto-cjk)."
        raise InputError("--key", f'No installed font can print the name "{signer}".', fix)
    return page
