"""A stand-in for an absent GPU: its device file, its nvidia-smi, and what a case asks of it."""

import os

NAME = "Simulated H100"
# The columns and units are those of nvidia-smi's manual.
_SMI = """#!/bin/sh
use=0; [ -e {folder}/busy ] && use=100
case "$1" in
-L) echo "GPU 0: {name} (UUID: GPU-aaaa)";;
*utilization*) echo "GPU-aaaa, $use %, 531 MiB, 81559 MiB, 118.52 W";;
*compute_cap*) echo "GPU-aaaa, 9.0";;
*) echo "0, GPU-aaaa, 550.54.15, {name}";;
esac
"""
_GPU = """
import os, time
opened = dict()

def work():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
    if opened and os.getpid() not in opened:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    opened[os.getpid()] = os.open("{folder}/nvidia-uvm", os.O_RDONLY)

def long_kernel():
    open("{folder}/busy", "w").close()
    time.sleep(30)

def illegal_access():
    raise RuntimeError("CUDA error: an illegal memory access was encountered")
"""


def install(tool):
    folder = tool.write("dev/nvidia-uvm", "").parent
    tool.write("gpu.py", _GPU.format(folder=folder))
    tool.write("dev/nvidia-smi", _SMI.format(folder=folder, name=NAME)).chmod(0o755)
    tool.env["PATH"] = f"{folder}:{os.environ['PATH']}"
    tool.env.pop("CUDA_VISIBLE_DEVICES", None)
