from prodwheels.environment.survey import Installed


def test_a_damaged_line_of_an_installed_record_hides_no_other(tmp_path):
    (tmp_path / "RECORD").write_bytes(b'a.py,,\n\n"cut\n' + b"x" * 200_000 + b'\n"b,c.so",,\n\xff')
    assert Installed("app", "1", (), (), tmp_path).files == ("a.py", "b,c.so")
