"""Image files to upright samples, at the bit depth at which they are stored."""

import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
lazy import cv2
lazy import tifffile
lazy from PIL import ExifTags, Image, UnidentifiedImageError

from .errors import attribute_errors

MAX_PIXELS = 150_000_000
MAX_TIFF_BYTES = 2**31  # of one decoded page

RAW_SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".nef"}
RAW_SUFFIXES |= {".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"}

_RAW_REASON = "it is a camera's RAW file; convert it to JPEG, PNG or TIFF"
_SIZE_REASON = f"it has more than {MAX_PIXELS:,} pixels"
_PHOTOMETRIC_TAG = 262
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Raster(NamedTuple):
    """A decoded image."""

    samples: np.ndarray  # upright grey, RGB or RGBA, or CMYK if `mode` says so
    shape: tuple[int, int]  # of the whole image, even if it was decoded at a reduced size
    mode: str  # the colour space of `icc_profile`: L, RGB or CMYK
    icc_profile: bytes | None = None
    bit_depth: int | None = None  # if the file declares one other than its container's
    is_inverted: bool = False  # the minimum is white
    is_lossy: bool = False
    indices: np.ndarray | None = None  # into the palette, if there is one


def read_raster(
    path: str | os.PathLike[str], get_min_side: Callable[[tuple[int, int]], int] | None = None
) -> Raster:
    """Decode a file. `get_min_side` maps its shape to a size that a JPEG may be reduced to."""
    with _open_page(path) as (page, file):
        if not isinstance(page, Image.Image):
            return _decode_tiff_page(page)
        shape = _get_upright_shape(page)
        if get_min_side:  # JPEG decodes several times faster at a fraction of its size
            page.draft(None, (get_min_side(shape),) * 2)
        return _decode_pillow_image(page, file, shape)


def read_file_shape(path: str | os.PathLike[str]) -> tuple[int, int]:
    """Return the upright height and width of an image file."""
    with _open_page(path) as (page, _):
        return _get_upright_shape(page)


@contextmanager
def _open_page(
    path: str | os.PathLike[str],
) -> Iterator[tuple[Image.Image | tifffile.TiffPage, BinaryIO]]:
    """Open a file with Pillow or, if Pillow would lose samples, with tifffile."""
    # Decoders raise many exception types for damaged data.
    with (
        Path(path).open("rb") as file,
        attribute_errors(path, "cannot read the image: ", Exception),
    ):
        if Path(path).suffix.lower() in RAW_SUFFIXES:
            raise ValueError(_RAW_REASON)
        page_index = 0
        if (header := file.peek(16)).startswith(_TIFF_SIGNATURES):
            with tifffile.TiffFile(file) as tiff:
                page = _select_tiff_page(tiff, header)
                if _needs_tifffile(page):
                    yield page, file
                    return
                page_index = page.index
        try:
            with Image.open(file) as image:
                image.seek(page_index or image.tell())
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(_SIZE_REASON)
                yield image, file
        except UnidentifiedImageError:
            raise ValueError(
                "it is damaged, or in a format such as HEIC or RAW; convert it to JPEG or PNG"
            ) from None
        except Image.DecompressionBombError:
            raise ValueError(_SIZE_REASON) from None


def _select_tiff_page(tiff: tifffile.TiffFile, header: bytes) -> tifffile.TiffPage:
    """Return the first page that is not a thumbnail."""
    if not tiff.pages:
        raise ValueError("it is a damaged TIFF file")
    page = tiff.pages.first
    # Most RAW formats are TIFF files whose first page is a preview.
    if page.is_dng or header[8:11] == b"CR\2" or (page.is_reduced and page.subifds):
        raise ValueError(_RAW_REASON)
    if page.is_reduced and len(tiff.pages) > 1:
        second = tiff.pages.get(1).aspage()
        page = page if second.is_reduced else second
    if page.imagelength * page.imagewidth > MAX_PIXELS:
        raise ValueError(_SIZE_REASON)
    byte_count = max(page.size, np.prod(page.chunks, dtype=float)) * np.max(page.bitspersample) / 8
    if byte_count > MAX_TIFF_BYTES:
        raise ValueError(f"it declares {byte_count:,.0f} bytes; the limit is {MAX_TIFF_BYTES:,}")
    return page


def _needs_tifffile(page: tifffile.TiffPage) -> bool:
    is_grey = page.photometric in (tifffile.PHOTOMETRIC.MINISWHITE, tifffile.PHOTOMETRIC.MINISBLACK)
    if page.dtype not in (bool, np.uint8):
        return is_grey or page.photometric == tifffile.PHOTOMETRIC.RGB
    return is_grey and page.samplesperpixel > 1


def _decode_tiff_page(page: tifffile.TiffPage) -> Raster:
    # tifffile would pad the missing data with zeros.
    data_end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
    if data_end > (file_size := page.parent.filehandle.size):
        raise ValueError(f"it is truncated: it declares {data_end:,} bytes, but has {file_size:,}")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, samples)
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    is_rgb = page.photometric == tifffile.PHOTOMETRIC.RGB
    if is_rgb and samples.shape[2] < 3:
        raise ValueError(f"an RGB page must have 3 or more samples; got {samples.shape[2]}")
    colour = samples[..., :3] if is_rgb else samples[..., 0]
    extra_sample = page.extrasamples[0] if page.extrasamples else tifffile.EXTRASAMPLE.UNSPECIFIED
    if extra_sample != tifffile.EXTRASAMPLE.UNSPECIFIED:
        alpha = samples[..., 3 if is_rgb else 1]
        if extra_sample == tifffile.EXTRASAMPLE.ASSOCALPHA:
            opaque = 1 if alpha.dtype.kind == "f" else 2**page.bitspersample - 1
            factor = np.divide(opaque, alpha, out=np.zeros(alpha.shape), where=alpha > 0)
            colour = (np.atleast_3d(colour) * factor[..., None]).clip(0, opaque).astype(alpha.dtype)
        colour = _add_alpha(colour, alpha)
    return Raster(
        _apply_orientation(colour, _get_orientation(page)),
        _get_upright_shape(page),
        "RGB" if is_rgb else "L",
        page.iccprofile,
        _get_tiff_bit_depth(page),
        is_inverted=page.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
    )


