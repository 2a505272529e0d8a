"""Each type of cell. Sizes (µm) and optical densities follow real Pap-stained lavage cells."""

import numpy as np
from numpy.random import Generator

from napari_sputum.core.arrays import Array
from napari_sputum.synthetic.sketch import Colour, Sketch, bell, ramp

SKY, TEAL, SLATE = (0.42, 0.21, 0.14), (0.85, 0.4, 0.27), (0.6, 0.48, 0.3)
PINK, ORANGE = (0.1, 0.38, 0.22), (0.08, 0.38, 0.44)
VIOLET, INDIGO, CARBON = (1.0, 1.05, 0.56), (1.2, 1.05, 0.48), (0.8, 0.95, 1.25)
PURPLE = (0.85, 1.15, 0.6)
SQUAMOUS_COLOURS = (SKY, PINK, SKY, ORANGE)


def _add_plate(sketch: Sketch, radius: float, colour: Colour, along: float) -> None:
    """A squamous cell's thin, creased cytoplasm."""
    random, warp = sketch.random, sketch.noise(4)
    depth = sketch.polygon(radius, int(random.integers(5, 8)), along) + 0.55 * warp
    depth += 0.14 * sketch.noise(0.7)
    thickness = 0.55 + 0.4 * depth / radius + 0.09 * sketch.noise(3) + 0.04 * sketch.noise(0.6)
    thickness += bell(depth, 0.6) * (0.25 + 0.25 * warp).clip(0)
    u, v = sketch.along - along, sketch.across
    for fold in range(8):
        angle, offset = random.uniform(0, 6.3), radius * random.uniform(0.35, 0.8)
        sine, cosine = float(np.sin(angle)), float(np.cos(angle))
        past = u * cosine + v * sine + 0.6 * warp - offset
        run = v * cosine - u * sine - random.normal(0, 8)
        if fold == 0:  # an edge turned over, and so doubled
            thickness += 0.4 * ramp(past - 0.75 * radius + offset, 0.6)
        crease = bell(past, 0.4) - 0.5 * bell(past - 0.8, 0.7) + 0.4 * bell(past + 1, 1.6)
        thickness += random.uniform(0.15, 0.55) * crease * bell(run, random.uniform(4, 11))
    sketch.add_cytoplasm(depth, thickness, colour)
    sketch.stain(0.3 * sketch.specks(0.3, 1.9) * ramp(depth - 8, 16) * (depth > 0), VIOLET)


def _add_squamous(sketch: Sketch, radius: float, colour: Colour, along: float = 0) -> None:
    random = sketch.random
    _add_plate(sketch, radius, colour, along)
    # The pink and orange cells are older, and their nuclei have shrunk.
    size, darkness = (random.uniform(3.4, 4), 0.62) if colour == SKY else (3, 0.85)
    nucleus = sketch.oval(size, random.uniform(1.15, 1.4), 0.05, *random.normal((along, 0), 1.5))
    sketch.add_nucleus(nucleus, darkness + 0.1 * sketch.noise(0.28), 0.25, VIOLET)


def squamous(number: int, turn: float, random: Generator) -> Sketch:
    """A large, flat cell with a small nucleus."""
    radius = random.uniform(19, 25)
    sketch = Sketch(1.6 * radius, turn + random.normal(0, 0.5), random)
    _add_squamous(sketch, radius, SQUAMOUS_COLOURS[number % len(SQUAMOUS_COLOURS)])
    return sketch


def squamous_pair(number: int, turn: float, random: Generator) -> Sketch:
    """Two squamous cells whose edges overlap."""
    sketch = Sketch(54, turn + random.normal(0, 0.5), random)
    _add_squamous(sketch, 23, SKY, -19)
    _add_squamous(sketch, 21, PINK, 19)
    return sketch


