"""A traced function means what it does on whole arrays, or is refused at its line."""

import dataclasses
import functools
import math
import types

import numpy as np
import pytest

import fa4_mlir as fa4
from reference import BF16

A, B = (x.ravel() for x in np.meshgrid(np.arange(-9, 10, dtype="i4"), np.int32([-5, -2, 1, 3, 7])))
X, Y = np.float32(A * 0.37 + 0.05), np.float32(B * 0.6)
ROWS = len(A)
TABLE = np.arange(35, dtype=np.float32).reshape(5, 7) / 4


@pytest.fixture(autouse=True)
def _simulator():
    with fa4.simulator("sm_90a"):
        yield


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def scores(score_mod, heads=1, *, like=None, **options):
    """The `[heads, ROWS]` scores of a single key, which are then the LSE."""
    shapes = (1, ROWS, heads, 8), (1, 1, 1, 8)
    q, k = (np.zeros(s, BF16) if like is None else like.new_zeros(s).half() for s in shapes)
    _, lse = fa4.attention(q, k, k, score_mod=score_mod, return_lse=True, **options)
    return np.asarray(lse[0])


def check(cases, *arrays, like=None):
    """Compares each case on traced elements with the same on whole arrays, in one kernel."""

    def score_mod(score, b, h, i, j):
        for head, case in enumerate(cases):
            score = np.where(h == head, case(*(array[i] for array in arrays)), score)
        return score

    for case, got in zip(cases, scores(score_mod, len(cases), like=like), strict=True):
        expected = np.broadcast_to(np.asarray(case(*arrays)).astype("f8"), got.shape)
        line = f"the case on line {case.__code__.co_firstlineno}"
        np.testing.assert_allclose(got, expected, rtol=2e-3, atol=2e-3, err_msg=line)


def test_integer_operators():
    cases = [
        lambda a, b: a + 2 * b - (3 - a) * -b,
        lambda a, b: a // b + 10 * (a // 4) + 100 * (-7 // b),
        lambda a, b: a % b + 10 * (a % -4) + 100 * (11 % b),
        lambda a, b: a / b + 1 / b,
        lambda a, b: divmod(a, b)[1] - abs(a) + +b,
        lambda a, b: a**3 + b**0 + 2 ** abs(b),
        lambda a, b: 3 ** abs(b) % 7,
        lambda a, b: (a & b) + (a | 5) + (6 ^ a) + ~b,
        lambda a, b: (a << 2) + (a >> 1) + (a << abs(b)) + (-100 >> abs(b)),
        lambda a, b: a.astype(np.int64) << 6 * abs(b) >> 6 * abs(b),
        lambda a, b: (a.astype(np.int64) * 2**40 + b) % 1001,
        lambda a, b: (a * 50).astype("int8") + 0.5 * (a * 50).astype(np.uint8),
        lambda a, b: np.int64(3) * a + (np.int32(2) < a) + np.float32(0.5) * b,
        lambda a, b: np.fmod(a, b) + np.sign(a) * np.minimum(a, b) + np.clip(a, -2, b + 9),
    ]
    check(cases, A, B)


def test_boolean_operators():
    cases = [
        lambda a, b: (a < b) + 2 * (a <= b) + 4 * (a > 3) + 8 * (a >= b) + 16 * (a == b),
        lambda a, b: (a != b) & ~(b > 1) | (a == 9),
        lambda a, b: ((a > 0) ^ (b > 0)) + 2 * ((a > 0) == (b > 0)) + 4 * ((a > 0) < (b > 0)),
        lambda a, b: (a > 0) + (b > 0),
        lambda a, b: (a > 0) * (b > 0),
        lambda a, b: sum([a > 0, b > 0]),
        lambda a, b: (True & (a > 0)) | False,
        lambda a, b: np.logical_and(a, b > 0) + 2.0 * np.logical_not(a) + np.logical_xor(a, b),
        lambda a, b: np.where(a, b, 0.5) + np.ones_like(a) + np.full_like(b, 4),
    ]
    check(cases, A, B)


