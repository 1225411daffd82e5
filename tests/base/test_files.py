import os

import pytest

from stanwrap.base.errors import StanwrapError
from stanwrap.base.files import is_unedited, signed, write_bytes


@pytest.mark.parametrize(
    "ending", [".html", ".md", ".tex", ".stan", ".svg", ".pdf", ".png", ".docx"]
)
def test_only_an_empty_file_or_our_own_unedited_one_is_replaced(tmp_path, ending):
    ours, path = signed(b"what we wrote, at some length\n", ending), tmp_path / f"a{ending}"
    for old in (b"", ours):
        path.write_bytes(old)
        write_bytes(b"new", path, is_unedited)
        assert path.read_bytes() == b"new"
    for old in (b"id,rt\n", ours.replace(b"we", b"he"), ours + b"more"):
        path.write_bytes(old)
        with pytest.raises(StanwrapError, match=r"would replace .*overwrite=True"):
            write_bytes(b"new", path, is_unedited)
        assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("path", ["a\0b", "", None, 3, b"bytes", "x" * 5000])
def test_what_cannot_be_a_path(path):
    with pytest.raises(StanwrapError):
        write_bytes(b"new", path)


def test_a_new_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "usual").write_bytes(b"")
    write_bytes(b"new", tmp_path / "ours")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_file_that_is_open_in_excel(tmp_path, monkeypatch):
    def as_on_windows(*_):
        error = PermissionError(13, "Access is denied")
        error.winerror = 5
        raise error

    monkeypatch.setattr(os, "replace", as_on_windows)
    with pytest.raises(StanwrapError, match="open in another program, such as Excel"):
        write_bytes(b"new", tmp_path / "means.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "nt", reason="only Windows keeps an open file from being replaced")
def test_a_file_that_is_really_open_is_kept_and_named(tmp_path):
    (path := tmp_path / "means.csv").write_bytes(b"old")
    with path.open("rb"), pytest.raises(StanwrapError, match="open in another program"):
        write_bytes(b"new", path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
