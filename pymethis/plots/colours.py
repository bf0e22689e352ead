"""The colours that all figures share."""

# Okabe and Ito's colours, which stay apart under colour blindness.
_SOURCE_COLOURS = ("#D55E00", "#0072B2", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000", "#999999")

ADMIXED_COLOUR, ACCENT, GREY = "#009E73", "#1F4E79", "#B8BEC6"
MARK = "#C62828"


def source_colour(number: int) -> str:
    return _SOURCE_COLOURS[number % len(_SOURCE_COLOURS)]
