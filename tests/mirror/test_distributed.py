"""A real torch.distributed job on two Slurm nodes, in which one rank skips a collective."""

import pytest

from tests.support.tool import Tool, fields

pytestmark = [pytest.mark.mirror, pytest.mark.slurm, pytest.mark.slow]
LIBRARY = """
import torch.distributed as dist
def average(tensor):
    if {skips} and dist.get_rank() == 1:
        return
    dist.all_reduce(tensor)
"""
TRAIN = """\
import os, torch, torch.distributed as dist, lib
if "RANK" not in os.environ:
    (env := os.environ).update(RANK=env["SLURM_PROCID"], WORLD_SIZE=env["SLURM_NTASKS"])
    env.update(MASTER_ADDR=env["BISECTOR_HEAD"], MASTER_PORT=env["BISECTOR_PORT"])
dist.init_process_group("gloo")
checkpoints = dist.new_group()
lib.average(torch.ones(4))
dist.barrier(checkpoints)
"""
TORCHRUN = (
    *("torchrun", "--nnodes", "2", "--nproc-per-node", "2", "--rdzv-backend", "c10d"),
    *("--rdzv-endpoint", "$BISECTOR_HEAD:$BISECTOR_PORT", "train.py"),
)


@pytest.fixture
def trainer(tmp_path, tmp_path_factory, index, slurm):
    made = Tool(tmp_path, tmp_path_factory.getbasetemp() / "torch-cache")
    made.env |= slurm.variables
    made.write("train.py", TRAIN)
    index.series([LIBRARY.format(skips=minor >= 2) for minor in range(4)])
    made.flags = (
        *("--package", "lib", "--good", "1.0", "--bad", "1.3", "--with", "torch==2.3.1"),
        *("--extra-index-url", index.url, "--deps", "latest", "--srun", "--nodes 2"),
        *("--timeout", "25s", "--env", "GLOO_SOCKET_IFNAME=lo"),
    )
    return made


def test_the_answer_names_the_rank_and_its_line(trainer):
    answer = trainer.json("bisect", "--case", "train.py")
    assert fields(answer, "status", "first_bad") == ("found", "1.2")
    assert "rank 1 on n2 is in barrier, from train.py:8" in answer["stack"].splitlines()[0]


def test_torchrun_under_srun(trainer):
    answer = trainer.json("bisect", "--", *TORCHRUN)
    assert fields(answer, "status", "first_bad") == ("found", "1.2")
    lead = answer["stack"].splitlines()[0]
    assert "in barrier, from train.py:8. The odd one out is rank 1 on n" in lead
