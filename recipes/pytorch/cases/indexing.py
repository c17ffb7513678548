"""Indexing faults seen in a released PyTorch."""

import torch

import abtool


@abtool.case
def gather_strided_index():
    """pytorch/pytorch#129093: wrong elements from torch 2.0.1 to 2.5.1; 2.7.1 is right.

    The index is a broadcast view with strides (1, 1, 0). The fault is PyTorch's own: it stays with
    oneDNN switched off.
    """
    planes, rows, columns = 6, 64, 4
    source = torch.arange(planes * rows * columns, dtype=torch.float64).view(planes, rows, columns)
    plane_of_row = [5 * row % planes for row in range(rows)]
    index = torch.tensor(plane_of_row).as_strided((1, rows, columns), (1, 1, 0))

    actual = source.gather(0, index).tolist()[0]

    values = source.tolist()
    wrong = sum(actual[row] != values[plane][row] for row, plane in enumerate(plane_of_row))
    assert wrong == 0, f"{wrong} of {rows} rows hold the wrong elements"
