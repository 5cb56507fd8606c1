"""The rule, on capacity that is written out by hand. A character is an hour, and # has capacity."""

import numpy as np
import pytest

from forecast.advice.policy import Work, paid_hours_per_hour, play
from forecast.model.spells import Step


def played(*zones, due=None, **work):
    up = np.array([[hour == "#" for hour in zone] for zone in zones]).T[:, :, None, None]
    result = play((Step(hour, hour) for hour in up), 1, Work(due=due and np.array([[due]]), **work))
    figures = result.on_demand_hours, result.interruptions, result.elapsed, result.work_left
    return [*result.spot_hours.ravel().tolist(), *(figure.item() for figure in figures)]


@pytest.mark.parametrize(
    ("zones", "work", "expected"),
    [
        # The hours paid in each zone and on demand, interruptions, hours elapsed, and work left.
        (["######"], {"hours": 4, "restart": 0.5}, [4.5, 0, 0, 4.5, 0]),
        (["##..####"], {"hours": 4, "restart": 0.5}, [5, 0, 1, 7, 0]),
        # It goes to the dearer zone when it must, and stays there though the cheaper one is back.
        (["##.###", "######"], {"hours": 4, "restart": 0.5}, [2, 3, 0, 1, 5, 0]),
        # Of 3 hours' work, the last one was not saved.
        (["###.#####"], {"hours": 5, "restart": 0, "checkpoint": 2}, [6, 0, 1, 7, 0]),
        (["#.#.#.#."], {"hours": 5, "restart": 0, "checkpoint": 2}, [4, 0, 4, 8, 5]),
        # After an hour it is behind the pace, and with no spot it stays on demand.
        (["........"], {"hours": 4, "restart": 0.5, "due": 8}, [0, 4.5, 0, 5.5, 0]),
        # On demand it has done 1.5 by hour 3, over the 4 x 1/3 that two restarts ahead means, so it goes back to spot.
        (["...#########"], {"hours": 4, "restart": 0.5, "due": 12}, [3, 2, 0, 6, 0]),
        # The time left only just covers the work, so the spot that comes back is not used.
        (["#.####"], {"hours": 4, "restart": 0.5, "due": 6}, [1, 4, 1, 5, 0]),
        (["####", "####"], {"hours": 3, "restart": 0.5, "running_in": np.array([[1]])}, [0, 3, 0, 0, 3, 0]),
    ],
)
def test_by_hand(zones, work, expected):
    assert played(*zones, **work) == pytest.approx(expected)


def test_the_formula_for_work_that_is_left():
    assert paid_hours_per_hour(4, restart=0, checkpoint=0) == 1
    assert paid_hours_per_hour(4, restart=1, checkpoint=4) == pytest.approx(np.exp(0.25) * (np.e - 1))