def test_float_operators():
    cases = [
        lambda x, y: x * y - x / y + (1 - x) + -y,
        lambda x, y: x // y + 10 * (1.0 // abs(y)),
        lambda x, y: x % y + np.fmod(x, y),
        lambda x, y: x**2 + y**-2 + x**3.0 + abs(y) ** 0.5,
        lambda x, y: abs(x) ** y + 2**x + 1.5**y,
        lambda x, y: np.tanh(x) + np.exp(y) + np.exp2(x) + np.sin(x) * np.cos(y),
        lambda x, y: np.log(abs(x)) + np.log2(abs(y)) + np.log10(abs(x)) + np.log1p(abs(x)),
        lambda x, y: np.floor(x) + 3 * np.ceil(x) + 9 * np.trunc(x) + 27 * np.round(x),
        lambda x, y: np.maximum(x, y) + np.clip(x, None, 1) + np.copysign(np.sqrt(abs(x)), y),
        lambda x, y: np.where(x > y, x, -np.inf),
        lambda x, y: x.astype(np.int32) + 100 * (x.astype(BF16).astype("f4") - x),
        lambda x, y: np.isfinite(np.where(x > 0, np.inf, y)) + 2 * np.isnan(x),
    ]
    check(cases, X, Y)


def test_torch_functions_and_methods(torch):
    table, half = torch.from_numpy(TABLE), torch.tensor(0.5)
    nn = torch.nn.functional
    cases = [
        lambda a, b, x: torch.where(a > b, x, -float("inf")),
        lambda a, b, x: torch.tanh(x) + torch.exp(x) + torch.exp2(a) + torch.log(b.abs()),
        lambda a, b, x: torch.sqrt(x.abs()) + torch.rsqrt(abs(b)) + torch.sin(x) + x.cos(),
        lambda a, b, x: torch.minimum(a, b) + torch.max(a, b) * torch.min(x, half),
        lambda a, b, x: torch.clamp(x, min=-1) + a.clamp(-2, 3) + a.clamp_max(1),
        lambda a, b, x: torch.sigmoid(x) + torch.relu(x) + nn.relu(a) + nn.softplus(x) + nn.silu(x),
        lambda a, b, x: (
            torch.div(a, b, rounding_mode="floor") + 9 * a.div(b, rounding_mode="trunc")
        ),
        lambda a, b, x: torch.logical_or(a > 3, torch.logical_not(b > 0)),
        lambda a, b, x: torch.zeros_like(x) + torch.ones_like(a, dtype=torch.bool) * b,
        lambda a, b, x: x.long() + a.float() / 2 + (a > 0).to(x.dtype) + x.to(x.device, torch.int),
        lambda a, b, x: x.masked_fill(a > b, 7) + x.where(b > 0, half) + half.where(a > 0, x),
        lambda a, b, x: a.new_ones((), dtype=torch.bool) & (a > 0) | b.new_zeros(()).bool(),
        lambda a, b, x: (half - x) + half / b + half**b + (half < x) + half // b + half % b,
        lambda a, b, x: torch.add(a, b, alpha=3) + x * torch.finfo(x.dtype).eps,
        lambda a, b, x: table[a % 5, b % 7] + table[2][a % 7] + table[a % 5 - 5, -1] + table[1, 2],
    ]
    check(cases, *map(torch.from_numpy, (A, B, X)), like=half)


def test_flex_attentions_combinators(torch):
    from torch.nn.attention.flex_attention import and_masks, or_masks

    positive = torch.from_numpy(A > 0)
    mask_mod = or_masks(
        and_masks(lambda b, h, i, j: positive[i], lambda b, h, i, j: i % 2 == 0),
        lambda b, h, i, j: i < 3,
    )
    rows = np.arange(ROWS)
    seen = scores(None, like=positive, mask_mod=mask_mod)[0] == 0
    assert (seen == ((A > 0) & (rows % 2 == 0) | (rows < 3))).all()


def test_elements_of_each_dtype():
    dtypes = bool, "i1", "u1", "i2", "i4", "i8", "f2", BF16, "f4", "f8"
    arrays = [(A * 13).astype(dtype) for dtype in dtypes] + [np.repeat(A > 0, 2)[::2]]
    check([lambda *x, n=n: x[n] for n in range(len(arrays))], *arrays)


