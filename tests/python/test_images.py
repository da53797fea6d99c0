"""Images as inputs of the command, against Pillow."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from conftest import FIXTURES, cli, dump, make_model, node

MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])
ANY_SIZE = ["N", "H", "W", 3]


def noise(height=37, width=21, channels=3, mode=None):
    pixels = np.random.default_rng(height * width).integers(0, 256, (height, width, channels), np.uint8)
    return Image.frombytes(mode or {3: "RGB", 4: "RGBA"}[channels], (width, height), pixels.tobytes())


def encode(image, file_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def png(width, height, rows, interlaced=False):
    """An RGB file of a kind that Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def imagenet(image):
    """What torchvision's Resize(256), CenterCrop(224), ToTensor and Normalize do."""
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.float32(image.crop((left, top, left + 224, top + 224)))
    return ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)


@pytest.fixture
def feed(tmp_path):
    """Gives files to a model that returns its input. The result is that input, or the message of a failure."""

    def call(contents, *flags, shape=ANY_SIZE, dtype=np.uint8, status=0):
        model = make_model(node("Identity", "x"), {"x": (np.dtype(dtype), shape)})
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        paths = [tmp_path / f"image {i}" for i in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        call.process = cli("run", tmp_path / "model.onnx", *flags, *paths, "-o", tmp_path / "y.npy", status=status)
        return call.process.stderr if status else np.load(tmp_path / "y.npy")

    return call


def check_against_pillow(feed, content):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    np.testing.assert_array_equal(feed([content])[0], expected, strict=True)


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(
    ("file_format", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
        ("PNG", "P", {"transparency": bytes(range(200))}),
        ("PNG", "P", {"bits": 4}),
        ("PNG", "L", {"transparency": 7}),
        *(("JPEG", mode, {"progressive": late}) for mode in ["L", "RGB"] for late in [False, True]),
        *(("JPEG", "RGB", {"subsampling": level}) for level in [0, 1]),
    ],
)
def test_forms(feed, file_format, mode, options):
    check_against_pillow(feed, encode(noise(channels=4).convert(mode), file_format, **options))


def test_cmyk(feed):
    check_against_pillow(feed, encode(noise(channels=4, mode="CMYK"), "JPEG"))


def test_sixteen_bits_keep_the_high_byte(feed):
    grey = np.array(noise().convert("L"))
    content = encode(Image.fromarray(grey.astype(np.uint16) * 256 + grey[::-1]))
    np.testing.assert_array_equal(feed([content], shape=["N", 1, "H", "W"])[0, 0], grey)


def test_interlaced(feed):
    pixels = np.array(noise())
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row for top, left, down, across in passes for row in pixels[top::down, left::across]]
    check_against_pillow(feed, png(21, 37, rows, interlaced=True))


@pytest.mark.parametrize(("file_format", "mode"), [("PNG", "RGB"), ("JPEG", "RGB"), ("JPEG", "L")])
@pytest.mark.parametrize("orientation", range(10))
def test_orientations(feed, file_format, mode, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    check_against_pillow(feed, encode(noise().convert(mode), file_format, exif=exif))


@pytest.mark.parametrize(("file_format", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True})])
@pytest.mark.parametrize("end", [20, 700, -30])
def test_truncated_file(feed, file_format, options, end):
    message = feed([encode(noise(), file_format, **options)[:end]], status=3)
    assert "image 0" in message
    assert "truncated" in message


@pytest.mark.parametrize("side", [60000, 65535])
def test_huge_header(feed, side):
    jpeg = encode(noise(), "JPEG").replace(struct.pack(">HH", 37, 21), struct.pack(">HH", side, side), 1)
    for content in [jpeg, png(side, side, []), png(2**31 - 1, 1, [])]:
        assert "image 0" in feed([content], status=5)


@pytest.mark.parametrize(
    "size", [(375, 500), (501, 333), (256, 259), (256, 261), (31, 45), (1, 1), (1203, 997), (999, 300)]
)
def test_imagenet(feed, size):
    image = noise(*size)
    actual = feed([encode(image)], "--preprocess", "imagenet", shape=[1, 3, 224, 224], dtype=np.float32)
    np.testing.assert_array_equal(actual[0], imagenet(image), strict=True)


