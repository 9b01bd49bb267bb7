"""Python's and PyTorch's scalar arithmetic, as `arith` and `math` ops.

The compiler finds a mask's tiles by solving its comparisons, so integers and booleans keep to
the plain ops that it can solve wherever those suffice.
"""

import math
from collections.abc import Callable

from ._region import BOOL, FLOAT, INT, LONG, Value, conversion, op
from ._source import here, refusal

_RANKS = {BOOL: 0, INT: 1, LONG: 2, FLOAT: 3}
_BITS = {INT: 32, LONG: 64}
_MAX_EXPANDED_POWER = 64

Unary = Callable[[Value], Value]
Binary = Callable[[Value, Value], Value]


def constant(number: bool | int | float) -> Value:
    if isinstance(number, bool):
        return Value("", BOOL, number)
    if isinstance(number, float):
        return Value("", FLOAT, float(number))
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{here()}: an integer must fit in 64 bits, got {number}; write a float")
    return Value("", INT if -(2**31) <= number < 2**31 else LONG, int(number), number >= 0)


ZERO, ONE, TRUE = constant(0), constant(1), constant(True)


def cast(x: Value, type: str) -> Value:
    if x.type == type:
        return x
    if x.constant is not None and _RANKS[x.type] < _RANKS[type]:
        number = float(x.constant) if type == FLOAT else int(x.constant)
        return Value("", type, number, type != FLOAT and number >= 0)
    if type == BOOL:
        return not_equal(x, ZERO) if x.constant is None else constant(bool(x.constant))
    if type == FLOAT:
        return conversion("arith.uitofp" if x.type == BOOL else "arith.sitofp", x, type)
    if x.type == FLOAT:
        return conversion("arith.fptosi", x, type)
    if x.type == BOOL:
        return conversion("arith.extui", x, type, natural=True)
    if type == LONG:
        return conversion("arith.extsi", x, type, natural=x.natural)
    return conversion("arith.trunci", x, type)


def _widen(x: Value, type: str) -> Value:
    return x if _RANKS[x.type] >= _RANKS[type] else cast(x, type)


def _promote(x: Value, y: Value, least: str = BOOL) -> tuple[Value, Value]:
    x = _widen(x, least if _RANKS[least] > _RANKS[y.type] else y.type)
    return x, cast(y, x.type)


def _comparison(on_integers: str, on_floats: str) -> Binary:
    def compare(x: Value, y: Value) -> Value:
        x, y = _promote(x, y, INT)
        name = f"arith.cmpf {on_floats}," if x.type == FLOAT else f"arith.cmpi {on_integers},"
        return op(name, BOOL, x, y)

    return compare


less, less_equal = _comparison("slt", "olt"), _comparison("sle", "ole")
greater, greater_equal = _comparison("sgt", "ogt"), _comparison("sge", "oge")
_equal_numbers, _unequal_numbers = _comparison("eq", "oeq"), _comparison("ne", "une")


def equal(x: Value, y: Value) -> Value:
    return where(x, y, invert(y)) if x.type == y.type == BOOL else _equal_numbers(x, y)


def not_equal(x: Value, y: Value) -> Value:
    return where(x, invert(y), y) if x.type == y.type == BOOL else _unequal_numbers(x, y)


def where(condition: Value, x: Value, y: Value) -> Value:
    condition, (x, y) = cast(condition, BOOL), _promote(x, y)
    if condition.constant is not None:
        return x if condition.constant else y
    return op("arith.select", x.type, condition, x, y, natural=x.natural and y.natural)


def _promote_bits(symbol: str, x: Value, y: Value, least: str = BOOL) -> tuple[Value, Value]:
    if FLOAT in (x.type, y.type):
        raise refusal(
            f"{symbol} needs booleans or integers, got a float; "
            "put comparisons in parentheses, as in (a < b) & (c < d)"
        )
    return _promote(x, y, least)


def bitwise_and(x: Value, y: Value) -> Value:
    x, y = _promote_bits("&", x, y)
    if x.constant is True or y.constant is True:
        return y if x.constant is True else x
    return op("arith.andi", x.type, x, y, natural=x.natural or y.natural)


def bitwise_or(x: Value, y: Value) -> Value:
    x, y = _promote_bits("|", x, y)
    if x.constant is False or y.constant is False:
        return y if x.constant is False else x
    return op("arith.ori", x.type, x, y)


def bitwise_xor(x: Value, y: Value) -> Value:
    x, y = _promote_bits("^", x, y)
    return not_equal(x, y) if x.type == BOOL else op("arith.xori", x.type, x, y)


def invert(x: Value) -> Value:
    if x.type != BOOL:
        return subtract(constant(-1), _promote_bits("~", x, x)[0])
    return op("arith.xori", BOOL, x, TRUE) if x.constant is None else constant(not x.constant)


def _power_of_two(exponent: Value) -> Value:
    assert exponent.constant is not None
    if not 0 <= exponent.constant < 63:
        raise ValueError(f"{here()}: a shift must be from 0 to 62, got {exponent.constant}")
    return constant(1 << int(exponent.constant))


def shift_left(x: Value, y: Value) -> Value:
    x, y = _promote_bits("<<", x, y, INT)
    if y.constant is not None:
        return multiply(x, _power_of_two(y))
    # MLIR leaves a shift by the width or more undefined.
    within = op("arith.cmpi ult,", BOOL, y, cast(constant(_BITS[x.type]), x.type))
    return where(within, op("arith.shli", x.type, x, y), ZERO)


