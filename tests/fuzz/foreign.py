"""Core ML models with the ops and layers that onemil reads but never writes."""

from itertools import product

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import get_new_symbol, types

from support import random

IOS16, IOS17, IOS18 = ct.target.iOS16, ct.target.iOS17, ct.target.iOS18
SHAPE = (1, 4, 2, 2)
CHANNELS, MASK = random(4, low=1, high=2), np.array([[1, 0], [1, 1]], types.np_uint1_dtype)
BYTES, PAIRS = np.uint8([1, 2, 3]), np.array([0, 3, 1], types.np_uint2_dtype)
SAMPLING = {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0, "align_corners": True}

# Ops on x, with their other operands.
ON_X = {
    "affine": {"transform_matrix": random(1, 6), "output_height": 2, "output_width": 3, **SAMPLING}
    | {"coordinates_mode": "normalized_minus_one_to_one"},
    "band_part": {"lower": 0, "upper": 1},
    "batch_norm": {"mean": CHANNELS, "variance": CHANNELS, "gamma": CHANNELS, "beta": CHANNELS},
    "batch_to_space": {"block_shape": [1, 1], "crops": [[0, 1], [1, 0]]},
    "crop": {"crop_height": [0, 1], "crop_width": [1, 0]},
    "crop_resize": {"boxes": random(2, 4), "box_indices": [0, 0], "target_height": 2, "target_width": 3},
    "depth_to_space": {"block_size": 2},
    "expand_dims": {"axes": [1]},
    "flatten2d": {"axis": 2},
    "l2_norm": {},
    "l2_pool": {"kernel_sizes": [2, 2], "strides": [1, 1], "pad_type": "same", "ceil_mode": False},
    "local_response_norm": {"size": 3},
    "non_zero": {},
    "pixel_shuffle": {"upscale_factor": 2},
    "pixel_unshuffle": {"downscale_factor": np.uint32(2)},
    "prelu": {"alpha": CHANNELS},
    "reduce_argmax": {"axis": 1},
    "reduce_log_sum_exp": {"axes": [1, 2]},
    "resample": {"coordinates": random(1, 2, 2, 2), "coordinates_mode": "unnormalized", **SAMPLING},
    "reshape_like": {"ref_tensors": [random(4, 4)], "begins": [0], "ends": [2], "end_masks": [False]},
    "resize": {"shape": [3, 4], "resized_dims": np.uint32(2)},
    "resize_bilinear": {"target_size_height": 3, "target_size_width": 4},
    "resize_nearest_neighbor": {"target_size_height": 3, "target_size_width": 4},
    "reverse_sequence": {"lengths": [3], "seq_axis": 1, "batch_axis": 0},
    "slice_by_size": {"begin": [0, 1, 0, 0], "size": [1, 2, -1, 1]},
    "slice_update": {"update": random(1, 2, 2, 1), "begin": [0, 0, 0, 1], "end": [1, 4, 2, 2], "stride": [1, 2, 1, 1]},
    "sliding_windows": {"axis": 1, "size": 2, "stride": 2},
    "softplus_parametric": {"alpha": CHANNELS, "beta": CHANNELS},
    "space_to_batch": {"block_shape": [2, 2], "paddings": [[1, 1], [0, 2]]},
    "space_to_depth": {"block_size": 2},
    "split": {"split_sizes": [1, 3], "axis": 1},
    "squeeze": {"axes": [0]},
    "topk": {"k": 2, "axis": 1},
    "upsample_bilinear": {"scale_factor_height": 1.5, "scale_factor_width": 2.0},
}


def recurrent(layer, gates, x, **more):
    weights = {"weight_ih": random(2 * gates, 4), "weight_hh": random(2 * gates, 2), "bias": random(2 * gates)}
    return layer(x=mb.reshape(x=x, shape=[2, 2, 4]), initial_h=random(2, 2), output_sequence=True, **weights, **more)[0]


