"""Rebuild the bundled models from the `train` splits of data set folders."""

import argparse
import os
import tempfile
from pathlib import Path

STEPS = {"crop": 7000, "field": 9000, "patch": 3000}
PARTS = ["colours", *STEPS, "classifiers"]
PUBLIC_SETS = ("herlev", "cric", "bttfa")
PUBLIC_CREDIT = "cervical cells (Herlev, CRIC), and no sputum"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    add = parser.add_argument
    add("datasets", nargs="*", type=Path, help="default: the public sets in $NAPARI_SPUTUM_DATA")
    add("--out", type=Path, help="default: the package's own folder of bundled models")
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="the other parts must exist")
    add("--work", type=Path, help="keep the cross-validation's networks here, and reuse them")
    add("--seed", type=int, default=0)
    add("--effort", type=float, default=1.0, help="scales the number of training steps")
    options = parser.parse_args()
    if not options.datasets and "NAPARI_SPUTUM_DATA" not in os.environ:
        parser.error("name some data set folders, or set NAPARI_SPUTUM_DATA")
    return options


def rebuild(options: argparse.Namespace, work: Path) -> None:
    if options.out:  # before the import, so that each step runs the networks of the steps before
        os.environ["NAPARI_SPUTUM_MODELS"] = str(options.out.resolve())
        options.out.mkdir(parents=True, exist_ok=True)
    from napari_sputum.io.datasets import read_dataset
    from napari_sputum.networks import BUNDLED
    from training import colours, crop_network, field_network, patch_network, references, validation

    folders = options.datasets or [
        Path(os.environ["NAPARI_SPUTUM_DATA"], name) for name in PUBLIC_SETS
    ]
    images = [image for folder in folders for image in read_dataset(folder, "train")]
    steps = {name: max(20, round(count * options.effort)) for name, count in STEPS.items()}
    hashes = sorted({image.open().digest for image in images})
    (BUNDLED / "training-images.txt").write_text("\n".join(hashes) + "\n", encoding="ascii")

    def wanted(part: str) -> bool:
        if part in options.only:
            print(f"Training: {part}", flush=True)
        return part in options.only

    if wanted("colours"):
        colours.train(images, BUNDLED / "colours.npz", options.seed)
    if wanted("crop"):
        crop_network.train(images, BUNDLED / "crop.onnx", steps["crop"], options.seed)
    if wanted("field"):
        scenes = field_network.gather(
            images, max(10, round(800 * min(options.effort, 1))), options.seed
        )
        field_network.train(scenes, BUNDLED / "field.onnx", steps["field"], options.seed)
    if not {"patch", "classifiers"} & set(options.only):
        return
    views = [patch_network.see(image) for image in images if len(image.marks)]
    if wanted("patch"):
        patch_network.train(views, BUNDLED / "patch.onnx", steps["patch"], options.seed)
    if wanted("classifiers"):
        # Three quarters of the cells, for as many passes as the final network makes.
        views = validation.held_out(views, work, steps["patch"] * 3 // 4, options.seed)
        print(validation.report(views), flush=True)
        odds = validation.odds_of_marks(views)
        tables = references.measure_marked(images, odds, references.bundled_settings())
        names = ", ".join(folder.resolve().name for folder in folders)
        references.train(
            tables, BUNDLED, f"cells of {names}" if options.datasets else PUBLIC_CREDIT
        )


if __name__ == "__main__":
    chosen = parse()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := chosen.work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        rebuild(chosen, folder)
