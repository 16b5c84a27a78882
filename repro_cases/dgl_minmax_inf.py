"""`multi_update_all` leaves infinities in every max-reduced field but the first.

Report: https://github.com/dmlc/dgl/issues/5873
Hardware: any.
"""

import os

import dgl
import dgl.function as fn
import torch

DEVICE = os.environ.get("BISECTOR_DEVICE", "cpu")
EDGES = ("ax", "bx")

# On some processors, the libxsmm of dgl 1.1.1 cannot generate a kernel, which would hide the bug.
if hasattr(dgl, "use_libxsmm"):
    dgl.use_libxsmm(False)

graph = dgl.heterograph({("a", "ax", "x"): ([0], [0]), ("b", "bx", "x"): ([0], [1])}).to(DEVICE)
for kind in "ab":
    graph.nodes[kind].data["h"] = torch.ones(1, 1, device=DEVICE)
graph.multi_update_all({edge: (fn.copy_u("h", "m"), fn.max("m", edge)) for edge in EDGES}, "max")
assert all(torch.isfinite(graph.nodes["x"].data[edge]).all() for edge in EDGES), "inf leaked"
