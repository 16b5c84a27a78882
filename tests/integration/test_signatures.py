"""One bug has one signature, and two bugs have two."""

import pytest

from tests.support.index import CASE

SPINS = """
    import random
    def tokenize(): return sorted(random.random() for _ in range(300))
    def lookup(): return [str(n) for n in range(2000)]
    def advance(): return tokenize() if random.random() < 0.5 else lookup()
    def parse():
        while True:
            advance(), lookup()
    def work(): parse()
"""


@pytest.mark.slow
def test_a_hang_that_spins_through_many_functions_has_one_signature(tool, index):
    index.add("lib", "1.0", SPINS)
    matrix = tool.matrix({"case": CASE}, {"timeout": "0.5s"}, packages={"lib": "1.0"})
    [cell] = tool.cells(matrix, "--repeat", 6)
    assert cell["signatures"] == {"hang in parse (spinning)": 6}


def test_paths_addresses_numbers_and_lines_do_not_matter(tool, index):
    fault = """
        import os, tempfile
        def work():
            folder = tempfile.mkdtemp()
            raise ValueError(f"{object()} at {folder}/x.bin: pid {os.getpid()} {__file__}")
    """
    index.add("lib", "1.0", fault)
    index.add("lib", "1.1", "\n" * 9 + fault)
    index.add("lib", "1.2", fault.replace(" at ", " is missing from "))
    cells = tool.cells(tool.matrix({"case": CASE}, packages={"lib": "1.x"}), "--repeat", 2)
    first, second, third = (cell["signatures"] for cell in cells)
    assert first == second != third and len(first) == 1


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["sh", "subprocess", "unittest"])
def test_two_bugs_behind_one_launcher_have_two_signatures(tool, launcher):
    tool.write(
        "inner.py",
        """\
        #!/usr/bin/env python
        import os, unittest
        def load(): raise KeyError("weights")
        def step(): raise IndexError("batch")
        class Test(unittest.TestCase):
            def test(self): globals()[os.environ["BUG"]]()
        if __name__ == "__main__": Test().test()
        """,
    ).chmod(0o755)
    command = {
        "sh": "[sh, -c, 'python inner.py; exit $?']",
        "subprocess": "[python, -c, 'import subprocess as s; s.check_call([\"./inner.py\"])']",
        "unittest": "python -m unittest inner",
    }[launcher]
    tool.write(
        "m.yaml",
        f"env: {{BUG: [load, step]}}\ncases: {{a: {{files: inner.py, command: {command}}}}}",
    )
    titles = [cell["signature"].partition(":")[0] for cell in tool.cells("m.yaml")]
    assert titles == ["KeyError in load", "IndexError in step"]
