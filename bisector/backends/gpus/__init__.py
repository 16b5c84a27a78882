"""NVIDIA's and AMD's cards: finding them, reading their state, and handing them to a trial."""
