from hypercell.regexps import compile_regex


def test_a_pattern_too_large_for_a_set_still_works():
    test = compile_regex(rb"^\pL{1,200}$")
    assert test("naïve".encode())
    assert not test(b"r2d2")