def test_indices_wrap_once_and_read_zero_beyond():
    def score_mod(score, b, h, i, j):
        return TABLE[B[i], A[i]] + 100 * TABLE[h][A[i].astype("i8")] + TABLE[-1, -2] * TABLE[j, 1]

    def at(row, column):
        return TABLE[row, column] if -5 <= row < 5 and -7 <= column < 7 else 0

    expected = [
        at(b, a) + 100 * at(0, a) + at(-1, -2) * at(0, 1) for a, b in zip(A, B, strict=True)
    ]
    np.testing.assert_allclose(scores(score_mod)[0], expected, rtol=1e-5)


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    values: np.ndarray

    def __call__(self, score, b, h, i, j):
        return self.values[i]

    def from_a_global(self, score, b, h, i, j):
        return read_x(i)


class WithClassAttribute:
    values = X

    def __call__(self, score, b, h, i, j):
        return self.values[i]


def read_x(i, depth=2):
    return read_x(i, depth - 1) if depth else next(X[index] for index in [i])


def test_arrays_are_found_wherever_a_function_keeps_them():
    local, nested = X.copy(), {"layers": [types.SimpleNamespace(x=(X,))]}
    scores(lambda score, b, h, i, j: X[i])
    with fa4.settings(allow_compile=False):
        for score_mod in (
            lambda score, b, h, i, j: local[i],
            lambda score, b, h, i, j, x=X: x[i],
            lambda score, b, h, i, j, *, x=X: x[i],
            lambda score, b, h, i, j: nested["layers"][0].x[0][i],
            lambda score, b, h, i, j: read_x(i),
            lambda score, b, h, i, j: (-(-local))[i],  # noqa: B002
            functools.partial(lambda x, score, b, h, i, j: x[i], X),
            functools.partial(lambda score, b, h, i, j, x: x[i], x=X),
            Slotted(X),
            Slotted(X).from_a_global,
            WithClassAttribute(),
        ):
            np.testing.assert_allclose(scores(score_mod)[0], X, rtol=1e-5)
    for array in X, local, nested["layers"][0].x[0], WithClassAttribute.values:
        assert type(array) is np.ndarray and array.flags.writeable


def test_each_call_reads_the_closure_anew():
    def score_mod(score, b, h, i, j):
        return table[i % 3] * table[1] + shift

    table, shift = np.float32([1, 2, 3]), 0
    scores(score_mod)
    table = np.float32([5, 6, 7, 8])
    expected = table[np.arange(ROWS) % 3] * 6
    with fa4.settings(allow_compile=False):
        np.testing.assert_allclose(scores(score_mod)[0], expected, rtol=1e-5)
        shift = 1
        with pytest.raises(RuntimeError, match="needs to compile"):
            scores(score_mod)


def test_a_tensor_captured_twice_is_one_input():
    alias = X[:]
    with fa4.settings(allow_compile=False), pytest.raises(RuntimeError) as error:
        scores(lambda s, b, h, i, j: X[i] + alias[j], mask_mod=lambda b, h, i, j: X[j] > 0)
    assert "captured0=float32[?]) for" in str(error.value)


def test_constant_results():
    got = scores(lambda score, b, h, i, j: 3, mask_mod=lambda b, h, i, j: True)
    np.testing.assert_allclose(got, 3, rtol=1e-5)


def assign(s, b, h, i, j):
    X[i] = s


def assert_refused(score_mod, message, *, line=0, like=None):
    code = score_mod.__code__
    with pytest.raises((TypeError, ValueError)) as error:
        scores(score_mod, like=like)
    assert str(error.value).startswith(f"{code.co_filename}:{code.co_firstlineno + line}: ")
    assert message in str(error.value)


