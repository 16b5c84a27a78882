"""Run one dgl kernel on the GPU.

Exits non-zero on a CPU wheel of dgl or torch, with no usable GPU, or when either wheel has no
kernel for the GPU.
"""

import sys

import dgl
import dgl.function as fn
import torch

if not torch.cuda.is_available():
    sys.exit(f"torch {torch.__version__} is a CPU build or finds no usable GPU")

graph = dgl.graph(([0, 1, 2], [1, 2, 0])).to("cuda")  # A CPU build of dgl raises here.
graph.ndata["h"] = torch.tensor([[1.0], [2.0], [3.0]], device="cuda") * 2
# dgl hands `sum` to cuSPARSE, which supports other GPUs than dgl does. `max` is its own kernel.
graph.update_all(fn.copy_u("h", "m"), fn.max("m", "h"))
result = graph.ndata["h"]
if not result.is_cuda or result.flatten().tolist() != [6.0, 2.0, 4.0]:
    sys.exit(f"the kernel gave a wrong result: {result}")
print(f"dgl {dgl.__version__} ran a kernel on {torch.cuda.get_device_name(0)}")
