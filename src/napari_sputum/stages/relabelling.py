"""Renaming a class in a taught model, which changes no score and no call."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.stages.classification.adapter import LinearAdapter
from napari_sputum.stages.model import Model


def with_class_renamed(model: Model, old: str, new: str) -> Model:
    """`new` may be a class that it has already, or a call. The model itself if it lacks `old`."""
    adapter, examples = model.adapter, model.examples
    if isinstance(adapter, LinearAdapter):
        if old in (names := adapter.names.values()):
            shown = [new if name == old else name for name in names]
            adapter = dataclasses.replace(adapter, shown_as=tuple(shown))
    elif adapter and old in adapter.classes:
        basis = adapter.basis._replace(labels=_labels(adapter.basis.labels, old, new))
        classes = _classes(adapter.classes, old, new)
        adapter = dataclasses.replace(adapter, classes=classes, basis=basis)
    if examples and old in examples.own_classes:
        classes = _classes(examples.own_classes, old, new)
        own = {name: call for name, call in classes.items() if name != call}
        labels = _labels(examples.labels, old, new)
        examples = dataclasses.replace(examples, labels=labels, own_classes=own)
    if adapter is model.adapter and examples is model.examples:
        return model
    return dataclasses.replace(model, adapter=adapter, examples=examples)


def _labels(labels: Array, old: str, new: str) -> Array:
    return np.where(labels == old, new, labels)


def _classes(calls: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    if calls.get(new, calls[old]) != calls[old]:
        raise InputError(f"The model already has a class {new}, which counts as {calls[new]}.")
    return {new if name == old else name: call for name, call in calls.items()}
