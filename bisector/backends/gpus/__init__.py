"""NVIDIA's and AMD's GPUs: finding them, reading their state, and handing them to a trial."""
