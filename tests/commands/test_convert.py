"""`onemil convert`: the interface that it writes and prints, its obstacles, and what it does to the disk."""

import os
import resource
import shlex
import signal
import subprocess

import numpy as np
import pytest
from onnx import helper

import onemil
from support import COMMAND, assert_close, const, cpu_session, graph, native_environment, parse, random, run_command
from support import hard_files as files
from support.jobs import listing, refusal, report, save

DENSE = graph("y = MatMul(x, w)", x=random(2, 256), w=const(random(256, 256)))
SCALED = parse("(float[1,3,4,5] x) => (float[1,3,4,5] y) { y = Neg(x) }")


@pytest.fixture
def package(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/My-Net.mlpackage"


@pytest.fixture
def convert(tmp_path, package):
    """The start of a command line for a model."""
    return lambda model: ("convert", save(model, tmp_path / "model.onnx"), "-o", package)


def specification(package):
    import coremltools

    return coremltools.utils.load_spec(str(package))


def test_prints_the_interface_that_swift_sees(convert, package):
    model = parse(
        "(int64[2] ids, bool flag, float[1] unread) => (int64[2] y) { z = Neg(ids)  y = Where(flag, ids, z) }"
    )
    model.graph.output[0].name = model.graph.node[1].output[0] = "out/put:0"
    done = run_command(*convert(model), "--rename", "ids=tokens")
    assert done.stderr == ""
    assert "tokens: MLMultiArray, int32[2]  (in ONNX: 'ids', int64[2])" in done.stdout
    assert "flag: MLMultiArray, int32[1]  (in ONNX: 'flag', bool[])" in done.stdout
    assert "'unread' is left out" in done.stdout
    assert "try My_Net(" in done.stdout and "prediction(tokens: tokensArray, flag: flagArray)" in done.stdout
    description = specification(package).description
    assert [feature.name for feature in description.input] == ["tokens", "flag"]
    assert f"= output.{description.output[0].name}\n" in done.stdout


@pytest.mark.parametrize(
    ("renames", "mention"),
    [(["z=a"], "'x', 'y'"), (["x=y"], "taken"), (["x=a", "y=a"], "twice"), (["x=1a"], "digit"), (["x=a-b"], "letters")],
)
def test_wrong_rename(renames, mention, convert):
    assert mention in refusal(*convert(DENSE), *(f"--rename={each}" for each in renames), status=2)


def test_names_may_change_places(convert):
    converted = report(*convert(DENSE), "--rename", "x=y", "--rename", "y=x")
    assert [converted[side][0]["feature"]["name"] for side in ("inputs", "outputs")] == ["y", "x"]


def test_metadata_is_carried_over(convert, package):
    model = parse("(float[2] x) => (float[2] y) { y = Relu(x) }")
    model.doc_string, model.model_version = "Finds cats.", 7
    helper.set_model_props(model, {"author": "A lab", "model_license": "MIT", "names": "{0: 'cat'}"})
    run_command(*convert(model))
    got = specification(package).description.metadata
    assert (got.shortDescription, got.versionString, got.author, got.license) == ("Finds cats.", "7", "A lab", "MIT")
    assert got.userDefined["names"] == "{0: 'cat'}"


@pytest.mark.parametrize("order", ["rgb", "BGR"])
def test_image(order, convert, package):
    from PIL import Image

    option = f"--image=x:{order}:scale=2/255:bias=-1,0,.5"
    command = convert(SCALED)
    assert f"CVPixelBuffer, {order.upper()}, 5 wide and 4 high" in run_command(*command, option).stdout
    assert specification(package).description.input[0].type.imageType.width == 5
    pixels = random(4, 5, 3, dtype=np.uint8, high=256)
    planes = np.moveaxis(pixels if order == "rgb" else pixels[..., ::-1], -1, 0)[None]
    want = -(planes * (2 / 255) + np.reshape([-1, 0, 0.5], (3, 1, 1))).astype(np.float32)
    for image in pixels, Image.fromarray(pixels), Image.fromarray(pixels).convert("RGBA"):
        assert_close(onemil.Model(package).predict({"x": image})["y"], want)
    assert report("verify", command[1], package, option)["passed"]
    assert "--image" in refusal("verify", command[1], package, status=2)


@pytest.mark.parametrize(
    ("value", "mention"),
    [("z", "the model has 'x'"), ("x:grey", "[1,1,height,width]"), ("x:scale=1/0", "scale=S"), ("x:bias=1,2", "B,B,B")],
)
def test_wrong_image(value, mention, convert):
    assert mention in refusal(*convert(SCALED), "--image", value, status=2)


def test_int8_weights(convert, package):
    sizes = []
    for options in [], ["--weights", "int8", "--force"]:
        run_command(*convert(DENSE), *options)
        sizes.append(sum(len(content or "") for content in listing(package).values()))
    assert sizes[1] < 0.3 * sizes[0]
    want = cpu_session(DENSE.model).run(None, DENSE.feed)[0]
    assert_close(onemil.Model(package).predict(DENSE.feed)["y"], want, tolerance=0.1)


def test_blocks_that_the_target_cannot_keep_come_with_a_warning(convert):
    weights = {"q": const(random(128, 128, dtype=np.int8)), "s": const(random(4, 128))}
    model = graph(
        "w = DequantizeLinear <axis = 0, block_size = 32> (q, s)  y = MatMul(x, w)", x=random(1, 128), **weights
    )
    assert "--target ios18" in run_command(*convert(model)).stderr
    assert run_command(*convert(model), "--target", "ios18", "--force").stderr == ""


def test_open_dimensions_come_with_options_that_can_be_pasted(convert):
    inputs = [f"in{i}" for i in range(60)]
    text = f"({', '.join(f'float[batch,4] {name}' for name in inputs)}, float[?,4] b, float[n,4] c) => (float[?,4] y)"
    model = parse(f"{text} {{ y = Concat<axis = 0>({', '.join(inputs)}, b, c) }}")
    model.graph.input[-1].type.tensor_type.shape.dim[0].dim_param = "it's $n + 1"
    model.graph.input[-2].name = model.graph.node[0].input[-2] = "b (#2)"
    lines = refusal(*convert(model)).splitlines()
    assert len(lines) <= 4 and "the sizes of 61 other inputs" in lines[-1]
    options = shlex.split(lines[-1].partition(" as in ")[2])
    assert options == ["--dim", "batch=1", "--shape", "b (#2)=1x4", "--dim", "it's $n + 1=1"]
    assert report(*convert(model), *options)["outputs"][0]["shape"] == [62, 4]


def test_every_obstacle_is_listed_at_once(convert, package):
    model = parse(
        """(float[n] open, float[4] x, int64[4] i) => (float[n] a, float[4] b, float[4] c, int64[4] d, float[3] e) {
               a = Relu(open)  b = Twist(x)  c = RandomNormalLike<seed=1.0>(x)
               d = Add(i, huge)  e = Add(x, three) }""",
        huge=2**40,
        three=random(3),
    )
    message = refusal(*convert(model))
    for mention in "--dim n=16", "Twist 'b'", "RandomNormalLike 'c'", "Add 'd'", "Add 'e'", "Remedy":
        assert mention in message
    assert len(report(*convert(model), status=1)["fallbacks"]) >= 2
    assert listing(package.parent) == {}


def test_input_that_decides_a_shape_can_be_fixed(convert, package, tmp_path):
    model = parse("(float[6] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }")
    assert "--input shape=FILE" in refusal(*convert(model))
    np.save(tmp_path / "shape.npy", [3, 2])
    assert "holds the given value" in run_command(*convert(model), "--input", f"shape={tmp_path}/shape.npy").stderr
    assert_close(onemil.Model(package).predict({"x": random(6)})["y"], random(6).reshape(3, 2))


@pytest.mark.parametrize(("ids", "warned"), [(const([1, 4999, 2]), False), (np.array([1, 4999, 2]), True)])
def test_neural_network_warns_of_wide_integers(ids, warned, tmp_path):
    example = graph("e = Gather(table, ids)  y = Add(e, x)", table=const(random(5000, 2)), ids=ids, x=random(3, 2))
    done = run_command("convert", save(example, tmp_path / "model.onnx"), "-o", tmp_path / "out.mlmodel")
    assert "NeuralNetwork" in done.stdout and ("above 2048" in done.stderr) == warned


def test_only_force_replaces(convert, package):
    run_command(*convert(SCALED))
    before = listing(package.parent)
    assert "--force" in refusal(*convert(DENSE))
    assert listing(package.parent) == before
    run_command(*convert(DENSE)[:-1], f"{package}/", "--force")
    assert onemil.Model(package).predict(DENSE.feed)["y"].shape == (2, 256)
    assert list(package.parent.iterdir()) == [package]


@pytest.mark.parametrize(
    "names",
    ["a.mlpackage/chapter.txt", "a.mlpackage/Manifest.json a.mlpackage/Data/chapter.txt", "a.mlpackage", "a.mlmodel"],
)
def test_force_replaces_only_a_core_ml_model(names, convert, package):
    for name in names.split():
        mine = package.parent / name
        mine.parent.mkdir(exist_ok=True)
        mine.write_text("Years of work.")
    before = listing(package.parent)
    assert "not a Core ML model" in refusal(*convert(DENSE)[:-1], package.parent / name.split("/")[0], "--force")
    assert listing(package.parent) == before


def test_missing_folder(convert, package):
    assert "no folder" in refusal(*convert(DENSE)[:-1], package.parent / "gone/out.mlpackage")


def test_full_disk_leaves_the_earlier_output(convert, package):
    run_command(*convert(SCALED))
    before = listing(package.parent)
    message = refusal(*convert(DENSE), "-f", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)))
    assert "cannot write" in message and listing(package.parent) == before


