"""Keeps luck from curing a flaky failure, however many remedies are tried.

The trials that pick a remedy are no part of its proof, so only the number of proofs matters. Each
gets a share of one error rate, and may stop as soon as its evidence is enough.
"""

import math

ERROR_RATE = 0.01  # the chance that a whole search offers any useless remedy


def error_rate_of(proof: int) -> float:
    """Return the share of the proof with this number, counted from 1. The shares add up to one."""
    return ERROR_RATE / (proof * (proof + 1))


def cured_goes_first(pair: int) -> bool:
    """Follow the Thue-Morse sequence, so that neither a trend nor a cycle favours one side."""
    return pair.bit_count() % 2 == 1


class RateTest:
    """Weighs pairs of trials in which the cured side always passed.

    The evidence compares how well the pairs were predicted, each from the trials before it, with
    the best that one failure rate for both sides can explain them. If the remedy does nothing, it
    ever reaches 1/p with a chance of at most p. This is known as universal inference.
    """

    def __init__(self, earlier_failures: int, earlier_trials: int) -> None:
        """Start the test. The uncured side's earlier trials only sharpen the predictions."""
        self.pairs = self.failures = 0
        self._earlier = earlier_failures, earlier_trials
        self._predicted = 0.0  # the logarithm of a likelihood

    def add(self, uncured_failed: bool) -> None:
        failures, trials = self._earlier
        rate = (failures + self.failures + 0.5) / (trials + self.pairs + 1)
        self._predicted += math.log(rate if uncured_failed else 1 - rate)
        self.pairs += 1
        self.failures += uncured_failed

    def is_proven(self, error_rate: float) -> bool:
        if not self.failures:
            return False
        trials = 2 * self.pairs
        rate = self.failures / trials
        explained = self.failures * math.log(rate) + (trials - self.failures) * math.log(1 - rate)
        return self._predicted - explained >= -math.log(error_rate)
