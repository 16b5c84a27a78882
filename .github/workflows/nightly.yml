name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  hosted:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        # Only the local backend's cache can be carried to the next night.
        name: [graclus, markdown, mxnet_engine, mxnet_groupnorm, rocm_freeze, shapely, torch]
        backend: [local]
        include:
          - {name: dgl, backend: docker}  # its tcmalloc case needs the image
    env:
      BISECTOR_DISK_BUDGET: 11GB  # of the 14 that a hosted runner promises
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nightly
        with:
          name: ${{ matrix.name }}
          arguments: matrices/${{ matrix.name }}.yaml --backend ${{ matrix.backend }}

  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env: {CI: 1, BISECTOR_PULL: never, UV_PYTHON_DOWNLOADS: never}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: |
          sudo apt-get update -qq && sudo apt-get install -qq debootstrap debian-archive-keyring
          sudo apt-get install -qq slurmctld slurmd slurm-client munge
          pip install nox uv
          nox -s slow_tests

  gpu:
    # Without such a runner the job would wait for a day, so it has to be turned on.
    if: vars.GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 1200
    env:
      BISECTOR_DISK_BUDGET: 200GB
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nightly
        with:
          name: gpu
          arguments: >-
            matrices/dgl.yaml matrices/graclus.yaml
            matrices/mxnet_engine.yaml matrices/rocm_freeze.yaml
