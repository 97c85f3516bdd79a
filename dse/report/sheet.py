"""A drawing of text, lines and dots at fixed places, for the figures that are mostly text.

A suite's report has thousands of such labels, and matplotlib takes milliseconds to lay out each. So a page writes
these three shapes straight to SVG, and matplotlib draws the same shapes for a PDF or on a user's axes.
"""

import functools
import html
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes

from dse.report.canvas import INK, SMALL, TINY
from dse.report.text import one_line

#: matplotlib brings the first. A browser without it takes the next, which is about as wide.
FONTS = "'DejaVu Sans',Verdana,sans-serif"
_BOLD_WIDER = 1.14
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


@dataclass(frozen=True)
class Words:
    x: float
    baseline: float
    text: str
    anchor: str
    size: float
    colour: str
    bold: bool
    upright: bool


@dataclass(frozen=True)
class Path:
    points: list[tuple[float, float]]
    stroke: str
    width: float
    fill: str


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    radius: float
    stroke: str
    fill: str


@dataclass
class Sheet:
    """Lengths are in points, from the top left corner. Later shapes cover earlier ones."""

    width: float
    height: float = 0
    shapes: list[Words | Path | Dot] = field(default_factory=list)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: str = "start",
        size: float = TINY,
        colour: str = INK,
        *,
        bold: bool = False,
        upright: bool = False,
    ) -> None:
        """Write a line whose middle is at the height `y`; or, `upright`, one that reads upwards from there."""
        x, y = (x + 0.35 * size, y) if upright else (x, y + 0.35 * size)
        if text:
            self.shapes.append(Words(x, y, one_line(text), anchor, size, colour, bold, upright))

    def paragraph(self, y: float, text: str, colour: str = INK) -> float:
        """Write across the whole sheet below the height `y`, and return the height at which the text ends."""
        for line in wrapped(text, self.width - 2, TINY, lines=6):
            self.text(1, y + 5, line, colour=colour)
            y += TINY + 2.5
        return y

    def line(self, points: Iterable[tuple[float, float]], colour: str = INK, width: float = 0.6) -> None:
        self.shapes.append(Path(list(points), colour, width, "none"))

    def area(self, points: Iterable[tuple[float, float]], fill: str, outline: str = "none") -> None:
        corners = list(points)
        self.shapes.append(Path([*corners, corners[0]], outline, 0.6, fill))

    def box(self, left: float, top: float, right: float, bottom: float, fill: str, outline: str = "none") -> None:
        self.area([(left, top), (right, top), (right, bottom), (left, bottom)], fill, outline)

    def dot(self, x: float, y: float, stroke: str, fill: str = "white", radius: float = 1.7) -> None:
        self.shapes.append(Dot(x, y, radius, stroke, fill))

    def svg(self) -> str:
        """Return the sheet as an SVG file. Shapes that look alike share a class."""
        classes: dict[str, int] = {}
        elements = []
        for shape in self.shapes:
            tag, rest, style = _element(shape)
            elements.append(f"<{tag} class='s{classes.setdefault(style, len(classes))}' {rest}")
        rules = "".join(f".s{index}{{{style}}}" for style, index in classes.items())
        width, height = _short(self.width), _short(self.height)
        return (
            f"<svg xmlns='http://www.w3.org/2000/svg' width='{width}pt' height='{height}pt' "
            f"viewBox='0 0 {width} {height}'><style>text{{font-family:{FONTS}}}{rules}</style>"
            f"<rect width='{width}' height='{height}' fill='white'/>{''.join(elements)}</svg>"
        )

    def draw(self, ax: Axes) -> Axes:
        """Draw the sheet over the whole of some axes."""
        for order, shape in enumerate(self.shapes):
            if isinstance(shape, Words):
                ax.text(
                    shape.x,
                    shape.baseline,
                    shape.text,
                    ha=_ALIGNMENTS[shape.anchor],
                    rotation=90 if shape.upright else 0,
                    rotation_mode="anchor",
                    size=shape.size,
                    color=shape.colour,
                    weight="bold" if shape.bold else "normal",
                    parse_math=False,
                    usetex=False,
                    zorder=order,
                )
            elif isinstance(shape, Dot):
                colours = {"mec": shape.stroke, "mfc": shape.fill}
                ax.plot(shape.x, shape.y, "o", ms=2 * shape.radius, mew=0.8, zorder=order, **colours)  # type: ignore[arg-type]
            elif shape.fill == "none":
                x, y = zip(*shape.points, strict=True)
                ax.plot(x, y, color=shape.stroke, linewidth=shape.width, solid_capstyle="butt", zorder=order)
            else:
                x, y = zip(*shape.points, strict=True)
                ax.fill(x, y, facecolor=shape.fill, edgecolor=shape.stroke, linewidth=shape.width, zorder=order)
        ax.set(xlim=(0, self.width), ylim=(self.height, 0))
        ax.set_axis_off()
        return ax


def _short(length: float) -> str:
    return f"{length:.1f}".removesuffix(".0")


def _element(shape: Words | Path | Dot) -> tuple[str, str, str]:
    """Return a shape's tag, the rest of its element, and its style."""
    if isinstance(shape, Path):
        points = " ".join(f"{_short(x)},{_short(y)}" for x, y in shape.points)
        return "path", f"d='M{points}'/>", f"fill:{shape.fill};stroke:{shape.stroke};stroke-width:{shape.width}"
    if isinstance(shape, Dot):
        place = f"cx='{_short(shape.x)}' cy='{_short(shape.y)}' r='{shape.radius}'/>"
        return "circle", place, f"fill:{shape.fill};stroke:{shape.stroke};stroke-width:.8"
    x, y = _short(shape.x), _short(shape.baseline)
    turn = f" transform='rotate(-90 {x} {y})'" if shape.upright else ""
    weight = "bold" if shape.bold else "normal"
    style = f"font-size:{shape.size}px;font-weight:{weight};fill:{shape.colour};text-anchor:{shape.anchor}"
    return "text", f"x='{x}' y='{y}'{turn}>{html.escape(shape.text, quote=False)}</text>", style


@functools.cache
def _advance(character: str) -> float:
    """Return a character's width in ems. One that the font lacks is taken to be square, as Chinese ones are."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not (index := font.get_char_index(ord(character))):
        return 1.0
    font.set_size(100, 72)
    return font.load_glyph(index, ft2font.LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100


def width_of(text: str, size: float = TINY, bold: bool = False) -> float:
    """Return the length of a line in points."""
    return size * sum(map(_advance, text)) * (_BOLD_WIDER if bold else 1)


def widest(texts: Iterable[str], size: float = TINY, bold: bool = False) -> float:
    return max((width_of(text, size, bold) for text in texts), default=0.0)


def fitted(text: str, room: float, size: float = SMALL) -> str:
    """Return text that fits a length, cut in the middle if need be: names often differ only at their ends."""
    text = short = one_line(text)
    kept = min(len(text), int(room))
    while kept > 2 and width_of(short, size) > room + 0.01:
        kept -= 1
        short = f"{text[: (kept + 1) // 2]}…{text[-(kept // 2) :]}"
    return short


def wrapped(text: str, room: float, size: float = TINY, lines: int = 2) -> list[str]:
    """Return text as a few lines that fit a length, broken after spaces and underscores."""
    found = [""]
    for word in re.findall(r"[^ _]*[ _]?", one_line(text)):
        if found[-1] and word and len(found) < lines and width_of(found[-1] + word.rstrip(), size) > room:
            found.append("")
        found[-1] += word
    return [fitted(line, room, size) for line in found]
