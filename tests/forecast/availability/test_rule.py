"""The rule, on capacity that is written out by hand. A character is an hour, and # has capacity."""

from functools import partial
from math import inf

import numpy as np
import pytest

from forecast.availability.futures import Step
from forecast.availability.play import play, player
from forecast.availability.rule import Option, Situation, Work, menu, paid_hours_per_hour

ON_DEMAND = Option(0, 3)
NOWHERE = Situation()


def spot(price, region=0, share=0.6, lifetime=4):
    return Option(region, price, share, lifetime, is_spot=True)


def played(up, options, work, due=inf, start=NOWHERE, step=1):
    steps = (Step(now, now) for now in up.transpose(1, 0, 2)[:, :, None])
    (result,) = play(
        [player(options, partial(menu, options, work), start, due)], steps, step, work, work.reserve + step
    )
    return result


def by_hand(zones, options, work, **details):
    result = played(np.array([[[hour == "#"] for hour in zone] for zone in zones]), options, work, **details)
    return [*result.hours.ravel().tolist(), *(figure.item() for figure in result[1:])]


@pytest.mark.parametrize(
    ("zones", "options", "work", "details", "expected"),
    [
        # The hours paid for each option, moves, interruptions, hours elapsed, and work left.
        (["######"], [spot(1)], Work(4, 0.5), {}, [4.5, 0, 0, 4.5, 0]),
        (["##..####"], [spot(1)], Work(4, 0.5), {}, [5, 0, 1, 7, 0]),
        # It takes a slightly more expensive zone when it must, and stays there though the cheaper one is back.
        (["##.###", "######"], [spot(1), spot(1.1)], Work(4, 0.5), {}, [2, 3, 0, 1, 5, 0]),
        # With no deadline it waits rather than pay twice as much.
        (["##.###", "######"], [spot(1), spot(2)], Work(4, 0.5), {}, [5, 0, 0, 1, 6, 0]),
        # Unless the cheap zone is hardly ever there. It moves as soon as that is back.
        (["..######", "########"], [spot(1, share=0.05), spot(2)], Work(4, 0.5), {}, [3, 2, 0, 0, 5, 0]),
        # Of 3 hours' work, the last one was not saved.
        (["###.#####"], [spot(1)], Work(5, 0, 2), {}, [6, 0, 1, 7, 0]),
        (["#.#.#.#."], [spot(1)], Work(5, 0, 2), {}, [4, 0, 4, 8, 5]),
        # It waits for an hour, until its spare time is down to the reserve and what a return needs.
        (["........"], [spot(1), ON_DEMAND], Work(4, 0.5), {"due": 8}, [0, 4.5, 0, 0, 5.5, 0]),
        # It returns to spot once its spare time is enough for the work that is left.
        (["...#####"], [spot(1), ON_DEMAND], Work(4, 0.5), {"due": 8}, [2, 3, 0, 0, 6, 0]),
        # With no reserve left, the spot that comes back is not used.
        (["#.####"], [spot(1), ON_DEMAND], Work(4, 0.5), {"due": 7}, [1, 4, 0, 1, 5, 0]),
        (["####", "####"], [spot(1), spot(1)], Work(3, 0.5), {"start": Situation(1, 0)}, [0, 3, 0, 0, 3, 0]),
        # Its data follows it to another region if that is cheap, and otherwise it waits.
        (["#..###", "######"], [spot(1), spot(1, 1)], Work(3, 0, 0, 0.1), {}, [1, 2, 1, 1, 3, 0]),
        (["#..###", "######"], [spot(1), spot(1, 1)], Work(3, 0, 0, 50), {}, [3, 0, 0, 1, 5, 0]),
    ],
)
def test_by_hand(zones, options, work, details, expected):
    assert by_hand(zones, options, work, **details) == pytest.approx(expected)


def test_spot_that_costs_nearly_as_much_as_on_demand_is_passed_over():
    options = [spot(1), spot(2.9, lifetime=1000), ON_DEMAND]

    assert menu(options, Work(48, 0.2), NOWHERE).at(0.01) == [0, 2]


def test_a_much_cheaper_region_repays_a_large_transfer():
    options, at_home = [spot(10), spot(7, 1)], Situation(None, 0)

    assert menu(options, Work(200, 0.2, 0, 100), at_home).at(inf)[0] == 1
    assert menu(options, Work(10, 0.2, 0, 100), at_home).at(inf) == [0]


@pytest.mark.parametrize("seed", range(6))
def test_it_is_never_late_whatever_capacity_does(seed):
    random = np.random.default_rng(seed)
    work = Work(12, random.choice([0, 0.2, 0.7]), random.choice([0, 1.5]), random.choice([0, 2]))
    due = work.hours + work.restart + random.uniform(0, 6)
    options = [spot(1), spot(1.2), spot(2, 1), ON_DEMAND, Option(1, 3)]
    is_up = random.random((3, 100, 300)) < random.random((3, 1, 300))

    result = played(is_up, options, work, due, step=0.25)

    assert (result.work_left.max(), result.elapsed.max() <= due + 1e-3) == (0, True)


def test_the_formula_for_work_that_is_left():
    assert paid_hours_per_hour(4, restart=0, checkpoint=0) == 1
    assert paid_hours_per_hour(4, restart=1, checkpoint=4) == pytest.approx(np.exp(0.25) * (np.e - 1))