def signal_while_writing(number, convert, package, tmp_path):
    weight = np.broadcast_to(np.float32(0), (8192, 8192))
    with open(tmp_path / "w.bin", "wb") as file:
        file.write(random(100).tobytes())
        file.truncate(weight.nbytes)
    nodes = [helper.make_node("Gather", ["w", "x"], ["y"])]
    model = files.build(nodes, [files.stored("w", weight, "w.bin")], x=[1], y=[1, 8192])
    model.graph.input[0].type.tensor_type.elem_type = files.INT64
    for _ in range(5):  # On a busy machine, the command can finish before this test sees it start writing.
        with subprocess.Popen(
            [COMMAND, *convert(model), "-q", "-f"],
            env=native_environment(),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background jobs ignore SIGINT.
        ) as process:
            while process.poll() is None and not any(package.parent.glob(".onemil-*")):
                pass
            process.send_signal(number)
        if not package.exists():
            break
        assert number == signal.SIGKILL or list(package.parent.iterdir()) == [package]
        package.rename(tmp_path / f"finished-{process.pid}")
    else:
        pytest.fail("the signal never stopped the write")
    assert process.returncode == -number


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_while_writing_leaves_nothing(number, convert, package, tmp_path):
    signal_while_writing(number, convert, package, tmp_path)
    assert listing(package.parent) == {}


def test_the_next_conversion_sweeps_up_after_a_killed_one(convert, package, tmp_path):
    signal_while_writing(signal.SIGKILL, convert, package, tmp_path)
    assert list(package.parent.glob(".onemil-*"))
    others = [package.parent / name for name in (".onemil-notes", f".onemil-{os.getpid()}-abcdef")]
    for folder in others:
        folder.mkdir()
    run_command(*convert(DENSE))
    assert set(package.parent.iterdir()) == {package, *others}
