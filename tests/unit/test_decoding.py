"""Checks that users' files are read in the encodings that editors and shells write."""

import pytest

from bisector.bisection.settings.config_files import read_config
from bisector.errors import UsageError
from bisector.packages.reqfile import read_requirements
from bisector.upgrading.project.files import UserFile, write_all

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"]
WORDS = ["付犯惦床", "café", "Привет"]  # the first, in UTF-8, looks like Windows-1252


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("word", WORDS)
def test_a_configuration_keeps_its_values(tmp_path, encoding, word):
    content = f'workers = 4\n[model]\nname = "{word}"\nlr = 0.001\n'.encode(encoding)
    config = read_config("a.toml", tmp_path / "a.toml", content)
    assert config.tree["model"]["name"] == word
    assert word in config.holding(config.tree).decode(encoding)


def test_a_configuration_in_a_code_page_is_refused_at_its_line(tmp_path):
    with pytest.raises(UsageError, match=r"a\.toml:2: this is not UTF-8"):
        read_config("a.toml", tmp_path / "a.toml", 'a = 1\nb = "café"'.encode("cp1252"))


@pytest.mark.parametrize("encoding", [*UNICODE, "gbk"])
def test_a_comment_in_any_encoding_survives_reading_and_writing(tmp_path, encoding):
    path, text = tmp_path / "constraints.txt", "numpy<2  # 付犯惦床\r\nscipy<1.14\r\n"
    path.write_bytes(text.encode(encoding))
    assert [line.text for line in read_requirements(path).lines] == ["numpy<2", "scipy<1.14"]
    file = UserFile(path)
    write_all({file: f"{file.text}six<2\n"})
    assert path.read_bytes() == f"{text}six<2\r\n".encode(encoding)