COMPLEX = X.astype("c8")
REFUSED = [
    (lambda s, b, h, i, j: s if i > j else 0, "For `if`, write where(c, x, y)"),
    (lambda s, b, h, i, j: i > 0 and j > 0, "write &, | and ~"),
    (lambda s, b, h, i, j: not i, "write &, | and ~"),
    (lambda s, b, h, i, j: 0 < i < 5, "(a < x) & (x < b)"),
    (lambda s, b, h, i, j: max(s, 0), "write minimum and maximum"),
    (lambda s, b, h, i, j: int(s), "write x.int()"),
    (lambda s, b, h, i, j: float(i), "x.float()"),
    (lambda s, b, h, i, j: math.exp(s), "those of torch or NumPy"),
    (lambda s, b, h, i, j: math.floor(s), "those of torch or NumPy"),
    (lambda s, b, h, i, j: [1, 2][h], "put the values in a tensor"),
    (lambda s, b, h, i, j: {0: 1}[h], "put the values in a tensor"),
    (lambda s, b, h, i, j: np.arange(3)[h], "outside the function"),
    (lambda s, b, h, i, j: np.arctan(s), "np.arctan cannot be traced"),
    (lambda s, b, h, i, j: np.add.reduce(s), "np.add.reduce cannot be traced"),
    (lambda s, b, h, i, j: np.max(s, 0), "write maximum(x, y)"),
    (lambda s, b, h, i, j: np.round(s, 2), "np.round cannot be traced in this form"),
    (lambda s, b, h, i, j: s.item(), "the method item cannot be traced"),
    (lambda s, b, h, i, j: s.add_(1), "works in place"),
    (lambda s, b, h, i, j: np.exp(s, out=X), "works in place"),
    (lambda s, b, h, i, j: TABLE[:, i], "must be one integer, got slice"),
    (lambda s, b, h, i, j: X[s], "must be one integer, got float32"),
    (lambda s, b, h, i, j: TABLE[i] + s, "each of its 2 axes, got 1"),
    (lambda s, b, h, i, j: TABLE[i], "each of its 2 axes, got 1"),
    (lambda s, b, h, i, j: X + s, "each of its 1 axes, got 0"),
    (lambda s, b, h, i, j: X[i, j], "each of its 1 axes, got 2"),
    (lambda s, b, h, i, j: COMPLEX[i], "int64, got complex64"),
    (lambda s, b, h, i, j: s + "1", "a number or a tensor, got str"),
    (lambda s, b, h, i, j: s & 1, "put comparisons in parentheses"),
    (lambda s, b, h, i, j: i // 0, "divisor must not be 0"),
    (lambda s, b, h, i, j: i + 2**255, "must fit in 256 bits"),
    (lambda s, b, h, i, j: i**9, "must fit in 256 bits, got one that may need 271"),
    (lambda s, b, h, i, j: fa4.query_offset(h), "b must be the batch argument"),
    (lambda s, b, h, i, j: i > j, "score_mod must return the new score"),
    (lambda s, b, h, i, j: None, "got NoneType"),
    (lambda b, h, i, j: i, "must be a function of (score, b, h, q_index, k_index)"),
]


@pytest.mark.parametrize(("score_mod", "message"), REFUSED)
def test_refusals_name_the_line_and_the_remedy(score_mod, message):
    assert_refused(score_mod, message)


def test_assignment_is_refused():
    assert_refused(assign, "cannot assign into a tensor", line=1)


def test_torch_refusals(torch):
    x, elsewhere = torch.zeros(3), torch.zeros(3, device="meta")

    def assign_to_x(s, b, h, i, j):
        x[i] = s

    assert_refused(assign_to_x, "cannot assign into a tensor", line=1, like=x)
    for score_mod, message in (
        (lambda s, b, h, i, j: torch.erf(s), "torch.erf cannot be traced"),
        (lambda s, b, h, i, j: x[0].add_(s), "works in place"),
        (lambda s, b, h, i, j: x * s, "each of its 1 axes, got 0"),
        (lambda s, b, h, i, j: x[None, i], "must be one integer, got NoneType"),
        (lambda s, b, h, i, j: x[i : i + 1], "slice"),
        (lambda s, b, h, i, j: elsewhere[i], "got meta"),
    ):
        assert_refused(score_mod, message, like=x)


def test_a_mask_must_be_boolean():
    with pytest.raises(TypeError, match=r"mask_mod must return a boolean.*got an integer"):
        scores(None, mask_mod=lambda b, h, i, j: i - j)


def test_a_value_does_not_outlive_its_trace():
    kept = []

    def mask_mod(b, h, i, j):
        kept.append(i)
        return True

    with pytest.raises(ValueError, match="must not outlive"):
        scores(lambda s, b, h, i, j: s + kept[0], mask_mod=mask_mod)
    with pytest.raises(ValueError, match="must not outlive"):
        kept[0] + 1


def test_the_users_own_errors_pass_through():
    with pytest.raises(TypeError, match="has no len"):
        scores(lambda s, b, h, i, j: len(3))
