from collections import Counter
from math import factorial

import pytest

from ds2dspy.answers import arrange


def names(count):
    return [f"[{index}, 9]" for index in range(count)]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_every_sample_gets_another_order_while_there_are_any(count):
    options = names(count)
    shown = [arrange(options, 7, sample) for sample in range(factorial(count))]
    assert len({tuple(each.order) for each in shown}) == factorial(count)
    assert all(each.options == [options[index] for index in each.order] for each in shown)


@pytest.mark.parametrize(
    "options", [names(3), names(4), names(10), ["x", "y", "None of the above"], ["x", "y", "A and B"]]
)
@pytest.mark.parametrize(("n", "needed"), [(3, 2), (5, 3), (7, 4)])
def test_a_favourite_letter_makes_no_majority(options, n, needed):
    for seed in range(20):
        orders = [arrange(options, seed, sample).order for sample in range(n)]
        assert all(max(Counter(picks).values()) < needed for picks in zip(*orders, strict=True))


def test_an_option_stands_under_each_letter_equally_often():
    places = Counter(arrange(names(4), seed, 0).order.index(0) for seed in range(4000))
    assert all(900 < places[place] < 1100 for place in range(4))


@pytest.mark.parametrize(
    "pattern", ["Both {} and {}", "{} and {} only", "Neither {} nor {}", "({}) or ({})", "{}和{}都正确", "{} y {}"]
)
def test_letters_follow_their_options(pattern):
    for sample in range(8):
        shown = arrange(["red", "green", "blue", pattern.format("A", "C")], 1, sample)
        letters = sorted("ABCD"[shown.options.index(colour)] for colour in ("red", "blue"))
        assert shown.options[shown.order.index(3)] == pattern.format(*letters)


def test_but_not_keeps_its_sides():
    for sample in range(6):
        shown = arrange(["red", "green", "A but not B"], 1, sample)
        red, green = ("ABC"[shown.options.index(colour)] for colour in ("red", "green"))
        assert f"{red} but not {green}" in shown.options


@pytest.mark.parametrize(
    "options",
    [
        ["Vitamin A and B12", "Vitamin C", "Iron", "Zinc"],
        ["Stock A", "Stock B", "Stock A and Stock B", "Neither stock"],
        ["Stock A", "Stock B", "Both A and B", "Neither A nor B"],
        ["A", "B", "AB", "O"],
        ["A only", "B only", "Both A and B", "Neither A nor B"],
        ["I only", "II only", "I and II", "Above the equilibrium"],
        ["Iron", "Zinc", "B", "Tin"],
    ],
)
def test_letters_that_are_names_stay(options):
    shown = [arrange(options, 3, sample) for sample in range(4)]
    assert all(each.options == [options[index] for index in each.order] for each in shown)
    assert len({each.order[-1] for each in shown}) == 4


@pytest.mark.parametrize("last", ["Both A and B are needed", "All of (a) and (b) will be true", "a or b"])
def test_options_that_may_be_cited_stay_in_place(last):
    shown = [arrange(["x", "y", "z", last], 0, sample).options for sample in range(2)]
    assert sorted(shown) == [["x", "y", last, "z"], ["x", "y", "z", last]]


def test_all_of_the_above_is_reworded_when_it_moves():
    for sample in range(3):
        shown = arrange(["x", "y", "All of the above"], 0, sample)
        place = shown.order.index(2)
        assert shown.options[place] == ("All of the above" if place == 2 else "All of the other options")


@pytest.mark.parametrize("tail", [["All of the above", "None of the above"], ["以上都不对"], ["Todas las anteriores"]])
def test_other_options_that_point_upward_stay_in_place(tail):
    shown = [arrange(["x", "y", "z", *tail], 0, sample).options for sample in range(3)]
    assert all(each[3:] == tail for each in shown)
    assert {each[0] for each in shown} == {"x", "y", "z"}
