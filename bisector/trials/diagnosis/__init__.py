"""Turn a supervisor's raw facts into an outcome and a signature. This package does no I/O."""
