"""Find NVIDIA and AMD GPUs, read their state, and hand them to a trial."""
