from bisector.reports.stacks import brief_stack

NATIVE = """With native frames:
Traceback for thread 9 (python) [] (most recent call last):
    (C) File "???", line 0, in blas_thread_server (/env/openblas.so)

Traceback for thread 8 (python) [] (most recent call last):
    (C) File "main.c", line 697, in Py_RunMain (/env/bin/python)
    (Python) File "/env/lib/python3.8/site-packages/lib/draw.py", line 3, in sample
    (C) File "???", line 0, in at::binomial(at::Tensor const&) (/env/liblib.so)
"""
PYTHON = """Main thread (most recent call last):
  File "/tmp/bisector-12ab/case/case.py", line 1, in <module>
  File "/env/lib/python3.8/site-packages/lib/draw.py", line 3, in sample
"""


def test_a_summary_keeps_python_frames_and_what_they_called():
    assert brief_stack(f"Process 8 (spinning): python\n{PYTHON}{NATIVE}", 16).splitlines() == [
        "Process 8 (spinning): python",
        "Main thread (most recent call last):",
        '  File "case.py", line 1, in <module>',
        '  File "lib/draw.py", line 3, in sample',
        "Innermost native frames:",
        "  at::binomial(at::Tensor const&) (liblib.so)",
    ]


def test_a_process_that_only_the_tracer_saw_keeps_its_trace():
    assert "in sample" in brief_stack(f"Process 8 (sleeping): python\n{NATIVE}", 16)


def test_a_summary_keeps_the_innermost_frames_and_the_packages_own():
    loop = '  File "/usr/lib/python3.11/asyncio/events.py", line 80, in _run\n'
    own = '  File "/env/lib/python3.11/site-packages/lib/io.py", line 3, in fetch\n'
    waits = '  File "/usr/lib/python3.11/threading.py", line 320, in wait\n'
    stack = "Process 8 (sleeping): python\nMain thread (most recent call last):\n"
    assert brief_stack(stack + loop * 30 + own + waits, 8).splitlines()[2:] == [
        "  [30 frames of the standard library]",
        '  File "lib/io.py", line 3, in fetch',
        '  File "threading.py", line 320, in wait',
    ]
