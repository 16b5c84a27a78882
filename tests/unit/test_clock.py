"""Checks that waiting in Slurm's queue does not use up a time budget."""

import pytest

from bisector.clock import BudgetClock


def test_it_stands_still_only_while_a_trial_is_queued_and_none_runs():
    wall = [100.0]
    clock = BudgetClock(lambda: wall[0])
    wall[0] += 1
    with clock.queued():
        wall[0] += 50
        assert clock.now() == 1
        with clock.queued():
            wall[0] += 50
        wall[0] += 50
        with clock.running():
            wall[0] += 2
        wall[0] += 50
    wall[0] += 4
    assert clock.now() == 7


def test_it_goes_on_after_a_job_is_lost_in_the_queue():
    wall = [0.0]
    clock = BudgetClock(lambda: wall[0])
    with pytest.raises(KeyError), clock.queued():
        raise KeyError
    wall[0] += 3
    assert clock.now() == 3
