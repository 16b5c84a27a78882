"""The parts of Slurm and Apptainer support that need neither."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from bisector.backends.apptainer.definition import ARGUMENT, CONTEXT, definition
from bisector.backends.slurm.options import asks_for_gpus, words_of
from bisector.commands.doctor_cluster import check_sharing
from bisector.errors import UsageError
from bisector.model import Image
from bisector.supervisor import lines


def test_messages_survive_any_joining_of_lines_and_a_sites_own_output(monkeypatch):
    chance, written = random.Random(0), []
    monkeypatch.setattr(os, "write", lambda _, line: written[-1].append(line))
    sent = [(task, {"log": chance.randbytes(chance.choice([0, 599, 5000]))}) for task in range(12)]
    for task, message in sent:
        written.append([b"Loading modules ...\n"])
        lines.say(task, message)
    monkeypatch.undo()
    assert max(len(line) for own in written for line in own) < 1000
    stream = b""
    while waiting := [own for own in written if own]:
        stream += b"3: " + chance.choice(waiting).pop(0)
    reader = lines.Reader()
    heard = [each for at in range(0, len(stream), 77) for each in reader.feed(stream[at : at + 77])]
    assert dict(heard) == dict(sent)


@pytest.mark.parametrize("options", ["srun -N2", "-N2 --pty", "--output=x", "-N1 : -N1", "-J 'a"])
def test_options_that_no_trial_can_have(options):
    with pytest.raises(ValueError, match=r"srun|leave out"):
        words_of(options)


@pytest.mark.parametrize(
    ("options", "asks"),
    [
        ("-G2", True),
        ("--gres gpu:a100:2", True),
        ("-N2 --gpus-per-node=4", True),
        ("-p gpu", False),
    ],
)
def test_which_options_ask_for_gpus(options, asks):
    assert asks_for_gpus(options) is asks


@pytest.mark.parametrize(
    ("mount", "state", "found"),
    [
        ("a:/x /work nfs4 rw,local_lock=none", "ok", "nfs4"),
        ("a:/x /work lustre rw,localflock", "note", "localflock"),
        ("a:/x /worker nfs4 rw", "note", "ext4"),
    ],
)
def test_doctor_judges_the_caches_file_system(mount, state, found):
    check = check_sharing(Path("/work/me/cache"), f"/dev/sda / ext4 rw 0 0\n{mount} 0 0\n")
    assert check.state == state and found in check.found


def test_a_dockerfiles_steps_do_the_same_as_a_definition(tmp_path):
    dockerfile = f"""
        ARG BASE=debian
        FROM $BASE
        ARG BASE
        ARG TOKEN=none
        ENV A="it's $BASE" B=two\\ words
        ENV OLD form of it
        WORKDIR {tmp_path}/app
        COPY *.txt tools ./
        RUN echo "$TOKEN $A" > said \\
            && cd /
        RUN ["touch", "a b"]
        CMD ["python"]
    """
    (tmp_path / "context/tools").mkdir(parents=True)
    for name in ("notes.txt", "tools/make"):
        (tmp_path / "context" / name).touch()
    text = definition(Image(None, dockerfile, build_args={"TOKEN": "hunter2"}), "base")
    assert "hunter2" not in text
    script = text.partition("%post")[2].replace(f"{CONTEXT}/", f"{tmp_path}/context/")
    given = {f"{ARGUMENT}TOKEN": "hunter2", "APPTAINER_ENVIRONMENT": str(tmp_path / "kept")}
    subprocess.run(["sh", "-ec", script], env=os.environ | given, check=True)
    assert sorted(os.listdir(tmp_path / "app")) == ["a b", "make", "notes.txt", "said"]
    assert (tmp_path / "app/said").read_text() == "hunter2 it's debian\n"
    later = subprocess.check_output(["sh", "-c", '. ./kept; echo "$A|$B|$OLD"'], cwd=tmp_path)
    assert later == b"it's debian|two words|form of it\n"


@pytest.mark.parametrize("more", ["FROM other", "ADD a b", "COPY --from=other a b"])
def test_what_a_definition_cannot_say_is_refused(more):
    with pytest.raises(UsageError, match="cannot build with Apptainer"):
        definition(Image(None, f"FROM debian\n{more}\n"), "base")
