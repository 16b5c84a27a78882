# Run every cell:    bisector run matrices/example.yaml
# Find the release:  bisector bisect --case example

packages:                     # each is an axis
  packaging: ">=21.0,<=23.0"  # a range, a version, 1.0.x, "latest 3", or a list of these
# requirements: [numpy]       # installed in every cell
# python: [3.9, 3.11]         # by default, one that suits the whole range
# env:
#   WORKERS: [0, 2]           # a list makes an axis

cases:
  example:
    script: ../repro_cases/example.py   # exits 0 when healthy
    timeout: 30s                        # still running after this is a hang