def lists(x):
    items = mb.list_write(
        ls=mb.make_list(init_length=2, elem_shape=SHAPE[1:]), index=1, value=mb.squeeze(x=x, axes=[0])
    )
    items = mb.list_scatter(ls=items, indices=[0], value=x)
    return mb.list_gather(ls=items, indices=[1, 0]), mb.list_read(ls=items, index=0), mb.list_length(ls=items)


def loop(x):
    def step(count, value):
        grow, shrink = (lambda: mb.add(x=value, y=1.0)), (lambda: mb.mul(x=value, y=0.5))
        return mb.add(x=count, y=1), mb.cond(pred=mb.less(x=count, y=1), _true_fn=grow, _false_fn=shrink)

    return mb.while_loop(_cond=lambda count, _: mb.less(x=count, y=3), _body=step, loop_vars=(0, x))[1]


def suppression(x):
    boxes = mb.reshape(x=x, shape=[1, 4, 4])
    return mb.non_maximum_suppression(boxes=boxes, scores=random(1, 2, 4), iou_threshold=0.5, max_boxes=3)


def sparse(x, mask_and_values):
    return mb.add(x=x, y=mb.constexpr_sparse_to_dense(mask=mask_and_values[0], nonzero_data=mask_and_values[1]))


def quantised(x):
    scales = {"scale": CHANNELS, "zero_point": np.int8([0, 1, 2, 3]), "axis": 1}
    return mb.dequantize(input=mb.quantize(input=x, output_dtype="int8", **scales), **scales)


def stateful(x, start, a, b):
    old = mb.read_state(input=a)
    written = mb.slice_update(x=old, update=x, begin=start, end=mb.add(x=start, y=2))
    mb.coreml_update_state(state=b, value=mb.add(x=old, y=mb.read_state(input=b)))
    return mb.relu(x=mb.coreml_update_state(state=a, value=written))


def programs():
    """Pairs of a target and a function of x."""
    later = {"slice_update": IOS18}
    for name, operands in ON_X.items():
        yield later.get(name, IOS17), lambda x, name=name, operands=operands: getattr(mb, name)(x=x, **operands)
    yield from ((IOS17, function) for function in (lists, loop, suppression, quantised))
    yield IOS16, lambda x: mb.crop_resize(x=x, roi=random(2, 1, 4, 1, 1), target_height=2, target_width=2)
    yield IOS17, lambda x: recurrent(mb.rnn, 1, x, direction="reverse")
    yield IOS17, lambda x: recurrent(mb.gru, 3, x)
    yield IOS17, lambda x: recurrent(mb.lstm, 4, x, initial_c=random(2, 2), peephole=random(6), clip=2.0)
    yield IOS17, lambda x: mb.einsum(values=(x, random(1, 2, 2, 3)), equation="nchw,nwhu->nchu")
    yield IOS17, lambda x: mb.stack(values=[x, mb.fill_like(ref_tensor=x, value=2.0)], axis=1)
    yield IOS17, lambda x: mb.add(x=x, y=mb.fill(shape=mb.shape(x=x), value=1.0))
    yield IOS17, lambda x: mb.add(x=x, y=mb.range_1d(start=0.0, end=4.0, step=2.0))
    yield IOS17, lambda x: mb.one_hot(indices=mb.reduce_argmin(x=x, axis=1), one_hot_vector_size=4, axis=1)
    yield IOS17, lambda x: mb.scatter_nd(data=x, indices=[[0, 1]], updates=random(1, 2, 2), mode="add")
    packed = {"shape": np.uint32([2, 2])}
    yield IOS16, lambda x: mb.add(x=x, y=mb.constexpr_lut_to_dense(indices=BYTES[:1], lut=random(4), **packed))
    yield IOS16, lambda x: mb.add(x=x, y=mb.constexpr_sparse_to_dense(mask=BYTES[2:], nonzero_data=random(2), **packed))
    yield IOS16, lambda x: mb.add(x=x, y=mb.constexpr_cast(source_val=np.float16([1, 2]), output_dtype="fp32"))
    table = {"lut": random(2, 1, 4, 1)}
    yield IOS18, lambda x: mb.add(x=x, y=mb.constexpr_lut_to_dense(indices=PAIRS[:2, None], **table))
    yield IOS18, lambda x: sparse(x, mb.constexpr_lut_to_sparse(indices_mask=MASK, indices_nonzero_data=PAIRS, **table))
    scaled = {"data_mask": MASK, "nonzero_data": BYTES, "scale": random(2, 1)}
    yield IOS18, lambda x: sparse(x, mb.constexpr_sparse_blockwise_shift_scale(**scaled))


