"""Run trials on the workers of a Dask cluster, which share no file system."""
