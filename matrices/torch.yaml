# yaml-language-server: $schema=../docs/matrix.schema.json
# Two torch hangs that show on a CPU: one that came in 1.6.0 and one that was fixed in 2.2.0.

packages:
  torch: ">=1.5.0,<=2.3.1"
python: 3.8                   # the only Python with wheels for the whole range

platforms:
  cpu:
    dockerfile: ../Dockerfiles/cpu.Dockerfile

cases:
  torch_binomial_nan_hang:
    description: Sampling a Binomial with a NaN count never returns
    script: ../repro_cases/torch_binomial_nan_hang.py
    timeout: 30s
  torch_vonmises_hang:
    description: Sampling a VonMises with a tiny concentration never returns
    link: https://github.com/pytorch/pytorch/issues/88443
    script: ../repro_cases/torch_vonmises_hang.py
    timeout: 30s

sources:
  # Each wheel names its commit, and a cause in the Python files needs no build.
  # UNTRIED: no commit of torch has been built with this.
  torch:
    repository: https://github.com/pytorch/pytorch.git
    env: {USE_CUDA: 0, USE_ROCM: 0, BUILD_TEST: 0}
    timeout: 6h
