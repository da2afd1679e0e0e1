"""Lattices and spans, against SciPy and known answers."""

import numpy as np
import pytest
from rasterio.windows import Window
from scipy import ndimage, signal

from fanyan.imagery.planes.lattice import between_cells, correlate, over_window
from fanyan.imagery.planes.spans import find_spans, true_spans

random = np.random.default_rng(0)


def test_spans_end_with_their_rows():
    values = np.array([[0, 2, 2], [2, 2, 1]])
    assert find_spans(values).T.tolist() == [[0, 0, 1], [0, 1, 2], [1, 0, 2], [1, 2, 1]]
    assert true_spans(values > 0).T.tolist() == [[0, 1, 2], [1, 0, 3]]
    assert true_spans(values > 2).shape == (3, 0)


def test_stacked_fields_are_interpolated_each_on_its_own():
    cells, window = random.random((3, 5, 7)), Window(3, -2, 28, 25)
    apart = [over_window(plane, 4, window) for plane in cells]
    np.testing.assert_array_equal(over_window(cells, 4, window), apart)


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
