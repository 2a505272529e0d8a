"""Folds for cross-validation that keep each specimen's cells together."""

import numpy as np

from napari_sputum.core.arrays import Array, Mask

FEWEST_TO_SPREAD = 3
"""A class with fewer rows is not spread over the folds on purpose."""
PILES = 60
"""Loose rows are dealt onto so many piles, because scikit-learn is slow with many groups."""


def folds(labels: Array, groups: Array, count: int) -> list[Mask]:
    """Masks of the held-out rows. No group is parted, and each class is spread evenly.

    There are fewer than `count` if groups, or the rows of a class, do not go round. A single
    group cannot be kept whole; then its rows are dealt out one by one.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    classes = np.where(sizes[classes] < FEWEST_TO_SPREAD, sizes.argmax(), classes)
    count = min(count, int(np.unique(classes, return_counts=True)[1].min()))
    rows = np.arange(len(labels))
    if len(np.unique(groups)) in (1, len(rows)):
        groups = np.empty_like(rows)
        groups[np.argsort(classes, kind="stable")] = rows % PILES
    splits = StratifiedGroupKFold(min(count, len(np.unique(groups)))).split(rows, classes, groups)
    return [np.isin(rows, held_out) for _, held_out in splits if len(held_out)]
