"""Whether the operations on one row could have happened one at a time, each between its call and its return.

This is Lowe's just-in-time search. It goes through the history in order, and keeps every *world* that explains it so
far. An operation is placed only when it, or one that overlaps it, returns. One that failed may take effect at any
later time, or never, so it is placed only where an answer cannot be explained without it.
"""

from collections import defaultdict
from typing import NamedTuple

UNSEEN = "a value that no one read or expected"


class Operation(NamedTuple):
    """The state of a row is one value: bytes or None in a register, a number in a counter."""

    kind: str  # read, put, swap, add or increment
    arguments: tuple
    began: float
    ended: float | None  # None if it failed
    answer: object = None


class _World(NamedTuple):
    state: object
    placed: frozenset  # of the operations under way
    spent: frozenset  # the failed operations that have taken effect


def apply(state, operation):
    """Return the next state, and the answer."""
    match operation.kind, *operation.arguments:
        case ("read",):
            return state, state
        case "put", value:
            return value, None
        case "swap", expected, value:
            return (value, True) if state == expected else (state, False)
        case "add", amount:
            return state + amount, None
        case "increment", amount:
            return state + amount, state + amount


def first_impossible(operations, initial):
    """Return the operation whose answer no order can explain, or None if the history is linearizable."""
    seen = {each.answer for each in operations if each.kind == "read"}
    seen |= {each.arguments[0] for each in operations if each.kind == "swap"}
    events = [(each.began, False, at) for at, each in enumerate(operations)]
    events += [(each.ended, True, at) for at, each in enumerate(operations) if each.ended is not None]
    worlds, under_way, failed = {_World(initial, frozenset(), frozenset())}, {}, defaultdict(list)
    for _, returns, at in sorted(events):
        if operations[at].ended is None:
            failed[_effect(operations[at], seen)].append(at)
        elif not returns:
            under_way[at] = operations[at]
        elif worlds := _fewest_spent(_placing(at, worlds, under_way, failed)):
            del under_way[at]
        else:
            return operations[at]
    return None


def _effect(operation, seen):
    """Failed operations with one effect stand for each other, which keeps the search small."""
    kind, arguments = "add" if operation.kind == "increment" else operation.kind, operation.arguments
    if kind in ("put", "swap") and arguments[-1] not in seen:
        arguments = (*arguments[:-1], UNSEEN)
    return Operation(kind, arguments, 0, None)


def _placing(goal, worlds, under_way, failed):
    """Yield the worlds in which `goal` has happened, after any of the other operations under way."""
    visited, pending = set(worlds), list(worlds)
    while pending:
        world = pending.pop()
        # One that only looks at the state, and fits it, cannot be better off later.
        idle = {
            at for at, each in under_way.items() if _only_looks(each) and apply(world.state, each)[1] == each.answer
        }
        placed = world.placed | idle
        if goal in placed:
            yield world._replace(placed=placed - {goal})
            continue
        for at in under_way.keys() - placed:
            for state, spent in _fitting(under_way[at], (world.state,), world.spent, failed):
                if (following := _World(state, placed | {at}, spent)) not in visited:
                    visited.add(following)
                    pending.append(following)


def _only_looks(operation):
    return operation.kind == "read" or operation.answer is False


def _fitting(operation, states, spent, failed):
    """Yield the states after `operation`, with each run of failed ones that it needs to give its answer."""
    state, answer = apply(states[-1], operation)
    if answer == operation.answer:
        yield state, spent
        return
    for effect, copies in failed.items():
        copy = next((at for at in copies if at not in spent), None)
        state, _ = apply(states[-1], effect)
        if copy is not None and state not in states and (effect.kind != "put" or len(states) == 1):
            yield from _fitting(operation, (*states, state), spent | {copy}, failed)


def _fewest_spent(worlds):
    """A world can do all that another can which has spent more, and is otherwise the same."""
    spendings = defaultdict(set)
    for world in worlds:
        spendings[world.state, world.placed].add(world.spent)
    return {
        _World(*key, spent)
        for key, choices in spendings.items()
        for spent in choices
        if not any(other < spent for other in choices)
    }
