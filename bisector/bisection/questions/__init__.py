"""Each kind of question turns what the user knows into candidates."""
