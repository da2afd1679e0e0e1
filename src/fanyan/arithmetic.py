"""What the loops along a block's pixels compute with, so that they take eight pixels at a time.

They do so only in float32, to which a bare number in a formula would put an end: hence `single`,
`ZERO` and `ONE`. Numba's cache notices a change only in a loop's own file. After changing a formula
or a constant that a loop takes from another, delete the `__pycache__` folders.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload, register_jitable

from fanyan.compiling import compiled

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract"}}
pixel_loop = compiled(**_OPTIONS)


def single(*numbers: Any) -> tuple[Any, ...]:
    """The numbers as float32."""
    return tuple(np.float32(number) for number in numbers)


def formula(function: Function) -> Function:
    """Let a `pixel_loop` call a plain function: one of arrays, say, on a pixel's numbers."""
    register_jitable(**_OPTIONS)(function)
    return function


ZERO, ONE = single(0, 1)
_LOG_2 = np.float32(math.log(2))
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127  # of a float32
_ROOT_HALF_BITS = int(np.float32(math.sqrt(1 / 2)).view(np.int32))
# Taylor's series of 2 artanh(x) / x in x², and of exp(x), from the last term that float32 can tell.
_LOG_SERIES = single(*(2 / n for n in (7, 5, 3, 1)))
_EXP_SERIES = single(*(1 / math.factorial(n) for n in range(6, -1, -1)))


def log(x: Any) -> Any:
    """NumPy's logarithm. In a loop it is a series, for positive and finite float32."""
    return np.log(x)


def exp(x: Any) -> Any:
    """NumPy's exponential. In a loop it is a series, for float32 between -87 and 87."""
    return np.exp(x)


@formula
def arcsinh(x: Any) -> Any:
    """Several times as quick in a loop as NumPy's own."""
    return np.copysign(log(np.abs(x) + np.sqrt(x * x + ONE)), x)


@formula
def sinh(x: Any) -> Any:
    """Several times as quick as NumPy's own."""
    power = exp(x)
    return (power - ONE / power) / (ONE + ONE)


@formula
def power_of_two(x: Any) -> Any:
    """The greatest that is no more than one positive number."""
    bits = np.float32(x).view(np.int32)
    return np.int32(bits >> _FRACTION_BITS << _FRACTION_BITS).view(np.float32)


@formula
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = ZERO
    for n in range(len(coefficients)):
        total = total * x + coefficients[n]
    return total


@overload(log, jit_options=_OPTIONS, strict=False)
def _log(x: Any) -> Any:
    def series(x: Any) -> Any:
        bits = np.float32(x).view(np.int32)
        twos = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> _FRACTION_BITS)
        rest = np.int32(bits - (twos << _FRACTION_BITS)).view(np.float32)  # within √2 of 1
        ratio = (rest - ONE) / (rest + ONE)
        return np.float32(twos) * _LOG_2 + ratio * _polynomial(_LOG_SERIES, ratio * ratio)

    return series


@overload(exp, jit_options=_OPTIONS, strict=False)
def _exp(x: Any) -> Any:
    def series(x: Any) -> Any:
        twos = np.rint(np.float32(x) * (ONE / _LOG_2))
        power = np.int32(np.int32(twos) + _EXPONENT_BIAS << _FRACTION_BITS).view(np.float32)
        return power * _polynomial(_EXP_SERIES, np.float32(x) - twos * _LOG_2)

    return series