@pytest.mark.parametrize("size", [(37, 21), (9, 300), (300, 9), (900, 7), (17, 90), (90, 33), (5, 5)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_resized_to_a_fixed_input(feed, size, mode):
    image = noise(*size)
    expected = np.atleast_3d(image.convert(mode).resize((33, 17), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(feed([encode(image)], shape=[1, *expected.shape])[0], expected)
    assert "resized from" in feed.process.stderr
    assert "bytes as they are" in feed.process.stderr


def test_crop_pads_a_smaller_image(feed):
    expected = np.pad(np.array(noise())[14:24], [(0, 0), (1, 2), (0, 0)])
    np.testing.assert_array_equal(feed([encode(noise())], "--center-crop", "10x24")[0], expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_values_and_channel_order(feed, dtype):
    flags = ["--scale", "1/2", "--bgr", "--std", "4", "--mean", "1,-2,3"]
    expected = (np.array(noise())[..., ::-1] / 2 - [1, -2, 3]) / 4
    np.testing.assert_array_equal(feed([encode(noise())], *flags, dtype=dtype)[0], expected.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("shape", "flags", "expected"),
    [
        ([3, "H", "W"], [], (3, 37, 21)),
        (["H", "W", 3], [], (37, 21, 3)),
        (["N", 28, 28], [], (1, 28, 28)),
        (["N", "C", "H", "W"], [], (1, 3, 37, 21)),
        (["N", "A", "B", "C"], ["--layout", "nhwc"], (1, 37, 21, 3)),
        ([1, 3, 8, 8], ["--resize", "10"], (1, 3, 8, 8)),
    ],
)
def test_layouts(feed, shape, flags, expected):
    assert feed([encode(noise())], *flags, shape=shape).shape == expected


@pytest.mark.parametrize(
    ("flags", "options", "status", "words"),
    [
        ([], {"dtype": np.float32}, 2, "--scale 1/255"),
        (["--mean", "0.5"], {"dtype": np.float32}, 2, "--scale 1/255"),
        (["--preprocess", "imagenet"], {}, 2, "uint8 cannot hold"),
        (["--scale", "1", "--mean", "1,2"], {}, 2, "2 values"),
        (["--scale", "1", "--std", "0"], {}, 2, "other than 0"),
        (["--resize", "0"], {}, 2, "--resize expects"),
        (["--resize", "99999999999"], {}, 5, "limit"),
        (["--resize", "9x9"], {"shape": [1, 3, 8, 8]}, 3, "--center-crop"),
        ([], {"shape": [2, 3, 8, 8]}, 3, "--shape"),
        ([], {"shape": [1, 5, 8, 8]}, 3, "1 or 3 channels"),
    ],
)
def test_errors(feed, flags, options, status, words):
    assert words in feed([encode(noise())], *flags, **options, status=status)


@pytest.mark.parametrize(("name", "count"), [("uint8", 1), ("int16", 3)])
def test_quantized_input(tmp_path, name, count):
    model = FIXTURES / f"tflite_{name}.tflite"
    noise(10, 10).save(tmp_path / "a.png")
    flags = ["--scale", "1/8", "--mean", "16", "--output", "x", "-o", tmp_path / "x.npy"]
    cli("run", model, *[tmp_path / "a.png"] * count, *flags)
    metadata = dump(model)["metadata"]
    codes = np.rint((np.float32(noise(10, 10)) / 8 - 16) / np.float32(metadata["x.scale"]))
    expected = np.clip(codes + int(metadata["x.zero_point"]), np.iinfo(name).min, np.iinfo(name).max)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy")[-1], expected.astype(name), strict=True)


def test_several_images_make_a_batch(feed):
    images = [noise(40, 30), noise(300, 280).convert("L")]
    contents = [encode(image) for image in images]
    actual = feed(contents, "--preprocess", "imagenet", shape=["N", 3, "H", "W"], dtype=np.float32)
    np.testing.assert_array_equal(actual, [imagenet(image) for image in images])
    assert "--resize" in feed(contents, status=3)


@pytest.fixture
def classifier(tmp_path):
    """The arguments for a model that ranks red, green and blue, and for an image of two of them."""
    nodes = [node("GlobalAveragePool", "x", "mean"), node("Flatten", "mean")]
    model = make_model(nodes, {"x": (np.dtype(np.float32), ["N", 3, 8, 8])})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    for colour in ["blue", "red"]:
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"{colour}.png")
    return [tmp_path / "model.onnx", f"x={tmp_path}/blue.png", f"x={tmp_path}/red.png", "--scale", "1/255"]


def test_top_names_each_file(classifier, tmp_path):
    output = json.loads(cli("run", *classifier, "--top", "1", "--json").stdout)["outputs"]["y"]
    assert output["images"] == [f"{tmp_path}/blue.png", f"{tmp_path}/red.png"]
    assert [ranking[0]["index"] for ranking in output["top"]] == [2, 0]
    assert "red.png" in cli("run", *classifier, "--top", "1").stdout


def test_bench_and_compare(classifier):
    cli("bench", *classifier, "--runs", "1")
    cli("compare", *classifier)
