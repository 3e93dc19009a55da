"""Detectors: the pipeline that Vision expects, from each kind of head, and running such pipelines."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.models import datatypes
from coremltools.models.pipeline import Pipeline
from onnx import helper
from scipy.special import softmax

import onemil
from check_package import check
from support import assert_close, parse, run_command
from support.jobs import refusal, report, save
from support.packages import editing, our_package, read_spec

WIDTH, HEIGHT = 16, 8
BLACK = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
# The second box overlaps the first, the third does too but has another class, and the last is faint.
BOXES = np.float32(
    [[0.5, 0.5, 0.4, 0.4], [0.52, 0.5, 0.4, 0.4], [0.5, 0.52, 0.4, 0.3], [0.2, 0.1, 0.1, 0.1], [0.8] * 4]
)
SCORES = np.float32([[0.7, 0.1], [0.6, 0.1], [0.1, 0.8], [0.3, 0.2], [0.1, 0.05]])
KEPT = [2, 0, 3]
PIXELS = BOXES * np.float32([WIDTH, HEIGHT, WIDTH, HEIGHT])
CORNERS = np.hstack([PIXELS[:, :2] - PIXELS[:, 2:] / 2, PIXELS[:, :2] + PIXELS[:, 2:] / 2])
LOGITS = np.log(np.hstack([SCORES, 1 - SCORES.sum(1, keepdims=True)]))


def model_of(metadata=(), **outputs):
    """A model that gives these arrays, with a batch, for a black picture."""
    nodes = "  ".join(f"{name} = Add({name}_value, mean)" for name in outputs)
    text = f"(float[1,3,{HEIGHT},{WIDTH}] x) => ({', '.join(f'float[] {name}' for name in outputs)})"
    values = {f"{name}_value": np.float32(value)[None] for name, value in outputs.items()}
    model = parse(f"{text} {{ mean = ReduceMean<keepdims=0>(x)  {nodes} }}", **values)
    helper.set_model_props(model, {"names": "{0: 'cat', 1: \"dog's bowl\"}", **dict(metadata)})
    return model


YOLO = model_of(y=np.hstack([PIXELS, SCORES]).T)
BEST = SCORES * (SCORES.max(1, keepdims=True) == SCORES)
HEADS = {
    "YOLOv8": (YOLO, "yolo", SCORES),
    "YOLOv5": (model_of(y=np.hstack([PIXELS, np.full((5, 1), 0.8), SCORES / 0.8])), "yolo", SCORES),
    "end to end": (model_of({"end2end": "True"}, y=np.c_[CORNERS, SCORES.max(1), SCORES.argmax(1)]), "yolo", BEST),
    "DETR": (model_of(s=LOGITS, b=BOXES), "b,s:xywh:fractions:softmax:background=last", softmax(LOGITS, 1)[:, :2]),
    "corners": (model_of(b=CORNERS, s=np.log(SCORES / (1 - SCORES))), "b,s:xyxy:pixels:sigmoid", SCORES),
    "by column": (
        model_of(b=CORNERS[:, [1, 0, 3, 2]].T, s=np.c_[SCORES[:, 0], SCORES].T),
        "b,s:yxyx:pixels:background=first",
        SCORES,
    ),
}


@pytest.mark.parametrize("head", HEADS)
def test_each_head_gives_the_same_objects(head, tmp_path):
    model, option, scores = HEADS[head]
    package = our_package(model, tmp_path, "--detector", option, *([] if option == "yolo" else ["--image", "x"]))
    check(package)
    found = onemil.Model(package).predict({"x": BLACK})
    assert_close(found["coordinates"], BOXES[KEPT])
    assert_close(found["confidence"], np.pad(scores[KEPT], ((0, 0), (0, 78))))


def test_thresholds_have_defaults_and_can_be_given(tmp_path):
    model = onemil.Model(
        our_package(YOLO, tmp_path, "--detector", "yolo:iou=0.95:confidence=0.5", "--precision", "fp16")
    )
    for given, count in (
        ({}, 3),
        ({"iouThreshold": 0.5}, 2),
        ({"confidenceThreshold": 0}, 5),
        ({"confidenceThreshold": 1}, 0),
    ):
        found = model.predict({"x": BLACK, **given})
        assert (found["confidence"].shape, found["coordinates"].shape) == ((count, 80), (count, 4))


def apples_pipeline(network, labels):
    """As coremltools' own builder makes it."""
    stage = ct.proto.Model_pb2.Model(specificationVersion=network.specificationVersion)
    stage.description.input.extend(network.description.output)
    for name, found in zip(["confidence", "coordinates"], network.description.output):
        array, width = stage.description.output.add(name=name).type.multiArrayType, found.type.multiArrayType.shape[1]
        array.dataType = found.type.multiArrayType.dataType
        array.shapeRange.sizeRanges.add(lowerBound=0, upperBound=-1)
        array.shapeRange.sizeRanges.add(lowerBound=width, upperBound=width)
    nms = stage.nonMaximumSuppression
    nms.confidenceInputFeatureName, nms.coordinatesInputFeatureName = (
        found.name for found in network.description.output
    )
    nms.confidenceOutputFeatureName, nms.coordinatesOutputFeatureName = "confidence", "coordinates"
    nms.iouThresholdInputFeatureName, nms.confidenceThresholdInputFeatureName = "iouThreshold", "confidenceThreshold"
    nms.iouThreshold, nms.confidenceThreshold, nms.pickTop.perClass = 0.45, 0.25, True
    nms.stringClassLabels.vector.extend(labels)
    inputs = [
        ("x", datatypes.Array(1)),
        ("iouThreshold", datatypes.Double()),
        ("confidenceThreshold", datatypes.Double()),
    ]
    pipeline = Pipeline(inputs, ["confidence", "coordinates"])
    pipeline.add_model(network)
    pipeline.add_model(stage)
    pipeline.spec.specificationVersion = network.specificationVersion
    pipeline.spec.description.input[0].CopyFrom(network.description.input[0])
    for output, kept in zip(pipeline.spec.description.output, stage.description.output):
        output.CopyFrom(kept)
    return pipeline.spec


