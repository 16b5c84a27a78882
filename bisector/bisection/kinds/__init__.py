"""Each kind of search turns a question into candidates."""
