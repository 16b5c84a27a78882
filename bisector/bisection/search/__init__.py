"""Which candidate to try next, and when to stop. Pure functions of the evidence."""
