"""Chosen features as a scaled matrix, for the methods that are fitted to one."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import field_validator

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.errors import InputError, check_known
from napari_sputum.core.vocabulary import FEATURES
from napari_sputum.stages.classification.method import ClassificationMethod, Weights
from napari_sputum.stages.declarations import SettingsGroup, setting


class FittedSettings(SettingsGroup):
    threshold: float = setting(
        0.5,
        "Malignant from",
        "Cells that score this or more are called malignant.",
        (0.01, 0.999),
        main=True,
        after_fit=True,
    )
    features: tuple[str, ...] = setting(
        (
            "nc_ratio",
            "nucleus_area_um2",
            "integrated_od_um2",
            "chromatin_contrast_od",
            "learned_atypia",
        ),
        "Features",
        "What the classifier looks at.",
    )

    @field_validator("features")
    @classmethod
    def _known_features(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise ValueError("choose at least one feature")
        check_known(names, FEATURES, "feature")
        return tuple(name for name in FEATURES if name in names)


Own = TypeVar("Own", bound=FittedSettings)


def check_features(names: set[str]) -> None:
    if unknown := sorted(names - set(FEATURES)):
        raise InputError(f"it needs features that this version lacks: {', '.join(unknown)}")


def inputs(table: pd.DataFrame, names: Sequence[str]) -> Array:
    """The named features as columns, with logarithms of the skewed ones."""
    if missing := [f"'{name}'" for name in names if name not in table]:
        raise InputError(
            f"The model's cells were measured without the feature {', '.join(missing)}."
        )
    columns = [table[name].to_numpy(float) for name in names]
    return np.column_stack(
        [
            np.log(c.clip(1e-3)) if FEATURES[n].skewed else c
            for n, c in zip(names, columns, strict=True)
        ]
    )


def mean_and_deviation(x: Array) -> tuple[Array, Array]:
    return x.mean(axis=0), x.std(axis=0)


def on_scaled_features(
    settings: type[Own],
    fit: Callable[[Array, Mask, Array, Own], Weights],
    decide: Callable[[Weights, Array, Own], Array],
    scaling: Callable[[Array], tuple[Array, Array]] = mean_and_deviation,
) -> ClassificationMethod[Own]:
    """A method whose functions take `inputs`, less a centre and over a spread from `scaling`."""

    def fit_table(table: pd.DataFrame, malignant: Mask, importance: Array, own: Own) -> Weights:
        x = inputs(table, own.features)
        centre, spread = scaling(x)
        spread = np.where(spread > 1e-9, spread, 1)
        weights = fit((x - centre) / spread, malignant, importance, own)
        return weights | {"centre": centre, "spread": spread}

    def decide_table(weights: Weights, table: pd.DataFrame, own: Own) -> Array:
        x = (inputs(table, own.features) - weights["centre"]) / weights["spread"]
        return decide(weights, x, own)

    return ClassificationMethod(settings, fit_table, decide_table)
