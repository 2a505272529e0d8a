"""Each algorithm beside the fastest peer that we know, on the same pixels in the same run."""

import cv2
import numpy as np
import skfuzzy
from skimage.feature import multiscale_basic_features
from sklearn.cluster import MeanShift
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_rand_score

import napari_sputum as sputum
from benchmarks.common import CROWDED, CSF_FIELDS, CSF_PIXEL_SIZE, header, line, seconds
from napari_sputum.core.field import Field
from napari_sputum.evaluation.detection import level_counts, sweep
from napari_sputum.io.images import open_picture
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection import bayes
from napari_sputum.stages.detection.stage import DetectionSettings, detect
from napari_sputum.stages.segmentation.fuzzy_c_means import fuzzy_c_means
from napari_sputum.stages.segmentation.hopfield import hopfield
from napari_sputum.stages.segmentation.mean_shift import enhance, find_modes

CONVERSIONS = {
    "hsv": cv2.COLOR_RGB2HSV_FULL,
    "ycbcr": cv2.COLOR_RGB2YCrCb,
    "lab": cv2.COLOR_RGB2LAB,
}


def compare(work: str, ours: float, peer: str, theirs: float) -> None:
    line(work, ours, peer, theirs, f"{theirs / ours:.1f}×")


def _bayes(field: Field) -> None:
    ranges = [0, 256] * 3
    for space in bayes.SPACES:
        settings = DetectionSettings(method="bayes", colour_space=space)

        def converted(space: str = space) -> np.ndarray:
            return (
                cv2.cvtColor(field.rgb, CONVERSIONS[space]) if space in CONVERSIONS else field.rgb
            )

        histogram = cv2.Mat(
            cv2.calcHist([converted()], [0, 1, 2], None, [64] * 3, ranges), wrap_channels=False
        )
        theirs = seconds(
            lambda h=histogram: cv2.calcBackProject([converted()], [0, 1, 2], h, ranges, 1), 15
        )
        ours = seconds(lambda s=settings: bayes.probability(field, s, Bundle.default()), 15)
        compare(f"Bayes, {space}", ours, "OpenCV `calcBackProject`", theirs)

        def first_sight(settings: DetectionSettings = settings) -> None:
            bayes._posteriors.cache_clear()
            bayes.probability(field, settings, Bundle.default())

        if space == "rgb":
            other = open_picture(CSF_FIELDS[1]).scaled(CSF_PIXEL_SIZE).field()
            unseen = seconds(
                lambda s=settings, f=other: bayes.probability(f, s, Bundle.default()),
                1,
                warm_up=False,
            )
            compare("Bayes, rgb, first sight of the next field", unseen, "the same", theirs)
            compare(
                "Bayes, rgb, before any colour is known", seconds(first_sight), "the same", theirs
            )


def _mean_shift(field: Field, result: sputum.Result) -> None:
    outline = result.cells.outlines[
        np.abs(result.table.cell_area_um2 / field.pixel_size**2 - 10_000).argmin()
    ]
    mask = outline.parts > 0
    grey = enhance(field.grey[outline.box.slices], mask, "stretch")
    # A flat kernel of radius 2σ has about the spread of a Gaussian of σ.
    levels, pixels = 12.0, 18.0
    points = np.column_stack([grey[mask] / levels, np.argwhere(mask) / pixels])
    compare(
        f"Mean shift, a cell of {mask.sum():,} pixels",
        seconds(lambda: find_modes(grey, mask, levels, pixels), 15),
        "scikit-learn `MeanShift`",
        seconds(lambda: MeanShift(bandwidth=2, bin_seeding=True).fit(points), 3),
    )
    everything = np.ones(field.shape, bool)
    compare(
        "Mean shift, every pixel of the field",
        seconds(lambda: find_modes(field.grey, everything, levels, 8.0)),
        "OpenCV `pyrMeanShiftFiltering`",
        seconds(lambda: cv2.pyrMeanShiftFiltering(field.rgb, 16, 2 * levels), 1, warm_up=False),
    )


def _clustering(field: Field, mask: np.ndarray) -> None:
    pixels = np.resize(field.rgb[mask], (570_000, 3))
    answers = []
    theirs = seconds(
        lambda: answers.append(skfuzzy.cmeans(pixels.T.astype(float), 4, 2, 0.005, 50, seed=0)),
        1,
        False,
    )
    same = adjusted_rand_score(answers[0][1].argmax(axis=0), fuzzy_c_means(pixels, 4).labels)
    work = (
        f"Fuzzy c-means, 570,000 pixels, 4 clusters (adjusted Rand index with the peer {same:.3f})"
    )
    compare(work, seconds(lambda: fuzzy_c_means(pixels, 4)), "scikit-fuzzy `cmeans`", theirs)
    work = f"Hopfield, the same pixels, {len(hopfield(pixels, 4).errors)} of at most 120 iterations"
    compare(work, seconds(lambda: hopfield(pixels, 4)), "the same", theirs)


def _whole_field(name: str, rgb: np.ndarray, pixel_size: float) -> None:
    def describe() -> np.ndarray:
        features = multiscale_basic_features(rgb, channel_axis=-1, sigma_max=8)
        return features.reshape(-1, features.shape[-1])

    result = sputum.analyze(rgb, pixel_size)
    cells, nuclei = result.labels()
    classes = ((cells > 0).astype(int) + (nuclei > 0)).ravel()
    forest = RandomForestClassifier(50, max_depth=10, n_jobs=-1, random_state=0).fit(
        describe()[::300], classes[::300]
    )
    compare(
        f"Pixels to calls, {name} ({len(result.cells)} cells)",
        seconds(lambda: sputum.analyze(rgb, pixel_size).table),
        "scikit-image features and a forest of 50 trees, 10 deep",
        seconds(lambda: forest.predict(describe()), 1, warm_up=False),
    )


def run() -> None:
    header("Work, on a 2048×1536 CSF field", "Ours", "Peer", "Peer's", "Ratio")
    field = open_picture(CSF_FIELDS[0]).scaled(CSF_PIXEL_SIZE).field()
    result = sputum.analyze(field.rgb, CSF_PIXEL_SIZE)
    in_cells = result.labels()[0] > 0
    _bayes(field)
    _mean_shift(field, result)
    _clustering(field, in_cells)
    _whole_field("CSF", field.rgb, CSF_PIXEL_SIZE)
    _whole_field("a crowded CRIC field, 1280×960", open_picture(CROWDED).read(), 0.25)
    settings, truth = DetectionSettings(method="bayes"), in_cells.astype(np.int8)
    once = seconds(lambda: detect(field, settings, Bundle.default()), 15)
    curve = seconds(
        lambda: sweep(
            level_counts(bayes.probability(field, settings, Bundle.default()), truth), settings
        ),
        15,
    )
    line(
        "ROC over 100 values of λ",
        curve,
        "one detection",
        once,
        f"takes {curve / once:.1f}× as long",
    )
