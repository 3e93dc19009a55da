"""Image outputs, and PNG and JPEG files as inputs."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image, ImageOps

import onemil
from check_package import check
from support import assert_close, parse, random, run_command
from support.jobs import refusal, report, save
from support.packages import apples_package, our_network, our_package, read_spec

COPY = "(float[1,{},{},{}] x) => (float[] y) {{ y = Relu(x) }}".format
Y, X = np.mgrid[:24, :40]
PICTURE = Image.fromarray(np.uint8(np.stack([6 * X, 10 * Y, 255 - 3 * X - 4 * Y], -1)))
PIXELS = np.asarray(PICTURE)


def planes(picture):
    return np.float32(np.atleast_3d(picture)).transpose(2, 0, 1)[None]


@pytest.mark.parametrize("convert", [our_package, our_network])
def test_an_image_output_is_scaled_and_clipped(convert, tmp_path):
    options = "--image", "x:bgr:scale=1/255", "--image-output", "y:bgr:scale=510:bias=-100,0,-200"
    file = convert(parse(COPY(3, 24, 40)), tmp_path, *options)
    check(file)
    got = np.asarray(onemil.Model(file).predict({"x": PICTURE})["y"], int)
    assert np.abs(got - np.clip(2 * np.int64(PIXELS) + [-200, 0, -100], 0, 255)).max() <= 1
    assert report("verify", tmp_path / "model.onnx", file, *options)["passed"]
    assert "repeat the --image-output" in refusal("verify", tmp_path / "model.onnx", file, *options[:2], status=2)


@pytest.mark.parametrize(("channels", "layout"), [(3, ct.colorlayout.RGB), (1, ct.colorlayout.GRAYSCALE)])
@pytest.mark.parametrize("flexible", [False, True])
def test_images_are_described_as_coremltools_does(channels, layout, flexible, tmp_path):
    height = ct.RangeDim(8, 32, 8) if flexible else 8

    @mb.program(input_specs=[mb.TensorSpec((1, channels, height.symbol if flexible else 8, 6))])
    def program(x):
        return mb.relu(x=x, name="y")

    program.functions["main"].set_output_types([ct.ImageType("y", color_layout=layout)])
    inputs = [ct.ImageType("x", ct.Shape((1, channels, height, 6)), color_layout=layout)]
    theirs = read_spec(apples_package(program, tmp_path, name="apples", inputs=inputs)).description
    sizes = "--dim", "h=8:32" if flexible else "h=8"
    package = our_package(parse(COPY(channels, "h", 6)), tmp_path, "--image", "x", "--image-output", "y", *sizes)
    ours = read_spec(package).description
    assert (ours.input, ours.output) == (theirs.input, theirs.output)
    size = (6, 20 if flexible else 8)
    assert onemil.Model(package).predict({"x": PICTURE.resize(size)})["y"].size == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--image", "x:mean=0.5:scale=2"], "--image cannot be"),
        (["--image", "x:mean=123.7:std=58.4"], "write 123.7 as 123.7/255"),
        (["--image", "x:std=1,0,1"], "--image cannot be"),
        (["--image", "x:mean=1,2"], "--image cannot be"),
        (["--image-output", "y:mean=1"], "--image-output cannot be"),
        (["--image-output", "y:grey"], "needs the shape [1,1,height,width], but 'y' is float32[1,3,24,40]"),
        (["--image-output", "z"], "which is no output; the model has 'y'"),
    ],
)
def test_wrong_options(options, message, tmp_path):
    model = save(parse(COPY(3, 24, 40)), tmp_path / "m.onnx")
    assert message in refusal("convert", model, "-o", tmp_path / "m.mlpackage", *options, status=2)


def seen(model, file, *options):
    run_command("run", model, "--input", f"x={file}", "-o", file.parent / "out", "--force", *options)
    return np.load(file.parent / "out/output_0.npy")


@pytest.mark.parametrize(
    ("name", "mode", "error"),
    [("a.png", mode, 0) for mode in ("RGB", "RGBA", "P", "L", "1")]
    + [("a.JPG", "RGB", 3), ("a.jpeg", "L", 1), ("a.jpg", "CMYK", 3)],
)
def test_pictures_are_read_as_pillow_reads_them(name, mode, error, tmp_path):
    PICTURE.convert(mode).save(tmp_path / name, progressive=mode == "L")
    package = our_package(parse(COPY(3, 24, 40)), tmp_path, "--image", "x:bgr")
    want = planes(Image.open(tmp_path / name).convert("RGB"))[:, ::-1]
    assert np.abs(seen(package, tmp_path / name) - want).max() <= error


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x112] = orientation
    PICTURE.save(tmp_path / "a.jpg", exif=exif, quality=95)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    for sizes, want in (("h", "w"), upright), ((9, 14), upright.resize((14, 9), Image.Resampling.BILINEAR)):
        got = seen(save(parse(COPY(3, *sizes)), tmp_path / "m.onnx"), tmp_path / "a.jpg", "--image", "x")
        assert got.shape == planes(want).shape and np.abs(got - planes(want)).max() <= 5


def test_an_onnx_model_is_told_how_pixels_are_scaled(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    model = save(parse(COPY(3, 24, 40)), tmp_path / "m.onnx")
    assert "--image x:scale=1/255" in refusal(
        "run", model, "-i", f"x={tmp_path}/a.png", "-o", tmp_path / "out", status=2
    )
    want = planes(np.maximum((PIXELS / 255 - 0.25) / [1, 2, 3], 0))
    assert_close(seen(model, tmp_path / "a.png", "--image", "x:mean=0.25:std=1,2,3"), want)


def test_a_folder_of_pictures_is_data(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    PICTURE.save(folder / "b.png")
    PICTURE.rotate(90, expand=True).save(folder / "a.jpg")
    for stray in "._a.jpg", "notes.txt":
        (folder / stray).write_text("no picture")
    model = parse("(float[1,3,16,16] x) => (float[] y) { y = Conv(x, w) }", w=random(64, 3, 4, 4))
    options = "--image", "x:mean=0.5:std=0.25", "--data", folder
    package = our_package(model, tmp_path, *options, "--weights", "palette4", "--tolerance", "0.05")
    done = report("verify", tmp_path / "model.onnx", package, *options)
    assert done["passed"] and [sample["data"] for sample in done["samples"]] == [f"{folder}/a.jpg", f"{folder}/b.png"]


@pytest.mark.parametrize("length", [0, 5, 60])
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_broken_picture(name, length, tmp_path):
    PICTURE.save(file := tmp_path / name)
    file.write_bytes(file.read_bytes()[:length])
    package = our_package(parse(COPY(3, 24, 40)), tmp_path, "--image", "x")
    assert f"{name}: the picture cannot be read" in refusal("run", package, "-i", f"x={file}", "-o", tmp_path / "out")


def test_an_image_output_with_capacities_is_cropped_to_the_picture(tmp_path):
    model = save(parse("(float[c,h,w] x) => (float[] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    line = "convert", model, "-o", tmp_path / "m.mlpackage", "--image-output=y", "--capacity=h=30", "--capacity=w=50"
    assert "axis 0 of 'y', but that is c; give it with --dim" in refusal(*line, "--capacity=c=3", status=2)
    run_command(*line, "--dim=c=3")
    got = onemil.Model(tmp_path / "m.mlpackage").predict({"x": planes(PICTURE)[0]})["y"]
    assert np.array_equal(np.asarray(got), PIXELS)