def macrophage(number: int, turn: float, random: Generator) -> Sketch:
    """Round and foamy, with a bean-shaped nucleus to one side. Every other one holds dust."""
    radius, dusty = random.uniform(8.3, 10), number % 2 == 0
    sketch = Sketch(1.3 * radius, random.uniform(0, 6.3), random)
    depth = sketch.oval(radius, random.uniform(1, 1.2), 0.07) + 0.13 * sketch.noise(0.6)
    dome = 0.7 + 0.45 * np.sqrt((depth / radius).clip(0))
    vacuoles = np.zeros_like(depth)
    for along, across in random.uniform(-radius, radius, (45 if dusty else 90, 2)).tolist():
        distance = np.hypot(sketch.along - along, sketch.across - across)
        vacuoles = np.maximum(vacuoles, ramp(random.uniform(0.3, 1.2) - distance, 0.7))
    foam = 1.1 - 0.36 * vacuoles + 0.07 * sketch.noise(0.35) + 0.07 * sketch.noise(1.2)
    sketch.add_cytoplasm(depth, dome * foam, (0.75, 0.5, 0.36) if dusty else TEAL)
    dust = sketch.specks(0.3, 1.1 if dusty else 1.8) * (1 + 0.4 * sketch.noise(2)).clip(0)
    sketch.stain(
        (0.55 * dust + 0.1 * dusty * (1 + 0.7 * sketch.noise(1.5))) * ramp(depth - 1.5, 2), CARBON
    )
    aside = 0.44 * radius
    nucleus = sketch.oval(random.uniform(3.1, 3.4), 1.35, 0.04, 0, aside)
    nucleus -= 0.7 * bell(np.hypot(sketch.along, sketch.across - aside + 3), 1.6)
    nucleolus = bell(np.hypot(sketch.along - 1, sketch.across - aside), 0.6)
    sketch.add_nucleus(nucleus, 0.7 + 0.08 * sketch.noise(0.3) + 0.25 * nucleolus, 0.2, VIOLET)
    return sketch


def _add_column(sketch: Sketch, along: Array, across: Array) -> None:
    """A ciliated cell, whose terminal bar lies at `along` = 12 and whose tail points back."""
    random, top = sketch.random, 12
    tail, middle = random.uniform(-19, -15), random.uniform(-5, -3.5)
    across = across + random.normal(0, 0.02) * (middle - along).clip(0) ** 2
    stations = [tail - 2, tail, middle - 7, middle - 3, middle + 1, middle + 8, top]
    width = np.interp(along, stations, [-1, 0.4, 1.3, 3.1, 3.7, 3.5, 4])
    below = top - along - 0.03 * across**2
    depth = np.minimum(width - abs(across), below) + 0.1 * sketch.noise(0.8)
    thickness = 0.8 + 0.1 * depth.clip(0, 3) + 0.08 * sketch.noise(0.3) + 0.06 * sketch.noise(1)
    sketch.add_cytoplasm(depth, thickness, SLATE)
    sketch.stain(0.5 * bell(below - 0.4, 0.55) * ramp(depth, 0.4), VIOLET)
    fan = across / (1 - 0.07 * below.clip(-8, 0)) + random.normal(0, 0.03) * below**2
    hairs = np.interp(fan, np.linspace(-4, 4, 26), random.uniform(0.3, 1.3, 26))
    tuft = ramp(-below, 0.4) * ramp(below + 3.6 + 1.5 * hairs, 2.5) * ramp(3.4 - abs(fan), 0.6)
    sketch.stain(tuft * hairs, (0.19, 0.3, 0.16))
    nucleus = 3.4 - np.hypot((along - middle) / 1.22, across * 1.15)
    chromatin = 0.68 + 0.12 * sketch.noise(0.25) + 0.4 * sketch.specks(0.35, 1.5)
    sketch.add_nucleus(nucleus, chromatin, 0.35, PURPLE)


def bronchial(number: int, turn: float, random: Generator) -> Sketch:
    """One ciliated cell, drawn out along the smear."""
    sketch = Sketch(22, turn + random.normal(0, 0.5) + np.pi * number, random)
    _add_column(sketch, sketch.along, sketch.across + random.normal(0, 0.008) * sketch.along**2)
    return sketch


