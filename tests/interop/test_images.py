"""Images that Pillow and OpenCV wrote are read as the pictures that they were made from."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

EXIF_ORIENTATION = 0x0112
NOISE = np.random.default_rng(0).integers(0, 256, (21, 34, 4), np.uint8)
LOSSLESS = [
    ("PNG", {}),
    ("TIFF", {}),
    ("TIFF", {"compression": "tiff_lzw"}),
    ("TIFF", {"big_tiff": True}),
    ("BMP", {}),
    ("WEBP", {"lossless": True, "exact": True}),
]
LOSSY = [("JPEG", {}), ("JPEG", {"progressive": True}), ("WEBP", {}), ("TIFF", {"compression": "jpeg"})]
MODES = {"PNG": "1 L LA P RGB RGBA", "TIFF": "1 L LA P RGB RGBA CMYK", "BMP": "1 L P RGB RGBA", "WEBP": "RGB RGBA"}
# What makes the stored pixels of the upright picture.
TO_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def picture(mode):
    image = Image.fromarray(NOISE)
    return image.convert(mode) if mode.endswith("A") else image.convert("RGB").convert(mode)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def decode(program, tmp_path):
    """Reads each of the contents from a file, whose extension is wrong for most. Gives the paths and the refusals."""

    def run(contents):
        paths = [tmp_path / f"{index}.jpg" for index in range(len(contents))]
        for path, content in zip(paths, contents):
            path.write_bytes(content)
        result = program("tests/decode")(*paths)
        assert result.stderr == ""
        return paths, result.stdout.splitlines()

    return run


@pytest.fixture
def expect(decode):
    """Takes pairs of a file's content and its picture."""

    def check(pairs, levels=0):
        paths, refusals = decode([content for content, _ in pairs])
        assert not refusals
        for path, (_, expected) in zip(paths, pairs):
            ours, theirs = (np.asarray(image.convert("RGB"), int) for image in (Image.open(f"{path}.ppm"), expected))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=levels, err_msg=path.name)

    return check


@pytest.mark.parametrize(("kind", "options"), LOSSLESS)
def test_every_pixel_format(expect, kind, options):
    expect([(encoded(picture(mode), kind, **options), picture(mode)) for mode in MODES[kind].split()])


def test_lossy_formats_decode_as_in_pillow(expect):
    files = [encoded(picture("RGB"), kind, **options) for kind, options in LOSSY]
    files += [encoded(picture(mode), "JPEG", progressive=scans) for mode in ("L", "CMYK") for scans in (False, True)]
    # Adobe's marker says how the four channels are coded; this makes the same numbers a YCCK file.
    ycck = bytearray(files[-1])
    ycck[ycck.index(b"Adobe") + 11] = 2
    expect([(content, Image.open(io.BytesIO(content))) for content in [*files, ycck]])


def test_a_palette_with_transparency(expect):
    expect([(encoded(picture("P"), "PNG", transparency=bytes(range(200))), picture("P"))])


@pytest.mark.parametrize("extension", [".png", ".tif"])
def test_16_bits(expect, extension):
    def wide(mode):
        levels = np.asarray(picture(mode), np.uint16) * 257
        if mode != "L":
            levels[..., :3] = levels[..., 2::-1]
        return cv2.imencode(extension, levels)[1]

    expect([(wide(mode), picture(mode)) for mode in ("L", "RGB", "RGBA")])


@pytest.mark.parametrize(("kind", "options"), [row for row in LOSSLESS + LOSSY[:3] if row[0] != "BMP"])
def test_every_orientation(expect, kind, options):
    # Flat blocks of 16, so that a lossy format loses little whichever way up they are.
    upright = Image.fromarray(NOISE[:2, :3, 0].repeat(16, 0).repeat(16, 1)).convert("RGB")
    best = {} if kind == "TIFF" else {"quality": 100}
    pairs = []
    for orientation, turn in TO_STORED.items():
        exif = Image.Exif()
        exif[EXIF_ORIENTATION] = orientation
        pairs.append((encoded(upright.transpose(turn), kind, exif=exif, **best, **options), upright))
    expect(pairs, levels=4 if (kind, options) in LOSSY else 0)


def test_a_file_that_is_cut_off_is_refused_in_one_line(decode):
    files = [encoded(picture("RGB"), kind, **options) for kind, options in LOSSLESS + LOSSY]
    paths, refusals = decode([whole[: int(share * len(whole))] for whole in files for share in (0.02, 0.5, 0.8)])
    assert len(refusals) == len(paths) and all("cut off" in line for line in refusals)
