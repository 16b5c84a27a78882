"""From a supervisor's raw facts to an outcome and a signature. No I/O."""
