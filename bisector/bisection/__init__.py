"""This package holds the search, its lists of candidates, and the driver that runs its trials."""
