"""This backend runs builds and trials in Apptainer, with no daemon and no privilege."""
