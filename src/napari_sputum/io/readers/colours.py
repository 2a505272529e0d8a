"""From samples in any declared colour space to sRGB."""

import io
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from napari_sputum.core.arrays import Array, RGBImage
from napari_sputum.core.errors import InputError, NotAStain
from napari_sputum.core.levels import Level, sample_of
from napari_sputum.core.pixels import GREY, coarse_copy, full_scale, to_bytes
from napari_sputum.io.readers.scene import Channel, Colours

PRIMARY_NAMES = r"^r$|\bred\b", r"^g$|\bgreen\b", r"^b$|\bblue\b"
LEAST_TINT = 0.08
"""From place to place, a stain's colour varies by more than this share of its brightness."""


def conversion(colours: Colours, levels: Sequence[Level]) -> Callable[[Array], Array] | None:
    """What turns samples into 8-bit sRGB and any alpha. None if only their range may differ."""
    space, samples, dtype = colours.space, levels[0].shape[2], levels[0].dtype
    count = {"palette": 1, "cmyk": 4}.get(space, 3)
    if samples < count:
        raise NotAStain(GREY)
    order = _channel_order(colours, levels) if space == "channels" else list(range(count))
    spare = [sample for sample in range(samples) if sample not in order]
    if spare and (colours.alpha or _is_named_alpha(colours.channels, spare[0])):
        order.append(spare[0])
    profile = _profile_transform(colours.profile, "CMYK" if space == "cmyk" else "RGB")
    is_rgb = space in ("rgb", "channels")
    if is_rgb and order == list(range(samples)) and not profile and colours.alpha != "associated":
        return None
    if dtype == np.uint8 or not (is_rgb or dtype.kind == "f"):
        scale = 256.0**dtype.itemsize
    else:
        scale = full_scale(sample_of(levels)[..., order])

    def convert(stored: Array) -> Array:
        values = stored if order == list(range(samples)) else stored[..., order]
        values, alpha = values[..., :count], values[..., count:]
        if colours.alpha == "associated" and alpha.size and space != "palette":
            opaque = 1.0 if dtype.kind == "f" else scale - 1
            whole = values * (opaque / np.where(alpha > 0, alpha, opaque).astype(np.float32))
            values = whole if dtype.kind == "f" else whole.round().clip(0, opaque).astype(dtype)
        rgb = _to_srgb(values, colours, scale, profile)
        return np.dstack([rgb, (alpha != 0) * np.uint8(255)]) if alpha.size else rgb

    return convert


def _to_srgb(
    values: Array, colours: Colours, scale: float, profile: ImageCms.ImageCmsTransform | None
) -> RGBImage:
    if colours.space in ("cielab", "icclab", "itulab"):
        return _through(_lab_transform(), "LAB", _signed_lab(values, colours))
    if colours.palette is not None:
        pixels = colours.palette.take(values[..., 0], axis=0, mode="clip")
    else:
        pixels = to_bytes(values, scale)
    if colours.space == "ycbcr":
        pixels = _from_ycbcr(pixels, colours)
    if colours.space == "cmyk":
        return _through(profile, "CMYK", pixels)
    return _through(profile, "RGB", pixels) if profile else pixels


def _through(transform: ImageCms.ImageCmsTransform | None, mode: str, pixels: Array) -> RGBImage:
    image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    return np.asarray(transform.apply(image) if transform else image.convert("RGB"))


def _from_ycbcr(codes: Array, colours: Colours) -> RGBImage:
    """As in section 21 of TIFF 6.0."""
    black, white = np.reshape(colours.reference, (3, 2)).T
    red, green, blue = colours.luma
    luma_and_chroma = np.array(
        [[red, green, blue], [-red, -green, 1 - blue], [1 - red, -green, -blue]]
    ) / [[1], [2 - 2 * blue], [2 - 2 * red]]
    matrix = np.linalg.inv(luma_and_chroma) * (255, 127, 127) / (white - black)
    rows = np.column_stack([matrix, -matrix @ black])
    return np.asarray(Image.fromarray(codes).convert("RGB", tuple(rows.ravel())))


def _signed_lab(values: Array, colours: Colours) -> Array:
    """As 8-bit CIELab: lightness to 255, and a* and b* as signed bytes."""
    if values.dtype.kind == "f":
        lab = values * (2.55, 1, 1)
    else:
        size = values.dtype.itemsize
        lab = values.astype(f"u{size}") / np.float32(256 ** (size - 1))
        if colours.space == "cielab":
            lab[..., 1:] -= 256 * (lab[..., 1:] >= 128)
        elif colours.space == "icclab":
            lab[..., 1:] -= 128
        else:  # the default ranges of ITU-T T.42
            lab[..., 1:] = (lab[..., 1:] - (128, 96)) * (170 / 255, 200 / 255)
    return np.asarray(lab.round().clip((0, -128, -128), (255, 127, 127)).astype("i2").astype("u1"))


@lru_cache(1)
def _lab_transform() -> ImageCms.ImageCmsTransform:
    lab, srgb = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
    return ImageCms.buildTransform(lab, srgb, "LAB", "RGB")


@lru_cache(16)
def _profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB in effect, or that is for pixels of another kind."""
    if not profile:
        return None
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError as error:
        raise InputError(f"its colour profile is damaged ({error})") from error
    probe = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).T.astype(np.uint8)
    if mode == "RGB" and np.abs(_through(transform, mode, probe) - probe.astype(int)).max() <= 1:
        return None
    return transform


def _channel_order(colours: Colours, levels: Sequence[Level]) -> list[int]:
    """Where red, green and blue lie. Names come first: programs hand out colours by position."""
    channels, count = colours.channels, levels[0].shape[2]
    if len(channels) == count:
        for primaries in (map(_named_primary, channels), map(_shown_primary, channels)):
            found = list(primaries)
            if all(found.count(primary) == 1 for primary in range(3)):
                return [found.index(primary) for primary in range(3)]
    if count > 4:
        raise NotAStain(f"the image is a stack of {count} grey planes or channels, not RGB")
    if len({channel.colour for channel in channels}) > 1:
        raise NotAStain(
            "its channels are not red, green and blue, as in fluorescence; "
            "a bright-field picture of a Papanicolaou stain is needed"
        )
    if _is_untinted(sample_of(levels)):
        raise NotAStain(GREY)
    return [0, 1, 2]


def _is_untinted(sample: Array) -> bool:
    """Whether three planes are one grey picture at different depths, and so alike from afar."""
    coarse = np.array([coarse_copy(sample[..., plane]) for plane in range(3)])
    changes = coarse - coarse.mean(axis=1, keepdims=True)
    shade = changes.mean(axis=0)
    is_blank = shade.std() <= 0.005 * coarse.mean()
    return bool(not is_blank and (changes - shade).std() < LEAST_TINT * shade.std())


def _is_named_alpha(channels: Sequence[Channel], index: int) -> bool:
    return index < len(channels) and channels[index].name.lower() in ("a", "alpha")


def _named_primary(channel: Channel) -> int | None:
    name = channel.name.strip().lower().replace("_", " ")
    return next((at for at, word in enumerate(PRIMARY_NAMES) if re.search(word, name)), None)


def _shown_primary(channel: Channel) -> int | None:
    strong = np.flatnonzero(np.greater(channel.colour or 0, 127))
    return int(strong[0]) if len(strong) == 1 else None
