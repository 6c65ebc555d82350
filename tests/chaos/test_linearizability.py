"""The linearizability checker: on histories whose verdict is plain, and against trying every order."""

import random
from collections import Counter
from itertools import combinations, permutations

import pytest

from tests.chaos.linearizability import Operation, apply, first_impossible


def put(value, began, ended):
    return Operation("put", (value,), began, ended)


def swap(expected, value, began, ended, answer=None):
    return Operation("swap", (expected, value), began, ended, answer)


def read(answer, began, ended):
    return Operation("read", (), began, ended, answer)


def increment(began, ended, answer=None):
    return Operation("increment", (1,), began, ended, answer)


GOOD = {
    "one of two overlapping swaps wins": [swap(0, 1, 1, 4, False), swap(0, 2, 2, 3, True), read(2, 5, 6)],
    "overlapping increments in either order": [increment(1, 4, 2), increment(2, 3, 1)],
    "a failed swap that never happened": [swap(0, 1, 1, None), read(0, 2, 3)],
    "a failed put that lands late": [put(1, 1, None), put(2, 2, 3), read(2, 4, 5), read(1, 6, 7)],
    "a chain of failed swaps": [swap(1, 2, 1, None), swap(0, 1, 2, None), read(2, 3, 4)],
    "a failed put that only a failed check shows": [put(1, 1, None), swap(0, 2, 2, 3, False)],
    "some of many failed increments": [*(increment(n, None) for n in range(200)), increment(300, 301, 150)],
}

BAD = {  # the last operation is the impossible one
    "a lost update": [swap(0, 1, 1, 3, True), swap(0, 2, 2, 4, True)],
    "a retry that is answered afresh": [swap(0, 1, 1, 4, False), read(1, 2, 3)],
    "a swap that passes over a put": [put(1, 1, 2), swap(0, 2, 3, 4, True)],
    "a check that fails for no reason": [put(1, 1, 2), swap(1, 2, 3, 4, False)],
    "a stale read": [swap(0, 1, 1, 2, True), read(0, 3, 4)],
    "one total for two increments": [increment(1, 3, 1), increment(2, 4, 1)],
    "an increment applied twice": [increment(1, 2, 1), increment(3, 4, 3)],
    "a failed increment applied twice": [increment(1, None), increment(2, 3, 2), increment(4, 5, 4)],
    "a failed put that comes and goes": [put(1, 1, None), read(1, 2, 3), read(0, 4, 5)],
    "a failed put that is seen before its call": [put(1, 3, None), read(1, 1, 2)],
}


@pytest.mark.parametrize("case", GOOD)
def test_a_linearizable_history_passes(case):
    assert first_impossible(GOOD[case], 0) is None


@pytest.mark.parametrize("case", BAD)
def test_an_impossible_answer_is_named(case):
    assert first_impossible(BAD[case], 0) is BAD[case][-1]


def has_an_order(history):
    def works(order):
        state = 0
        for operation in order:
            state, answer = apply(state, operation)
            if operation.ended is not None and answer != operation.answer:
                return False
        return not any(b.ended is not None and b.ended < a.began for a, b in combinations(order, 2))

    answered, failed = ([each for each in history if (each.ended is None) is kind] for kind in (False, True))
    some_failed = (some for count in range(len(failed) + 1) for some in combinations(failed, count))
    return any(works(order) for some in some_failed for order in permutations([*answered, *some]))


def random_history(rng):
    def value():
        return rng.randrange(4)

    counts = rng.random() < 0.3
    for _ in range(rng.randint(2, 5)):
        began = rng.random()
        times = began, None if rng.random() < 0.4 else began + rng.random() / 2
        if rng.random() < 0.3 and times[1]:
            yield read(value(), *times)
        elif counts:
            yield rng.choice([increment(*times, value()), Operation("add", (1,), *times)])
        else:
            yield rng.choice([put(value(), *times), swap(value(), value(), *times, rng.random() < 0.5)])


def test_it_agrees_with_trying_every_order():
    rng, verdicts = random.Random(0), Counter()
    for _ in range(3000):
        history = list(random_history(rng))
        verdicts[verdict := has_an_order(history)] += 1
        assert (first_impossible(history, 0) is None) is verdict, history
    assert min(verdicts[True], verdicts[False]) > 500
