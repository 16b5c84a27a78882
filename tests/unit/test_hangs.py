from bisector.trials.diagnosis.hangs import sign_hang
from bisector.trials.diagnosis.signatures import Code


def dump(*functions):
    frames = "".join(f'  File "/case/a.py", line 1 in {name}\n' for name in reversed(functions))
    return 7, f"Current thread 0x1 (most recent call first):\n{frames}".encode()


def test_a_dump_that_was_cut_off_does_not_change_the_signature():
    dumps = [dump("parse", "peek"), dump("main", "parse", "peek"), dump("main", "parse", "skip")]
    process = {"pid": 7, "dumps": dumps, "spinning": True, "frames": b"", "waits_in": b""}
    assert sign_hang([process], Code("/lib", "/case")).title == "hang in parse (spinning)"
