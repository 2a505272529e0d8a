"""Reading and writing tables the way spreadsheets do."""

import csv
import io
from collections import Counter
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from napari_sputum.core.atomic import replacing
from napari_sputum.core.errors import InputError, reading

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
FLAG_WORDS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
THOUSANDS = r"-?[1-9]\d{0,2}[.,]\d{3}"
"""A number that may have three decimals, or a mark after its thousands."""
MAX_TABLE_BYTES = 50_000_000


def write_table(table: pd.DataFrame, path: Path) -> None:
    """CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text = table[name].fillna("").astype(str)
        safe[name] = text.mask(text.str.startswith(FORMULA_STARTS), "'" + text)
    safe.columns = [f"'{name}" if str(name).startswith(FORMULA_STARTS) else name for name in safe]
    with replacing(path) as scratch:
        # Without the byte-order mark, Excel misreads every name that is not ASCII.
        safe.to_csv(scratch, index=False, encoding="utf-8-sig", float_format="%.7g")


def read_table(path: Path) -> pd.DataFrame:
    """A table with an `image` column, as text, indexed by line number.

    Commas, semicolons and tabs all separate; titles above the header and blank rows are skipped.
    """
    with reading(path, "table"):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"it is larger than {MAX_TABLE_BYTES:,} bytes")
        try:
            # One spelling of each accent, or a patient could count as two groups.
            text = normalize("NFC", path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError("it is not UTF-8; save it as 'CSV UTF-8'") from error
        for separator in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = {}
            for row in reader:
                rows[reader.line_num] = [_plain(value) for value in row]
            for line, row in rows.items():
                header = [name.lower().replace(" ", "_") for name in row]
                if "image" in header and len(header) > 1:
                    table = _frame(header, {n: r for n, r in rows.items() if n > line and any(r)})
                    table.attrs["separator"] = separator
                    return table
        raise InputError("no row names a column 'image' beside others")


def keywords(table: pd.DataFrame, column: str) -> "pd.Series[str]":
    """A column of `read_table` in lower case, and with plain letters for full-width ones."""
    if column not in table:
        raise InputError(f"there is no column '{column}'")
    return table[column].str.normalize("NFKC").str.lower()


def numbers(table: pd.DataFrame, column: str) -> "pd.Series[float]":
    """A column of `read_table` as numbers, with decimal points or commas."""
    text = keywords(table, column).str.replace(r"(?<=\d)[ '](?=\d{3}\b)", "", regex=True)
    text = text.str.replace(r",(?=\d{3}\.)|\.(?=\d{3},)", "", regex=True)  # 1,234.5 and 1.234,5
    is_unclear, has_comma = text.str.fullmatch(THOUSANDS), text.str.contains(",")
    uses_commas = (has_comma & ~is_unclear).any() or (
        has_comma.any() and table.attrs["separator"] == ";"
    )
    if len(lines := table.index[is_unclear & (has_comma != uses_commas)]):
        raise InputError(
            f"line {lines[0]}: '{text[lines[0]]}' in '{column}' may have decimals or thousands; "
            "write the column with decimal points and no other mark"
        )
    values = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    if len(lines := table.index[~values.abs().lt(float("inf"))]):
        line = lines[0]
        raise InputError(f"line {line}: '{table.at[line, column]}' in '{column}' is not a number")
    return values


def flags(table: pd.DataFrame, column: str) -> "pd.Series[bool]":
    """A column of `read_table` that holds 1 or 0, true or false, or yes or no."""
    text = keywords(table, column).replace(FLAG_WORDS).str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce")
    if len(lines := table.index[~values.isin([0, 1])]):
        line = lines[0]
        raise InputError(f"line {line}: '{column}' must be 0 or 1, not '{table.at[line, column]}'")
    return values == 1


def _plain(value: str) -> str:
    value = value.strip()
    return value[1:] if value.startswith("'") and value[1:].startswith(FORMULA_STARTS) else value


def _frame(header: list[str], rows: dict[int, list[str]]) -> pd.DataFrame:
    if repeated := [f"'{name}'" for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"there are two columns named {' and '.join(repeated)}")
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise InputError(f"line {line} has more values than the header has names")
    padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    table = pd.DataFrame(padded, columns=header, index=list(rows), dtype=str)
    return table[[name for name in header if name]]
