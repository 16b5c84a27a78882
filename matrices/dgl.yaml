# yaml-language-server: $schema=../docs/matrix.schema.json
# Six bugs of dgl 1.0 and 1.1. Four show on any CPU, one needs tcmalloc and one needs CUDA.

packages:
  dgl: ">=1.0,<1.2"
  torch: 1.13.1               # dgl needs it without declaring it; this wheel is built for CUDA 11.7
requirements: [packaging]     # also undeclared
env:
  DGLBACKEND: pytorch

platforms:
  cpu:
    dockerfile: ../Dockerfiles/cpu.Dockerfile
  cpu-tcmalloc:
    dockerfile: ../Dockerfiles/cpu.Dockerfile
    build-args: {EXTRA_PACKAGES: libtcmalloc-minimal4}
    needs-image: true
  cu117:                      # not yet run on a GPU
    accelerator: cuda
    dockerfile: ../Dockerfiles/cuda.Dockerfile
    build-args: {CUDA_VERSION: 11.7.1}
    find-links: ["https://data.dgl.ai/wheels/cu117/repo.html"]
    install: {dgl: "dgl=={dgl}+cu117"}
    probe: ../repro_cases/probes/dgl_kernel.py

cases:
  dgl_loader_fork:
    description: A forked loader worker that builds a graph causes a CUDA launch failure
    link: https://github.com/dmlc/dgl/issues/6375
    script: ../repro_cases/dgl_loader_fork.py
    platforms: [cpu, cu117]
    accelerator: cuda
  dgl_adj_scipy_fmt:
    description: adj() no longer takes scipy_fmt
    script: ../repro_cases/dgl_adj_scipy_fmt.py
    platforms: [cpu]
  dgl_worker_init_fn:
    description: DataLoader hands worker_init_fn to torch twice
    link: https://github.com/dmlc/dgl/pull/5420
    script: ../repro_cases/dgl_worker_init_fn.py
    platforms: [cpu]
  dgl_minmax_inf:
    description: multi_update_all leaves infinities in max-reduced fields
    link: https://github.com/dmlc/dgl/issues/5873
    script: ../repro_cases/dgl_minmax_inf.py
    platforms: [cpu]
  dgl_subgraph_keep_ids:
    description: node_subgraph rejects relabel_nodes=False
    link: https://github.com/dmlc/dgl/issues/5880
    script: ../repro_cases/dgl_subgraph_keep_ids.py
    platforms: [cpu]
  dgl_tcmalloc_spmm:
    description: Message passing aborts when tcmalloc is the allocator
    link: https://github.com/libxsmm/libxsmm/issues/756
    script: ../repro_cases/dgl_tcmalloc_spmm.py
    platforms: [cpu-tcmalloc]
    env:
      LD_PRELOAD: libtcmalloc_minimal.so.4

adjust:
  # Without workers nothing is forked. 1 comes first because a bisection takes the first value.
  - when: {case: dgl_loader_fork, accelerator: cuda}
    env:
      LOADER_WORKERS: [1, 0]

sources:
  # With --commits, a cause in the Python files is found over the released wheels, with no build.
  # The build is for a cause in C++.
  # UNTRIED: it follows "Install from source" in dgl's docs/source/install/index.rst, and has
  # not been run. It builds for the CPU, so the probe of a CUDA platform rejects the result; for
  # that, set USE_CUDA=ON here and CUDA_FLAVOR=devel in the platform's build-args. The three torch
  # plugins are off because they need the CUDA toolkit beside this torch, and no case uses them.
  dgl:
    repository: https://github.com/dmlc/dgl.git
    requirements: ["cmake<4", "cython<3", setuptools, wheel]
    build: >-
      cmake -S . -B build -DUSE_CUDA=OFF
      -DBUILD_TORCH=OFF -DBUILD_SPARSE=OFF -DBUILD_GRAPHBOLT=OFF
      && cmake --build build --parallel "$(nproc)"
      && cd python
      && rm -rf build
      && python setup.py bdist_wheel --dist-dir "$BISECTOR_WHEEL_DIR"
    timeout: 2h
