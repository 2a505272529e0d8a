"""The ways in which people save a picture, and the files that end up beside it."""

import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from PIL import Image


def planar(rgb):
    return np.moveaxis(rgb, 2, 0)


def opaque(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])


def tiff(change=lambda rgb: rgb, **options):
    return lambda path, rgb: tifffile.imwrite(path, change(rgb), **{"photometric": "rgb"} | options)


def png(change):
    return lambda path, rgb: path.write_bytes(imagecodecs.png_encode(change(rgb)))


def pillow(path, rgb):
    Image.fromarray(rgb).save(path)


SAVED_AS = {
    "plain.png": pillow,
    "plain.bmp": pillow,
    "UPPER é 細胞.PNG": pillow,
    "alpha.png": png(opaque),
    "16.png": png(lambda rgb: rgb.astype(np.uint16) * 257),
    "12.png": png(lambda rgb: rgb.astype(np.uint16) * 16),
    "planar.tif": tiff(planar, planarconfig="separate"),
    "tiled.tif": tiff(tile=(64, 64)),
    "lzw.TIFF": tiff(compression="lzw"),
    "alpha.tif": tiff(opaque),
    "16.tif": tiff(lambda rgb: rgb.astype(np.uint16) * 257),
    "12.tif": tiff(lambda rgb: (rgb * (4095 / 255)).round().astype(np.uint16)),
    "float.tif": tiff(lambda rgb: (rgb / 255).astype(np.float32)),
    "channels.tif": tiff(planar, photometric="minisblack"),
    "leading.tif": tiff(lambda rgb: rgb[None]),
    "imagej.tif": tiff(planar, photometric="minisblack", imagej=True, metadata={"axes": "CYX"}),
}


def claiming(side):
    """A PNG whose header claims this many pixels on a side."""

    def save(path, rgb):
        Image.new("RGB", (4, 4)).save(path)
        content = bytearray(path.read_bytes())
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        path.write_bytes(content)

    return save


def truncated(path, rgb):
    pillow(path, rgb)
    path.write_bytes(path.read_bytes()[:5000])


def rotated(path, rgb):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(rgb).rotate(90, expand=True).save(path, exif=exif, quality=95)


def cmyk(path, rgb):
    options = {"quality": 95} if path.suffix == ".jpg" else {}
    Image.fromarray(rgb).convert("CMYK").save(path, **options)


SAVED_AS |= {"inks.tif": cmyk, "in/plain.png": pillow, "=1+1.png": pillow}
LOSSY = {
    "plain.jpg": pillow,
    "turned.jpg": rotated,
    "inks.jpg": cmyk,
    "palette.png": lambda path, rgb: Image.fromarray(rgb).quantize(256).save(path),
}
BLANK = {
    "white.png": png(lambda rgb: np.full_like(rgb, 255)),
    "black.png": png(np.zeros_like),
    "thin.png": png(lambda rgb: rgb[:, 300:305].copy()),
}
REFUSED = {
    "one.png": (png(lambda rgb: rgb[..., 1].copy()), "grey"),
    "dark.png": (png(lambda rgb: (255 - rgb) * np.uint8([0, 1, 1]) // 2), "fluorescence"),
    "five.tif": (tiff(lambda rgb: np.stack([rgb[..., 1]] * 5), photometric="minisblack"), "grey"),
    "scan.isyntax": (lambda path, rgb: path.write_text("<DataObject>"), ".isyntax files cannot"),
    "huge.png": (claiming(9_200), "limit"),
    "half.png": (truncated, "truncated"),
    "nothing.jpg": (lambda path, rgb: path.touch(), "damaged"),
    "words.tif": (lambda path, rgb: path.write_text("some words"), "another format"),
}
CLUTTER = ["Thumbs.db", ".DS_Store", "._plain.png", "notes.txt"]


def save_all(folder, rgb):
    (folder / "in").mkdir(parents=True)
    refused = {name: save for name, (save, _) in REFUSED.items()}
    for name, save in (SAVED_AS | LOSSY | BLANK | refused).items():
        save(folder / name, rgb)
    for name in CLUTTER:
        (folder / name).write_bytes(b"\0\1")
