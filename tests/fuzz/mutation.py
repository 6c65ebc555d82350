"""Turns valid inputs into nearly valid ones."""

import re

EXTREMES = [0, 1, 2, -1, -2, *(2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63) for step in (-1, 0)), 2**64 - 1]
EXTREMES += [-(2**31), -(2**63), -(2**63) + 1, -(2**63) + 2]
TOKENS = [bytes([byte]) for byte in b"\0\xff\x85\n\r\t '\"\\/;#(),.:?<&-+="]
TOKENS += [b"\r\n", b"\xef\xbb\xbf", b"1e999", b"9" * 5000, b"k" * 66_000, *(b"%d" % number for number in EXTREMES)]


def mutated(rng, data, others=()):
    """Flip, cut, splice, or put in a number that could be read as an extreme length."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at, size = rng.randrange(len(data) + 1), rng.choice([1, 2, 4, 4, 8])
        match rng.randrange(9):
            case 0 | 1:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
            case 2:
                data[at : at + 1] = bytes((byte + rng.choice([-1, 1])) % 256 for byte in data[at : at + 1])
            case 3:
                data[at : at + 1] = bytes([rng.randrange(rng.choice([17, 256]))])
            case 4 | 5:
                number = rng.choice([*EXTREMES, *range(len(data) - at - size - 1, len(data) - at - size + 2)])
                data[at : at + size] = (number % 256**size).to_bytes(size, rng.choice(["big", "little"]))
            case 6:
                del data[rng.choice([at, max(len(data) - size, 0)]) :]
            case 7:
                del data[at : at + size]
            case 8:
                other = rng.choice([bytes(data), *others])
                data[at : at + rng.choice([0, size])] = other[rng.randrange(len(other) + 1) :][: rng.randrange(64)]
    return bytes(data)


def mutated_text(rng, text, others):
    """Work on whole words and marks, so that the input gets past the lexer."""
    if rng.random() < 0.15:
        return mutated(rng, text, others)
    words, spare = (re.findall(rb"\w+|.", each, re.DOTALL) for each in (text, rng.choice(others)))
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, start = rng.randrange(len(words) + 1), rng.randrange(len(spare))
        new = [[], [rng.choice(TOKENS)], [spare[start]], spare[start : start + 12], words[at : at + 4] * 150]
        words[at : at + rng.choice([0, 1, 1, 2])] = rng.choices(new, [4, 8, 4, 4, 1])[0]
    return b"".join(words)[: rng.choice([None] * 9 + [rng.randrange(len(text) + 1)])]


def mutated_value(rng, value):
    """Change one part of a tree of lists, dicts and scalars. It keeps its type, so that a typed decoder lets it by."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice([rng.choice(EXTREMES), rng.randrange(5), min(max(value + rng.choice([-1, 1]), 0), 2**63)])
    if isinstance(value, bytes):
        return rng.choice([b"", value + b"\0", mutated(rng, value), mutated(rng, value)])
    if isinstance(value, str):
        return mutated(rng, value.encode()).decode(errors="ignore")
    if not value:
        return value
    if isinstance(value, dict):
        key, rest = rng.choice(list(value)), dict(value)
        if rng.random() < 0.2:
            return {mutated_value(rng, key): rest.pop(key), **rest}
        return {**rest, key: mutated_value(rng, value[key])}
    items, at = list(value), rng.randrange(len(value))
    if rng.random() < 0.1:
        items[at : at + 1] = rng.choice([[], [items[at]] * 2, [rng.choice(items)]])
    else:
        items[at] = mutated_value(rng, items[at])
    return items


def in_pieces(rng, data):
    """Cut a stream as a network might."""
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.randrange(4)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True) if end > start]