def _get_tiff_bit_depth(page: tifffile.TiffPage) -> int | None:
    if page.bitspersample % 8:
        return page.bitspersample
    ome_field = re.search(r'SignificantBits="(\d\d?)"', page.description)
    maximum = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    bit_depth = int(ome_field[1]) if ome_field else maximum.bit_length()
    # Many writers put the container's size or the largest sample in these fields.
    is_declared = 8 <= bit_depth < 16 and (ome_field or maximum == 2**bit_depth - 1)
    return bit_depth if is_declared else None


def _decode_pillow_image(image: Image.Image, file: BinaryIO, shape: tuple[int, int]) -> Raster:
    mode = {"CMYK": "CMYK", "P": "RGB"}.get(image.mode) or Image.getmodebase(image.mode)
    bit_depth, indices = None, None
    if image.format in ("JPEG2000", "PNG", "PPM") and image.mode not in ("1", "P", "F"):
        file.seek(0)
        is_16_bit, bit_depth = _read_declared_depth(file.read(2**16))
    else:
        is_16_bit = False

    if image.mode == "F" or image.mode.startswith("I"):
        samples = np.asarray(image)
        if (transparent := image.info.get("transparency")) is not None:
            is_opaque = samples != transparent
            samples = _add_alpha(samples * is_opaque, is_opaque * np.uint16(65535))
    else:
        if image.mode == "P":
            indices = np.asarray(image)
        elif image.mode == "1" and getattr(image, "tag_v2", {}).get(_PHOTOMETRIC_TAG) == 0:
            indices = np.where(np.asarray(image), 0, 1)  # min-is-white: a palette of white, black
        target = "RGBA" if image.has_transparency_data else "RGB"
        if target == "RGB" and mode == "L" and indices is None:
            target = "L"
        samples = np.asarray(image if image.mode in (target, "CMYK") else image.convert(target))
        # Pillow keeps only the high byte of 16-bit colour, which is too little below 15 bits.
        if is_16_bit and samples[..., :3].max() <= 2 ** max(6, (bit_depth or 0) - 8):
            file.seek(0)
            bgra = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
            if bgra is None:
                raise ValueError("it is damaged")
            samples = bgra[..., [2, 1, 0, 3][: bgra.shape[2]]]
    if bit_depth and np.atleast_3d(samples)[..., :3].max() >= 2**bit_depth:
        bit_depth = 16  # scaled up to the container, as the PNG standard asks

    orientation = _get_orientation(image)
    return Raster(
        _apply_orientation(samples, orientation),
        shape,
        mode,
        image.info.get("icc_profile"),
        bit_depth,
        is_lossy=_is_lossy(image, file),
        indices=None if indices is None else _apply_orientation(indices, orientation),
    )


def _is_lossy(image: Image.Image, file: BinaryIO) -> bool:
    if image.format != "WEBP":
        return image.format in ("AVIF", "JPEG", "MPO")
    file.seek(0)
    return b"VP8L" not in file.read(2**16)  # the chunk of lossless data


def _read_declared_depth(header: bytes) -> tuple[bool, int | None]:
    """Return whether a file has a 16-bit container, and its declared bit depth."""
    if not header.startswith((b"P", b"\x89PNG")):  # JPEG 2000's SIZ segment holds the depth less 1
        return bool(re.search(rb"(?s)\xff\x4f\xff\x51.{38}\x0f", header)), None
    if header.startswith(b"P"):
        maximum = int(re.sub(rb"#[^\r\n]*", b"", header).split(maxsplit=4)[3])
        # Pillow scales any other maximum to the container.
        return (True, None) if maximum == 65535 else (False, 16 if maximum > 255 else None)
    if header[24] != 16:
        return False, None
    chunk = re.search(rb"\0\0\0[\1-\4]sBIT([\10-\20])", header.partition(b"IDAT")[0])
    return True, ord(chunk[1]) if chunk else None


def _add_alpha(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.dstack([np.broadcast_to(np.atleast_3d(colour), (*alpha.shape, 3)), alpha])


def _get_orientation(page: Image.Image | tifffile.TiffPage) -> int:
    """Return the EXIF orientation that remains to be applied after decoding."""
    if not isinstance(page, Image.Image):
        orientation = page.tags.valueof("Orientation")
    elif page.format == "TIFF":  # Pillow applies it
        return 1
    else:
        try:
            orientation = page.getexif().get(ExifTags.Base.Orientation)
        except SyntaxError, struct.error:  # viewers also ignore damaged EXIF data
            return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _get_upright_shape(page: Image.Image | tifffile.TiffPage) -> tuple[int, int]:
    width, height = (
        page.size if isinstance(page, Image.Image) else (page.imagewidth, page.imagelength)
    )
    return (width, height) if _get_orientation(page) >= 5 else (height, width)


def _apply_orientation(samples: np.ndarray, orientation: int) -> np.ndarray:
    if orientation == 1:
        return samples
    image = samples.swapaxes(0, 1) if orientation >= 5 else samples
    axes = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}[orientation]
    return np.ascontiguousarray(np.flip(image, axes))
