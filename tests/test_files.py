import os

import pytest

from prodwheels.errors import InputError
from prodwheels.files import atomic_write, read_text


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_text_opens_as_any_editor_saves_it(tmp_path, mark, encoding):
    (tmp_path / "file").write_bytes(f"{mark}é\r\n\U0001f600\rb\n".encode(encoding))
    assert read_text(tmp_path / "file") == "é\n\U0001f600\nb\n"


@pytest.mark.parametrize(
    "data",
    [
        "a\n\né".encode("latin-1"),
        b"\xef\xbb\xbfa\n\n\xe9",
        "\u010a\n\n".encode("utf-16") + b"a",
        b"\x7fELF\n\n\x80\0",
    ],
)
def test_other_bytes_are_refused_with_their_line(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match="file:3: not UTF-8 text"):
        read_text(tmp_path / "file")


def test_without_nameless_files_the_next_write_clears_a_killed_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", 0)  # Opening the folder then fails, as on NFS.
    wheel, mine = tmp_path / "a[1].whl", tmp_path / ".a[1].whl.mine.partial"
    for file in (mine, tmp_path / ".a[1].whl.0123abcd.partial"):
        file.write_text("left")
    with atomic_write(wheel) as slow:
        slow.write(b"slow")
        slow.flush()
        with atomic_write(wheel) as quick:
            quick.write(b"quick")
    assert wheel.read_bytes() == b"slow"
    assert set(tmp_path.iterdir()) == {wheel, mine}
