"""Excel and OpenDocument workbooks. A sheet is read as the text that it would be saved as."""

import csv
import io
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.files import MemoryFile, refusing_damage, size_bytes
from grdpg_gpu.readers.headings import asked_headings, is_header
from grdpg_gpu.readers.limits import FREE_TEXT_BYTES, check_expansion
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import Table
from grdpg_gpu.readers.text.delimited import open_text, split_head


def open_workbook(path: Path, options: ReadOptions) -> Table | None:
    sheets = _read_sheets(path, options.sheet)
    if len(sheets) > 1:
        asked = asked_headings(options)
        headed = [x for x, rows in sheets.items() if any(is_header(r, asked) for r in rows[:20])]
        if len(headed) != 1:
            raise InputError(f"{path} has the sheets {list(sheets)}. Choose one with --sheet.")
        sheets = {headed[0]: sheets[headed[0]]}
    for name, rows in sheets.items():
        csv.writer(text := io.StringIO(), delimiter="\t").writerows(rows)
        file = MemoryFile(path, f"{path}, sheet {name!r}", text.getvalue().encode())
        return open_text(split_head(file), replace(options, delimiter="\t", quotes=True))
    return None


def _read_sheets(path: Path, only: str | None) -> dict[str, list[list[str]]]:
    """Those that are not empty."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError("Reading a workbook needs pip install 'grdpg-gpu[formats]'.") from None
    try:
        with refusing_damage(path):
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    unpacked = sum(member.file_size for member in archive.infolist())
                check_expansion(str(path), size_bytes(path), unpacked, FREE_TEXT_BYTES)
            with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
                if only not in (None, *book.sheet_names):
                    raise InputError(f"{path} has no sheet {only!r}. It has {book.sheet_names}.")
                names = [only] if only else book.sheet_names
                sheets = map(partial(book.get_sheet_by_name, load_merged_cells=False), names)
                cells = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except CalamineError as error:
        raise InputError(f"{path} is not a whole workbook: {error}") from None
    return {name: [[*map(_as_text, row)] for row in rows] for name, rows in cells.items() if rows}


def _as_text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
