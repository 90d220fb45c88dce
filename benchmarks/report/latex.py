"""Text and tables as LaTeX source. It is ASCII, so it needs no particular engine or font encoding."""

import re
import unicodedata

from benchmarks.harness.tables import Table

SYMBOLS = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    # After the end of a row, these would start an argument of \\ or of a rule.
    "[": "{[}",
    "*": "{*}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
}
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon phi "
    "chi psi omega"
)
SYMBOLS |= {chr(code): rf"$\{name}$" for code, name in enumerate(GREEK_NAMES.split(), 0x3B1) if name != "o"}
ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}


def escape_latex(text: str) -> str:
    """Return `text` on one line, as source that prints it. A character that LaTeX lacks prints as its code point."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = re.sub(r"(?<![^ (\[])-(?=\d)", "\N{MINUS SIGN}", text)
    return re.sub(r"([-,])(?=\1)", r"\1{}", "".join(map(_escape_character, text)))  # Doubled, these are ligatures.


def format_tabular(table: Table) -> str:
    """Return `table` as a `tabular` environment, which needs the booktabs package."""
    columns = table.list_columns()
    header, *rows = (rf"{' & '.join(map(escape_latex, line))} \\" for line in zip(*columns, strict=True))
    start = rf"\begin{{tabular}}{{{'l' * len(columns)}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def _escape_character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    return rf"\textless{{}}U+{ord(character):04X}\textgreater{{}}"
