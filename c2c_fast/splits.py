"""Assign rows, or the units that they belong to, to test sides."""

from collections.abc import Iterator

from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import uniform


def held_out_sides(
    keys: Array, seed: int, test_prop: float, folds: int | None, repeats: int
) -> Iterator[Array]:
    """Yield a mask of test rows per fold and repeat. Rows with one key are on one side."""
    for repeat in range(repeats):
        position = uniform(keys, seed, f"split {repeat}")
        if folds is None:
            yield position < test_prop
        else:
            fold = (position * folds).astype("int32")
            yield from (fold == number for number in range(folds))
