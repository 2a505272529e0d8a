"""Which pages of a TIFF are pictures, and which are their levels, thumbnails and labels."""

import re

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPages, TiffPageSeries

from napari_sputum.core import picture
from napari_sputum.core.arrays import Array
from napari_sputum.core.pixels import coarse_copy
from napari_sputum.io.readers.scene import SIDE_PICTURE
from napari_sputum.io.readers.tiff_tags import OLYMPUS_TAG, needs_libtiff

LIKENESS = 0.7
"""The least correlation between coarse copies of one view."""
GREY_SPACES = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE

Levels = list[TiffPageSeries]


def pictures_among_pages(tiff: TiffFile) -> list[list[Levels]]:
    """For a file whose description does not list them: the focal planes of each picture."""
    pages = [page.aspage() for page in tiff.pages]
    if any(OLYMPUS_TAG in page.tags for page in pages):  # the others are previews
        pages = [page for page in pages if OLYMPUS_TAG in page.tags]
    pages += [sub.aspage() for page in pages if page.subifds for sub in TiffPages(page)]
    pages = [page for page in pages if not _is_side_picture(page)] or pages[:1]
    is_scan = tiff.is_svs or tiff.is_ndpi  # of one picture, whose largest pages are focal planes
    pyramids: list[list[TiffPage]] = []
    for page in sorted(pages, key=lambda page: -page.imagewidth):
        if owner := _pyramid_for(page, pyramids, is_scan):
            is_thumbnail = owner[0].is_tiled and not (page.is_tiled or page.is_subifd)
            if not is_thumbnail:
                owner.append(page)
        elif not pyramids or (
            is_plane_of(page, pyramids[0][0]) if is_scan else not page.is_reduced
        ):
            pyramids.append([page])
    pyramids.sort(key=lambda levels: levels[0].treeindex)
    planes = [[TiffPageSeries([page]) for page in levels] for levels in pyramids]
    if is_scan:
        return [planes]
    # One refusal serves for all the grey pages, and beside colour pictures they are masks.
    return [[one] for one in planes if not _is_grey(one[0].keyframe)] or [planes[:1]]


def _pyramid_for(
    page: TiffPage, pyramids: list[list[TiffPage]], is_scan: bool
) -> list[TiffPage] | None:
    """The one of which this page is a smaller copy, if there is such."""
    owners = [levels for levels in pyramids if _may_be_level(page, levels[-1])]
    if is_scan:
        return next(iter(owners), None)
    at = page.treeindex[0]
    owners.sort(key=lambda levels: (levels[0].treeindex[0] > at, abs(at - levels[0].treeindex[0])))
    is_marked = page.is_reduced or page.is_subifd
    return next((one for one in owners[:2] if is_marked or _shows_same(page, one[0])), None)


def is_plane_of(page: TiffPage, first: TiffPage) -> bool:
    """In a scan. The thumbnail of a small one has its size, but is not tiled."""
    return page.shape == first.shape and page.is_tiled == first.is_tiled


def _is_grey(page: TiffPage) -> bool:
    return page.photometric in GREY_SPACES and page.samplesperpixel < 3


def _is_side_picture(page: TiffPage) -> bool:
    """Aperio names them at the start of a description's second line, Philips of the first."""
    names = [*page.description.splitlines()[:2], str(page.tags.valueof("PageName", ""))]
    names = [re.sub(r" \d+x\d+.*| -offset.*", "", name).strip() for name in names]
    is_ndpi_map = page.is_ndpi and page.tags.valueof(65421, 0) < 0
    return page.is_mask or is_ndpi_map or any(map(SIDE_PICTURE.fullmatch, names))


def _may_be_level(page: TiffPage, finer: TiffPage) -> bool:
    """Smaller, with the same proportions."""
    shrink = finer.imagewidth / page.imagewidth
    slack = 2 + finer.imagelength / finer.imagewidth
    return shrink > 1.2 and abs(finer.imagelength / shrink - page.imagelength) <= slack


def _shows_same(page: TiffPage, larger: TiffPage) -> bool:
    """A smaller page that is not marked as a copy may be one, or a field of its own."""
    if larger.imagewidth * larger.imagelength > picture.FIELD_PIXELS or needs_libtiff(larger):
        return True
    return look_alike(*(_rows_first(one.asarray(), one.axes) for one in (page, larger)))


def _rows_first(pixels: Array, axes: str) -> Array:
    return np.moveaxis(pixels, (axes.index("Y"), axes.index("X")), (0, 1))


def look_alike(*pictures: Array) -> bool:
    """Whether each shows the same view as the first, however large or sharp it is."""
    coarse = list(map(coarse_copy, pictures))
    if min(map(np.std, coarse)) == 0:
        return bool(max(map(np.std, coarse)) == 0)
    return bool(np.corrcoef(coarse)[0].min() > LIKENESS)
