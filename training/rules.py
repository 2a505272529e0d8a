"""Fit the rule-based classifier's defaults to the bundled cells: `python -m training.rules`."""

import numpy as np

from napari_sputum import Model, Settings
from napari_sputum.classification.rules import RULES, fired
from napari_sputum.evaluation.metrics import confusion, rates

PAPERS_OWN = {"curvature_above"}


def main() -> None:
    settings = Settings().changed({"classification.method": "rules"})
    reference = Model().reference_for(settings)
    table, chosen = reference.table, settings.classification

    def merit(**changes: float) -> float:
        trial = chosen.model_copy(update=changes)
        called = fired(table, trial).sum(axis=1).to_numpy() >= trial.votes_needed
        found = rates(confusion(reference.malignant, called))
        return (found["sensitivity"] + found["specificity"]) / 2

    options = {"votes_needed": range(2, 5)} | {
        name: [float(f"{v:.3g}") for v in np.quantile(table[feature], np.linspace(0.05, 0.95, 19))]
        for feature, name in RULES.values()
        if name not in PAPERS_OWN
    }
    for name in [*options] * 4:
        best = max(options[name], key=lambda value, name=name: merit(**{name: value}))
        chosen = chosen.model_copy(update={name: best})
    print({name: getattr(chosen, name) for name in options}, f"balanced accuracy {merit():.3f}")


if __name__ == "__main__":
    main()