def test_the_pipeline_is_as_coremltools_builds_it(tmp_path):
    ours = read_spec(our_package(YOLO, tmp_path, "--detector", "yolo"))
    ours.description.ClearField("metadata")
    assert ours == apples_pipeline(ours.pipeline.models[0], ["cat", "dog's bowl", *map(str, range(2, 80))])


def test_a_pipeline_with_other_settings(tmp_path):
    package = our_package(YOLO, tmp_path, "--detector", "yolo")
    with editing(package) as spec:
        spec.pipeline.models[1].nonMaximumSuppression.pickTop.perClass = False
        spec.description.output[1].type.multiArrayType.shapeRange.sizeRanges[0].lowerBound = 3
    assert_close(
        onemil.Model(package).predict({"x": BLACK})["coordinates"], BOXES[[2, 3, 0]] * np.float32([[1], [1], [0]])
    )
    with editing(package) as spec:
        spec.pipeline.models[1].nonMaximumSuppression.confidenceInputFeatureName = "other"
    with pytest.raises(NotImplementedError, match="runs a pipeline only if"):
        onemil.Model(package)


def test_run_lists_the_objects(tmp_path):
    package = our_package(YOLO, tmp_path, "--detector", "yolo", "--weights", "palette4")
    np.save(tmp_path / "x.npy", BLACK)
    findings = report("run", package, "-i", f"x={tmp_path}/x.npy", "-o", tmp_path / "out")["predictions"]
    assert [found["label"] for found in findings] == ["dog's bowl", "cat", "cat"]
    assert [findings[0][key] for key in ("x", "y", "width", "height")] == pytest.approx(BOXES[2], abs=1e-5)
    assert "without --detector" in refusal("verify", tmp_path / "model.onnx", package, status=2)


@pytest.mark.parametrize(
    ("head", "options", "message"),
    [
        ("YOLOv8", ["yolo", "--labels", "three.txt"], "three.txt has 3 labels, so --detector yolo needs [1,7,boxes]"),
        ("YOLOv8", ["yolo:iou=2"], "--detector cannot be"),
        ("YOLOv8", ["yolo", "-o", "m.mlmodel"], "needs an .mlpackage"),
        ("DETR", ["b,s", "--image", "x"], "xywh|xyxy|yxyx:pixels|fractions"),
        ("DETR", ["b,s:xywh:pixels"], "name it with --image"),
        ("DETR", ["b,z:xywh:pixels"], "the model has 's', 'b'"),
        ("DETR", ["s,b:xywh:pixels", "--image", "x"], "needs boxes [1,boxes,4] and then scores"),
        ("DETR", ["b,s:xywh:pixels", "--image", "x"], "has 2 labels, but the model scores 3 classes"),
    ],
)
def test_refusals(head, options, message, tmp_path):
    (tmp_path / "three.txt").write_text("a\nb\nc")
    model = save(HEADS[head][0], tmp_path / "m.onnx")
    assert message in refusal("convert", model, "-o", "m.mlpackage", "--detector", *options, status=2, cwd=tmp_path)


def test_padding_is_not_taken_for_boxes(tmp_path):
    text = f"""(float[1,3,{HEIGHT},{WIDTH}] x) => (float[] b, float[] s) {{
        mean = ReduceMean<keepdims=0>(x)  all_b = Add(boxes, mean)  all_s = Add(scores, mean)
        keep = Greater(best, mean)  b = Compress<axis=1>(all_b, keep)  s = Compress<axis=1>(all_s, keep) }}"""
    model = parse(text, boxes=BOXES[None], scores=SCORES[None], best=SCORES.max(1))
    (tmp_path / "labels.txt").write_text("a\nb")
    line = "convert", save(model, tmp_path / "m.onnx"), "-o", "m.mlpackage", "--labels=labels.txt", "--image=x"
    message = refusal(*line, "--detector=b,s:xywh:fractions:sigmoid", status=2, cwd=tmp_path)
    assert "axis 1 of 'b', but that comes from data" in message and "--outputs" in message
    run_command(*line, "--outputs=all_b,all_s", "--detector=all_b,all_s:xywh:fractions:sigmoid", cwd=tmp_path)
