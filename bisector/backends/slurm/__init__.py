"""These modules start a trial through srun, and talk with its tasks."""