def palisade(number: int, turn: float, random: Generator) -> Sketch:
    """Four ciliated cells side by side, fanning out a little from their tails."""
    sketch = Sketch(28, turn - np.pi / 2 + random.normal(0, 0.4), random)
    focus = 70
    along = np.hypot(sketch.along + focus, sketch.across) - focus
    for place in np.arange(4) - 1.5:
        angle = np.arctan2(sketch.across, sketch.along + focus) - place * 0.1
        _add_column(sketch, along + random.normal(0, 0.2), angle * (along + focus))
    return sketch


def neutrophil(number: int, turn: float, random: Generator) -> Sketch:
    """Three or four dark lobes in a curved row."""
    sketch = Sketch(7, random.uniform(0, 6.3), random)
    depth = sketch.oval(random.uniform(4.3, 5), random.uniform(1, 1.35), 0.1)
    depth += 0.15 * sketch.noise(0.5)
    sketch.add_cytoplasm(depth, 0.65 + 0.12 * depth + 0.13 * sketch.noise(0.3), (0.6, 0.36, 0.22))
    count = 4 if number % 3 == 0 else 3
    turns = (np.arange(count) + random.normal(0, 0.1, count)) * random.uniform(4, 5) / count
    sizes = random.uniform(2.3, 3.2, count) / count**0.5
    lobes = [
        sketch.oval(size, random.uniform(0.7, 1.5), 0.18, 2.2 * np.cos(at), 2 * np.sin(at))
        for size, at in zip(sizes, turns, strict=True)
    ]
    sketch.add_nucleus(np.max(lobes, axis=0), 0.9 + 0.2 * sketch.noise(0.35), 0.3, VIOLET)
    return sketch


def lymphocyte(number: int, turn: float, random: Generator) -> Sketch:
    """A small, dark, round nucleus with a sliver of cytoplasm."""
    radius = random.uniform(2.1, 2.4)
    sketch = Sketch(5, random.uniform(0, 6.3), random)
    depth = sketch.oval(radius + 0.8, 1.1, 0.1, 0.5)
    sketch.add_cytoplasm(depth, 1.2 + 0.12 * sketch.noise(0.3), TEAL)
    sketch.add_nucleus(sketch.oval(radius, 1, 0.05), 1.25 + 0.22 * sketch.noise(0.35), 0.1, VIOLET)
    return sketch


def carcinoma(number: int, turn: float, random: Generator) -> Sketch:
    """A large, irregular, coarse nucleus in dense cytoplasm. Every third cell is keratinised."""
    radius, keratinised = random.uniform(7.4, 8.4), number % 3 == 1
    sketch = Sketch((3.4 if keratinised else 2.4) * radius, turn + random.normal(0, 0.8), random)
    stretch = random.uniform(1.15, 1.4)
    nucleus = sketch.oval(radius, stretch, 0.13) + 0.12 * sketch.noise(0.8)
    depth = sketch.oval(1.38 * radius, stretch, 0.17, 1.5, 0.5)
    if number % 6 == 1:  # a tadpole's tail
        bend = sketch.across - random.uniform(0.006, 0.013) * sketch.along**2
        beyond = sketch.along - sketch.along.clip(0, 2.7 * radius)
        tail = 4.4 - 0.13 * abs(sketch.along) - np.hypot(bend, beyond) + 0.3 * sketch.noise(2)
        depth = np.logaddexp(depth, tail)
    depth = np.maximum(depth, nucleus + 1) + 0.1 * sketch.noise(0.7)
    thickness = 0.65 + 0.55 * ramp(depth - 2, 4) + 0.09 * sketch.noise(1.2)
    thickness += 0.05 * sketch.noise(0.3)
    sketch.add_cytoplasm(depth, thickness, (0.15, 0.68, 0.68) if keratinised else (0.9, 0.42, 0.25))
    chromatin = 0.95 + 0.1 * keratinised + 0.22 * sketch.noise(0.35) + 0.15 * sketch.noise(1)
    sketch.add_nucleus(nucleus, chromatin, 0.3, VIOLET if keratinised else INDIGO)
    for side in (-1, 1):
        at = random.normal((0.35 * side * radius, 0), 0.12 * radius)
        nucleolus = sketch.oval(random.uniform(0.8, 1.5), 1.2, 0.15, *at)
        sketch.stain(ramp(nucleolus, 0.7), (0.6, 0.8, 0.45))
    return sketch
