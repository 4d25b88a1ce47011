import pytest

from jsim_provider.batch.classad import ERROR, evaluate
from jsim_provider.batch.expressions import Call, Constant

FAULT = Call("/", (Constant(1), Constant(0)))
MOMENT = 1_253_894_700  # Friday 2009-09-25 16:05 UTC


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        ("&&", (None, False), False),
        ("&&", (None, True), None),
        ("&&", (False, FAULT), False),
        ("&&", (FAULT, False), ERROR),
        ("&&", (None, FAULT), ERROR),
        ("&&", (True, "yes"), ERROR),
        ("||", (None, False, True), True),
        ("||", (False, None), None),
        ("!", (None,), None),
        ("==", ("Linux", "LINUX"), True),
        ("==", (1, 1.0), True),
        ("==", (None, None), None),
        ("==", ("1", 1), ERROR),
        ("<", ("a", "B"), True),
        ("=?=", ("Linux", "LINUX"), False),
        ("=?=", (1, 1.0), False),
        ("=?=", (None, None), True),
        ("=!=", (None, 1), True),
        ("+", (True, 1), 2),
        ("+", ("a", "b"), ERROR),
        ("+", (None, FAULT), ERROR),
        ("-", (3,), -3),
        ("*", (2**62, 2), ERROR),
        ("/", (-7, 2), -3),
        ("/", (7, 2.0), 3.5),
        ("%", (-7, 2), -1),
        ("ifthenelse", (False, FAULT, 2), 2),
        ("ifthenelse", (None, 1, 2), None),
        ("isundefined", (None,), True),
        ("iserror", (FAULT,), True),
        ("int", ("3.9",), 3),
        ("real", ("x",), ERROR),
        ("ceiling", (1.2,), 2),
        ("strcat", ("n", 1, True), "n1true"),
        ("substr", ("abcdef", -4, -1), "cde"),
        ("substr", ("abcdef", 1, 2), "bc"),
        ("size", ("abc",), 3),
        ("size", (), ERROR),
        ("strcmp", ("a", "B"), 1),
        ("stricmp", ("a", "B"), -1),
        ("stringlistmember", ("b", "a, b"), True),
        ("glob", ("node?", "node12"), False),
        ("regexp", (r"de\d+", "node12.lab"), True),
        ("regexp", ("^NODE", "node12"), False),
        ("regexp", ("^NODE", "node12", "i"), True),
        ("regexp", ("^b.c", "a\nb\nc", "Ms"), True),
        ("regexp", ("(a+)+$", "a" * 5000 + "!"), False),
        ("regexp", ("a{900}", "a" * 5000), ERROR),
        ("regexp", ("(", "a"), ERROR),
        ("regexp", (r"(a)\1", "aa"), ERROR),
        ("regexp", ("a b", "ab", "x"), ERROR),
        ("regexp", ("a", None), None),
        ("abstime", ("2009-09-25T18:05+02:00",), MOMENT),
        ("formattime", (MOMENT,), "2009-09-25T16:05:00Z"),
        ("formattime", (1e30,), ERROR),
        ("getdayofweek", (MOMENT,), 5),
        ("gethours", (MOMENT,), 16),
        ("nosuch", (), ERROR),
    ],
)
def test_evaluation(function, arguments, expected):
    operands = tuple(each if isinstance(each, Call) else Constant(each) for each in arguments)
    value = evaluate(Call(function, operands), {})
    assert (value, type(value)) == (expected, type(expected))


def test_the_longest_string_and_the_longest_pattern():
    def result(function, *arguments):
        return evaluate(Call(function, tuple(map(Constant, arguments))), {})

    assert [result("strcat", "a" * 65_535, end) for end in ("a", "aa")] == ["a" * 65_536, ERROR]
    assert [result("glob", "*" * length, "a") for length in (255, 256)] == [True, ERROR]
