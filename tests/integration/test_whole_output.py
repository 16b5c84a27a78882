"""What a trial prints is read as it is, and to its end."""

import pytest

from tests.support.index import CASE

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.2"
FILLER = "print(('x' * 99 + chr(10)) * 9000)"


def search(tool, index, line, values, *words):
    code = "import os, random, sys, time\ndef work():\n    {}\n"
    index.series([code.format(line.format(value)) for value in values])
    return tool.bisect(CASE, *ENDS, *words)


@pytest.mark.parametrize("words", [("--metric", r"loss (\S+)"), ("--symptom", "output")])
def test_the_middle_of_a_long_log_is_read(tool, index, words):
    line = f"print('loss 9'); {FILLER}; print('loss', {{}}); {FILLER}"
    assert search(tool, index, line, (1, 1, 2), *words)["first_bad"] == "1.2"


@pytest.mark.slow
@pytest.mark.parametrize("values", [(b"a\n", b"a\n", b"a\r\n"), (b"\xff", b"\xff", b"\xfe")])
def test_bytes_are_compared_but_not_a_clock_or_the_tools_paths(either, index, values):
    line = (
        "print(time.strftime('%F %T'), object()); print(sys.executable, __file__, os.getcwd()); "
        "print(os.environ['TORCHINDUCTOR_CACHE_DIR']); os.write(1, {!r})"
    )
    assert search(either, index, line, values, "--symptom", "output")["first_bad"] == "1.2"


@pytest.mark.slow
def test_a_wait_in_one_run_of_four_is_found(tool, index):
    line = "sum(range(10**6)), random.random() < {} and time.sleep(0.7)"
    found = search(tool, index, line, (0, 0, 0.3), "--symptom", "slower")
    assert (found["first_bad"], found["measure"]) == ("1.2", "wall time")
    assert "Only some runs" in tool("report", "--format", "html").stdout
