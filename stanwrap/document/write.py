"""A document as a file, in the format that its ending names."""

import hashlib
import re
from os import PathLike
from pathlib import Path

from stanwrap.base.errors import DataError
from stanwrap.base.files import as_path, checked_target, reason_for, write_bytes
from stanwrap.document import html, latex, markdown
from stanwrap.document.blocks import Document

_PAGES = (".html", ".htm")
_SOURCES = {".tex": latex, ".md": markdown}  # whose figures are files of their own
_WORD = ".docx"


def check_report_path(path: str | PathLike[str]) -> Path:
    """Before the work. A slip must cost neither the data nor a manuscript."""
    target, ending = checked_target(path), _ending(path)
    is_taken = target.exists() and target.stat().st_size > 0
    if ending not in (*_PAGES, *_SOURCES, _WORD):
        opening = "A report would replace" if is_taken else "A report cannot be written as"
        raise DataError(f"{opening} '{path}'. Give a name that ends in .html, .docx, .tex or .md.")
    try:
        if is_taken and not _may_replace(target, ending):
            raise DataError(
                f"A report would replace '{path}', which stanwrap did not write, or which has "
                "been edited since. Give another name, or move that file."
            )
    except OSError as error:
        raise DataError(f"Cannot save to '{path}': {reason_for(error)}.") from error
    if ending in _SOURCES and (folder := _folder_of(target)).exists() and not folder.is_dir():
        raise DataError(f"The figures of '{path}' need a folder '{folder.name}', which is a file.")
    return target


def write_report(document: Document, path: str | PathLike[str]) -> None:
    target, ending, document = check_report_path(path), _ending(path), document.numbered()
    if ending in _PAGES:
        content = html.render(document)
    elif ending == _WORD:
        from stanwrap.document import word  # slow to import

        content = word.render(document)
    else:
        folder = _folder_of(target)
        text, files = _SOURCES[ending].render(document, folder.name)
        content = text + _signature(text, ending)
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise DataError(f"Cannot save to '{path}': {reason_for(error)}.") from error
        for name, attached in files.items():
            write_bytes(attached, folder / name)
    write_bytes(content, path)


def _ending(path: str | PathLike[str]) -> str:
    return as_path(path, "A report").suffix.lower()


def _signature(text: bytes, ending: str) -> bytes:
    """A last line, by which a report that nobody has edited is known."""
    words = f"Written by stanwrap, checksum {hashlib.sha256(text).hexdigest()[:16]}"
    return (_SOURCES[ending].COMMENT.format(words) + "\n").encode()


def _may_replace(target: Path, ending: str) -> bool:
    """People write their papers in the three other formats, and may do so in the report itself."""
    if ending in _PAGES:
        return target.suffix.lower() in _PAGES  # and not a link to another kind of file
    if ending == _WORD:
        from stanwrap.document import word

        return word.is_unedited_report(target)
    content = target.read_bytes().replace(b"\r\n", b"\n")  # as Git may check it out
    text = content[: -len(_signature(b"", ending))]
    return content == text + _signature(text, ending)


def _folder_of(target: Path) -> Path:
    """One for each report, named in characters that LaTeX and links take as they are."""
    stem = re.sub(r"[^A-Za-z0-9_-]", "", target.stem)
    if stem != target.stem:
        stem += hashlib.sha256(target.stem.encode(errors="replace")).hexdigest()[:6]
    return target.with_name(f"{stem}-{target.suffix[1:].lower()}-files")
