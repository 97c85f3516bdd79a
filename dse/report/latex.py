"""Tables that fit one column of a two-column page, with `booktabs` and `tabularx`. The user's text stays text."""

import math
import re
import unicodedata
from dataclasses import dataclass

from dse.report import cells
from dse.report.document import Table
from dse.report.rendering import COLUMN
from dse.report.text import one_line

_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%#_"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*`"},
    # LaTeX's first font encoding has these only in mathematics, or in a font that a small installation lacks.
    **{"\\": r"$\backslash$", "{": r"$\{$", "}": r"$\}$", "<": "$<$", ">": "$>$", "|": "$|$", "$": r"{\char36}"},
    **{"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"},
    **{"µ": r"$\mu$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "±": r"$\pm$", "·": r"$\cdot$", "ß": r"\ss{}"},
    **{"≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "→": r"$\rightarrow$", "…": r"\ldots{}", "ø": r"\o{}"},
    **{"\N{MULTIPLICATION SIGN}": r"$\times$", "\N{MINUS SIGN}": "$-$"},
    **{"\N{EN DASH}": r"\textendash{}", "\N{EM DASH}": r"\textemdash{}"},
    **{"\N{RIGHT SINGLE QUOTATION MARK}": "'", "“": "``", "”": "''", "ł": r"\l{}", "æ": r"\ae{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")
#: Upper bounds on the widths of Computer Modern's characters at 8 points, which is wider than Times.
_WIDTHS = {
    character: width
    for characters, width in {
        "il.,:;'![]": 2.4,
        " -()fjrstI_": 3.4,
        "0123456789aceogz": 4.3,
        "%&#m": 7.2,
        "@MW": 8.8,
    }.items()
    for character in characters
}
#: In points: the space between columns, and the width at which a column of sentences is comfortable.
_GAP, _PROSE = 6, 84
#: A line may break inside a word that is wider than this.
_LONGEST_WORD = 56
#: So many lines fit a page, caption and all. A table is cut into at most so many files; the CSV has the rest.
_LINES, _MAX_FILES = 50, 6
#: A cell's text is cut short after about this many characters, and a caption after this many.
_LONGEST_CELL, _LONGEST_CAPTION = 300, 450


def escape(text: str) -> str:
    """Return text that pdflatex sets as it reads. A character that it has no glyph for becomes its code point."""
    written = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"(?<![\w}-])-(?=\d)", "$-$", written.replace("--", "-{}-"))


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    letter = greek[2].replace("LAMDA", "LAMBDA") if greek else ""
    if "\N{GREEK SMALL LETTER ALPHA}" <= character <= "ω" and letter not in ("", "OMICRON"):
        return f"$\\{letter.lower()}$"
    return f"$\\{letter.title()}$" if letter.title() in _GREEK_CAPITALS else f"{{[}}U+{ord(character):04X}{{]}}"


def _width(text: str) -> float:
    def one(character: str) -> float:
        if not character.isascii():
            return 42 if "U+" in _character(character) else 10
        return _WIDTHS.get(character, 4.8 if character.islower() else 6.8)

    minus_signs = len(re.findall(r"(?<!\w)-\d", text))
    return sum(map(one, text)) + 3.4 * minus_signs + 1.4 * text.count("w")


def _pieces(word: str) -> list[str]:
    """Return the parts of a word between which a line may break: it has none unless it is long."""
    if _width(word) <= _LONGEST_WORD:
        return [word]
    pieces = []
    for part in filter(None, re.split(r"(?<=[_:/,=*])", word)):
        pieces.append("")
        for character in part:
            if _width(pieces[-1] + character) > _LONGEST_WORD:
                pieces.append("")
            pieces[-1] += character
    return pieces


def breakable(text: str) -> str:
    """Return escaped text in which no word is too long for a narrow column."""
    return " ".join(r"\allowbreak{}".join(map(escape, _pieces(word))) for word in one_line(text).split())


@dataclass(frozen=True)
class _Column:
    title: str
    texts: list[str]
    right: bool
    predicted: bool

    @property
    def natural(self) -> float:
        """The width at which nothing wraps."""
        return max(map(_width, [self.title, *self.texts]))

    @property
    def least(self) -> float:
        """The width below which it is better to go on in another table."""
        words = (piece for text in [self.title, *self.texts] for word in text.split() for piece in _pieces(word))
        longest = max(map(_width, self.texts))
        comfortable = _PROSE if self.right or longest > 2 * _PROSE else _LONGEST_WORD
        return max(max(map(_width, words), default=0), min(longest, comfortable))


def tabulars(table: Table) -> list[str]:
    """Return a table as one or more `tabular`s, none wider than a column or taller than a page.

    Each repeats the first column. If there would be too many, the last says that the CSV has the rest.
    """
    rows = [[_cut(cell) for cell in row] for row in cells.texts(table.frame.head(_LINES * _MAX_FILES + 1))]
    key, *others = (
        _Column(_cut(one_line(title)), [row[place] for row in rows], right, title in table.predicted)
        for place, (title, right) in enumerate(zip(table.frame.columns, cells.flush_right(table.frame), strict=True))
    )
    groups = [[key]]
    for column in others:
        if len(groups[-1]) > 1 and sum(each.least + _GAP for each in groups[-1]) + column.least > COLUMN:
            groups.append([key])
        groups[-1].append(column)
    parts = [(group, span) for group in groups for span in _spans(group, table.caption)]
    parts.sort(key=lambda part: part[1].start)  # so that what is left out is the last rows, and no column
    kept = parts[:_MAX_FILES]
    return [_tabular(*part, cut=part is kept[-1] and len(parts) > _MAX_FILES) for part in kept]


def caption(text: str) -> str:
    """Return a caption's text, escaped."""
    return breakable(_cut(text, _LONGEST_CAPTION))


def _cut(text: str, most: int = _LONGEST_CELL) -> str:
    """A character that becomes its code point counts as many."""
    while _width(text) > 4.8 * most:
        text = f"{text[: min(len(text) * 3 // 4, most - 20)]}…"
    return text


def _lines(text: str, width: float) -> int:
    """Return how many lines text takes in a column."""
    count, used = 1, 0.0
    for word in text.split():
        for piece in _pieces(word):
            if used and used + _width(piece) > width + 0.01:
                count, used = count + 1, 0
            used += _width(piece)
        used += _width(" ")
    return count


def _widths(columns: list[_Column]) -> list[float]:
    """Give each column its least width, and share out the rest by how much more each could use."""
    spare = COLUMN - _GAP * (len(columns) - 1) - sum(each.least for each in columns)
    wants = [each.natural - each.least for each in columns]
    return [each.least + spare * want / (sum(wants) or 1) for each, want in zip(columns, wants, strict=True)]


def _spans(columns: list[_Column], caption: str) -> list[range]:
    """Return the rows of each part of a long table."""
    widths, starts, lines = _widths(columns), [0], 0
    # A caption's type is a quarter larger than the table's.
    room = _LINES - 1.25 * _lines(_cut(caption, _LONGEST_CAPTION), COLUMN / 1.25)
    room -= max(_lines(each.title, width) for each, width in zip(columns, widths, strict=True))
    for row in range(len(columns[0].texts)):
        height = max(_lines(each.texts[row], width) for each, width in zip(columns, widths, strict=True))
        if lines and lines + height > room:
            starts.append(row)
            lines = 0
        lines += height
    return [range(*ends) for ends in zip(starts, [*starts[1:], len(columns[0].texts)], strict=True)]


def _tabular(columns: list[_Column], rows: range, cut: bool) -> str:
    if sum(each.natural + _GAP for each in columns) - _GAP <= COLUMN:
        kind, opening, write = "tabular", "", escape
        layout = "".join("r" if each.right else "l" for each in columns)
    else:
        kind, opening, write, widths = "tabularx", r"{\linewidth}", breakable, _widths(columns)
        layout = "".join(
            f"\n  >{{\\hsize={math.floor(1e3 * len(columns) * width / sum(widths)) / 1e3}\\hsize"
            f"\\ragged{'left' if each.right else 'right'}\\arraybackslash}}X"
            for each, width in zip(columns, widths, strict=True)
        )

    def line(texts: list[str]) -> str:
        written = (
            f"\\textsl{{{write(text)}}}" if each.predicted and text else write(text)
            for each, text in zip(columns, texts, strict=True)
        )
        return " & ".join(written) + r" \\"

    lines = [
        f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{{_GAP // 2}pt}}%",
        f"\\begin{{{kind}}}{opening}{{@{{}}{layout}@{{}}}}",
        r"\toprule",
        line([each.title for each in columns]),
        r"\midrule",
        *(line([each.texts[row] for each in columns]) for row in rows),
        *([line(["… more in the CSV", *[""] * (len(columns) - 1)])] if cut else []),
        r"\bottomrule",
        f"\\end{{{kind}}}}}%",
    ]
    return "\n".join(lines) + "\n"
