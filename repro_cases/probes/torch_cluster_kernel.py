"""Run one torch-cluster kernel on the GPU.

Exits non-zero on a CPU wheel of torch-cluster or torch, with no usable GPU, or when either wheel
has no kernel for the GPU.
"""

import sys

import torch
import torch_cluster

if not torch.cuda.is_available():
    sys.exit(f"torch {torch.__version__} is a CPU build or finds no usable GPU")

# Not graclus: it repeats its kernels until they succeed, so a missing one could read as a hang.
points = torch.tensor([[0.0], [1.5], [2.5]], device="cuda")
cells = torch_cluster.grid_cluster(points, torch.ones(1, device="cuda"))  # A CPU build raises.
# torch-cluster does not check its launches, so the values are the evidence that the kernel ran.
if not cells.is_cuda or cells.tolist() != [0, 1, 2]:
    sys.exit(f"the kernel gave a wrong result: {cells}")
print(f"torch-cluster {torch_cluster.__version__} ran a kernel on {torch.cuda.get_device_name(0)}")
