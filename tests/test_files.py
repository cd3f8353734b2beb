import pytest

from prodwheels.errors import InputError
from prodwheels.files import read_text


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
