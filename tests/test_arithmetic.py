"""The quick functions, against NumPy."""

import numba
import numpy as np

from fanyan import arithmetic


@numba.njit
def in_a_loop(x):
    result = np.empty((4, len(x)), np.float32)
    for n in range(len(x)):
        result[0, n], result[1, n] = arithmetic.exp(x[n]), arithmetic.log(arithmetic.exp(x[n]))
        result[2, n], result[3, n] = arithmetic.sinh(x[n]), arithmetic.arcsinh(x[n])
    return result


def test_the_series_are_as_exact_as_float32():
    x = np.linspace(-80, 80, 4001, dtype=np.float32)
    exact = x.astype(float)
    expected = np.array([np.exp(exact), exact, np.sinh(exact), np.arcsinh(exact)])
    np.testing.assert_allclose(in_a_loop(x), expected, rtol=5e-6, atol=3e-7)