def shift_right(x: Value, y: Value) -> Value:
    x, y = _promote_bits(">>", x, y, INT)
    if y.constant is not None:
        return floor_divide(x, _power_of_two(y))
    within = op("arith.minui", x.type, y, cast(constant(_BITS[x.type] - 1), x.type))
    return op("arith.shrsi", x.type, x, within, natural=x.natural)


def _monotonic(on_booleans: Binary, on_integers: str, on_floats: str) -> Binary:
    """For the ops that keep natural numbers natural."""

    def apply(x: Value, y: Value) -> Value:
        x, y = _promote(x, y)
        if x.type == BOOL:
            return on_booleans(x, y)
        name = on_floats if x.type == FLOAT else on_integers
        return op(name, x.type, x, y, natural=x.natural and y.natural)

    return apply


add = _monotonic(bitwise_or, "arith.addi", "arith.addf")
multiply = _monotonic(bitwise_and, "arith.muli", "arith.mulf")
minimum = _monotonic(bitwise_and, "arith.minsi", "arith.minimumf")
maximum = _monotonic(bitwise_or, "arith.maxsi", "arith.maximumf")


def subtract(x: Value, y: Value) -> Value:
    x, y = _promote(x, y, INT)
    return op("arith.subf" if x.type == FLOAT else "arith.subi", x.type, x, y)


def negative(x: Value) -> Value:
    return op("arith.negf", FLOAT, x) if x.type == FLOAT else subtract(ZERO, x)


def absolute(x: Value) -> Value:
    if x.type == FLOAT:
        return op("math.absf", FLOAT, x)
    return x if x.type == BOOL else op("math.absi", x.type, x, natural=True)


def sign(x: Value) -> Value:
    return cast(subtract(greater(x, ZERO), less(x, ZERO)), x.type)


def divide(x: Value, y: Value) -> Value:
    return op("arith.divf", FLOAT, cast(x, FLOAT), cast(y, FLOAT))


def _promote_division(x: Value, y: Value) -> tuple[Value, Value]:
    x, y = _promote(x, y, INT)
    if y.type != FLOAT and y.constant == 0:
        raise ValueError(f"{here()}: an integer's divisor must not be 0, got 0")
    return x, y


def floor_divide(x: Value, y: Value) -> Value:
    x, y = _promote_division(x, y)
    if x.type == FLOAT:
        # Flooring the rounded quotient would make 1.0 // 0.1 ten.
        return round_even(divide(subtract(x, remainder(x, y)), y))
    return op("arith.floordivsi", x.type, x, y, natural=x.natural and y.natural)


def remainder(x: Value, y: Value) -> Value:
    """With the sign of `y`."""
    x, y = _promote_division(x, y)
    if x.type != FLOAT:
        return op("arith.subi", x.type, x, multiply(floor_divide(x, y), y), natural=y.natural)
    rest = truncated_remainder(x, y)
    opposed = bitwise_and(not_equal(rest, ZERO), not_equal(less(rest, ZERO), less(y, ZERO)))
    return where(opposed, add(rest, y), rest)


def truncated_divide(x: Value, y: Value) -> Value:
    x, y = _promote_division(x, y)
    if x.type == FLOAT:
        return trunc(divide(x, y))
    return floor_divide(x, y) if x.natural and y.natural else op("arith.divsi", x.type, x, y)


def truncated_remainder(x: Value, y: Value) -> Value:
    """With the sign of `x`."""
    x, y = _promote_division(x, y)
    return op("arith.remf" if x.type == FLOAT else "arith.remsi", x.type, x, y)


def power(x: Value, y: Value) -> Value:
    integers = FLOAT not in (x.type, y.type)
    exponent = y.constant
    if exponent is not None and (
        integers or (abs(exponent) <= _MAX_EXPANDED_POWER and exponent == int(exponent))
    ):
        if exponent < 0:
            return divide(ONE, _repeated_product(cast(x, FLOAT), -int(exponent)))
        return _repeated_product(_promote(x, y, INT)[0], int(exponent))
    if exponent == 0.5:
        return sqrt(x)
    if x.constant == 2:
        return exp2(y)
    result = op("math.powf", FLOAT, cast(x, FLOAT), cast(y, FLOAT))
    # A float, since the exponent may be negative, but a whole one where it is not.
    return where(less(y, ZERO), result, round_even(result)) if integers else result


def _repeated_product(x: Value, count: int) -> Value:
    if count < 2:
        return x if count else cast(ONE, x.type)
    root = _repeated_product(x, count // 2)
    return multiply(multiply(root, root), x) if count % 2 else multiply(root, root)


def _of_float(name: str) -> Unary:
    return lambda x: op(f"math.{name}", FLOAT, cast(x, FLOAT))


def _rounding(name: str) -> Unary:
    return lambda x: op(f"math.{name}", FLOAT, x) if x.type == FLOAT else x


sqrt, rsqrt, exp, exp2 = map(_of_float, ("sqrt", "rsqrt", "exp", "exp2"))
log, log2, log1p = map(_of_float, ("log", "log2", "log1p"))
tanh, sin, cos = map(_of_float, ("tanh", "sin", "cos"))
floor, ceil, trunc, round_even = map(_rounding, ("floor", "ceil", "trunc", "roundeven"))


def log10(x: Value) -> Value:
    return multiply(log2(x), constant(math.log10(2)))


def sigmoid(x: Value) -> Value:
    return divide(ONE, add(ONE, exp(negative(cast(x, FLOAT)))))


def copysign(x: Value, y: Value) -> Value:
    return op("math.copysign", FLOAT, cast(x, FLOAT), cast(y, FLOAT))
