"""Write the stored-format fixtures of the current format version. Never rewrite released ones."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.geometry import Box
from napari_sputum.io.settings_files import Recipe, save_recipe
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project
from napari_sputum.stages.detection.colours import Colours

root = Path(sys.argv[1])
(folder := root / "project").mkdir(parents=True)
field = sputum.synthetic_field(1, (560, 720))
Image.fromarray(field.rgb).save(image := folder / "synthetic.jpg", quality=85)
result = sputum.analyze(image, 0.25)

# The labels are the generator's own truth, standing in for a person's.
rows = [result.row_near(y, x) for y, x in field.truth[["y", "x"]].to_numpy()]
notes = Annotations(pixel_size=0.25)
for number, (row, label) in enumerate(zip(rows[:12], field.truth.label, strict=False)):
    notes = edits.judge(result, notes, [row], "macrophage" if number == 0 else label)
centre = tuple(result.cells.centres[rows[-1]])
notes = edits.split(result, notes, centre, centre)
notes = notes.repainted(np.arange(1, 9).repeat(100).reshape(40, 20), Box(0, 0, 40, 20))

editor = ProjectEditor(Project(folder), print, reader="Generator")
settings = sputum.Settings().changed({"classification.threshold": 0.4})
editor.annotate(editor.project.picture(image.name), notes)
editor.configure(settings)
editor.add_class("macrophage", "benign")
editor.move_images([editor.project.id_of(image.name)], "S1")
specimen = editor.project.catalogue.specimen_of(editor.project.id_of(image.name))
editor.set_category(specimen, "atypical")
editor.set_note(specimen, "Synthetic.")
editor.flush()
colours = Colours.count(field.rgb[::20, ::20].reshape(-1, 3), field.cells[::20, ::20].ravel() > 0)
editor.use_model(dataclasses.replace(sputum.train(folder, settings)[0], colours=colours))
editor.close()

sputum.analyze(image, model=editor.model).table[["score"]].round(4).to_csv(
    root / "scores.csv", index=False
)
paper = sputum.Settings.preset("paper").changed({"detection.bins": 32})
save_recipe(Recipe(paper, 0.25), root / "settings.json")
