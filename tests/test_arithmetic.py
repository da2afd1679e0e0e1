"""The quick functions and the lattice, against NumPy and SciPy."""

import numba
import numpy as np
import pytest
from rasterio.windows import Window
from scipy import ndimage, signal

from fanyan import arithmetic
from fanyan.depth.inputs.lattice import between_cells, correlate, over_window

random = np.random.default_rng(0)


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


def test_cells_are_interpolated_in_any_order_and_are_level_past_the_edge():
    cells = random.random((5, 7))
    rows, columns = np.mgrid[-2:23, 3:31]
    centres = [(rows + 0.5) / 4 - 0.5, (columns + 0.5) / 4 - 0.5]
    expected = ndimage.map_coordinates(cells, centres, order=1, mode="nearest")
    assert over_window(cells, 4, Window(3, -2, 28, 25)) == pytest.approx(expected, abs=1e-6)
    some = random.permutation(rows.size)[:50]
    found = between_cells(cells, 4, (rows.flat[some], columns.flat[some]))
    assert found == pytest.approx(expected.flat[some], abs=1e-6)


@pytest.mark.parametrize("shape", [(9, 14), (5, 3)])
def test_correlation_covers_every_move(shape):
    field, pattern = random.random((9, 14)), random.random(shape)
    expected = signal.correlate(np.pad(field, [(2, 2), (4, 4)]), pattern, "valid")
    assert correlate(field, pattern, (2, 4)) == pytest.approx(expected)