def conversions():
    """Triples of a MIL program, its target, and options for coremltools."""

    def program(function, target=IOS17, shape=SHAPE):
        return mb.program([mb.TensorSpec(shape)], opset_version=target)(lambda x: function(x))

    for target, function in programs():
        yield program(function, target), target, {}
    yield program(lambda x: mb.relu(x=x), shape=(1, 3)), IOS17, {"classifier_config": ct.ClassifierConfig([7, 8, 9])}
    yield program(lambda x: mb.relu(x=x), shape=(1, 2)), IOS17, {"classifier_config": ct.ClassifierConfig(["a", "b"])}
    inputs = [mb.TensorSpec((2,), types.fp16), mb.TensorSpec((1,), types.int32)]
    states = [mb.StateTensorSpec((8,), types.fp16) for _ in "ab"]
    yield mb.program(inputs + states, opset_version=IOS18)(stateful), IOS18, {}
    image = ct.ImageType("x", (1, 3, 2, 2), scale=0.5)
    yield program(lambda x: mb.relu(x=x), shape=(1, 3, 2, 2)), IOS17, {"inputs": [image]}
    for shape in ct.Shape((ct.RangeDim(2, 6), 3)), ct.EnumeratedShapes([(2, 3), (5, 3)]):
        flat = program(lambda x: mb.reshape(x=x, shape=[-1]), shape=(get_new_symbol(), 3))
        yield flat, IOS17, {"inputs": [ct.TensorType("x", shape)]}


def fill(message, length, choice):
    """Gives each number a small value, and each list `length` items. `choice` picks among alternatives."""
    for field in message.DESCRIPTOR.fields:
        rivals = field.containing_oneof.fields if field.containing_oneof else [field]
        if field is not rivals[choice % len(rivals)] or field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            continue
        value = getattr(message, field.name)
        number = choice % 2 == 1 if field.type == field.TYPE_BOOL else 1
        if field.enum_type:
            number = field.enum_type.values[choice % len(field.enum_type.values)].number
        if not field.message_type:
            value.extend([number] * length) if hasattr(value, "extend") else setattr(message, field.name, number)
        elif field.message_type.name == "WeightParams" and not hasattr(value, "add"):
            value.floatValue.append(0.5)
        elif field.message_type.name != "NeuralNetwork" and not field.message_type.GetOptions().map_entry:
            for item in [value.add() for _ in range(length)] if hasattr(value, "add") else [value]:
                item.SetInParent()
                fill(item, length, choice)


def networks(kind):
    """One-layer networks, filled in from the schema. Which of them make sense, only a reader can tell."""
    shapes = [1, 1, 3, 3], [1, 1, 1, 2, 2], [2, 1], [1]
    for choice, inputs, shape, length in product(range(3), (1, 2, 3, 0), shapes, (2, 1, 4, 0)):
        model = ct.proto.Model_pb2.Model(specificationVersion=5)
        model.neuralNetwork.arrayInputShapeMapping = 1
        layer = model.neuralNetwork.layers.add(name="layer", input=["a", "b", "c"][:inputs], output=["y"])
        getattr(layer, kind).SetInParent()
        fill(getattr(layer, kind), length, choice)
        for name in layer.input or ["unused"]:
            array = model.description.input.add(name=name).type.multiArrayType
            array.dataType = array.FLOAT32
            array.shape.extend(shape)
        array = model.description.output.add(name="y").type.multiArrayType
        array.dataType = array.FLOAT32
        yield model.SerializeToString()


def layer_kinds():
    return [field.name for field in ct.proto.NeuralNetwork_pb2.NeuralNetworkLayer.DESCRIPTOR.oneofs[0].fields]
