"""What the text of a table can be: a number, a missing value, a word or a comment."""

import re
from typing import Any

from fpsolve.errors import InputError

NUMBER = r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eEdD][+-]?[0-9]+)?"
# A spreadsheet's errors are capitals that end in ! or ?, apart from #N/A and its translations.
_ERROR = r"#[¡¿]?[^\W_a-z][^\s,;a-z]*[!?]|#(N/[ABD]|N/DISP|NV|I/T|Н/Д|YOK|BRAK|HIÁNYZIK|NENÍ_K_DISPOZICI)\b"
MISSING = rf"[+-]?(?i:nan|n/?a|null|none|missing|inf|infinity|indeterminate)|\*+$|###+|{_ERROR}"
# A spreadsheet shows ### for a number that is too wide. Only the cells after it tell it from a comment.
_TOO_WIDE = r'###++"?([,;\t][,;\s"]*+([-+.]*+\d|#)| [\s#]*+[-+.]*+\d[-+.,\deE\s#]*+$)'
COMMENT = re.compile(rf'^\s*+"?(?!{_ERROR}|{_TOO_WIDE})([#%@!]+|//)( FIELDS| columns:)?')
_DATE = r"[0-9]+[-/:.][-/:.0-9 T]+"


def words_of(line: str, separator: str) -> list[str]:
    """Return the headings that a line would give, each with its unit."""
    gap = r"\s,;" if separator == " " else separator
    words = re.findall(rf' ?("[^"]*"|[^{gap}]+(?: [(\[].{{,20}}?[)\]])?)', COMMENT.sub("", line))
    return [word for quoted in words if (word := quoted.strip('" \t'))]


def refuse_words_among_numbers(cells: Any) -> None:
    """Refuse a word in a column that is mostly numbers or dates: its row holds a total, units or a setting."""
    for _, column in cells.items():
        others = column[~column.str.fullmatch(f"{NUMBER}|{_DATE}")]
        words = others[others.str.contains(r"[^\W\d]") & ~others.str.strip("<>").str.fullmatch(f"{MISSING}|NaT")]
        if 0 < len(words) <= len(column) - len(others):
            where = f"line {words.index[0] + 1} has {words.iloc[0]!r:.40} among numbers"
            raise InputError(f"{where}, so it may be no data; correct it, or start it with #")
