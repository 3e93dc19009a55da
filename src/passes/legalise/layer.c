/* The forms of the neural network layers, and of padding and compressed weights, that Core ML gets right. */
#include "passes/legalise/legalise.h"

#include <math.h>

#include "ir/window.h"
#include "passes/scaling.h"

/* A value that Core ML takes where it demands a constant. */
static bool is_stored(om_value value)
{
    return value->known && (om_is_leaf(value) || om_has_flag(value, OM_DECOMPRESSES));
}

/* A known operand is a tile at worst, and is then written out. */
static om_value store_parameters(om_graph *g, om_value op)
{
    for (int i = 1; i < op->n_in; i++)
        if (op->in[i]->known && !is_stored(op->in[i]))
            op = om_with_operand(g, op, i, om_materialise(g, op->in[i]));
    return op;
}

static om_value operand(om_value op, int index)
{
    return index < op->n_in ? op->in[index] : NULL;
}

static om_value legal_attention(om_graph *g, om_value op, const om_target *target)
{
    om_value query = op->in[0];
    om_value key = op->in[1];
    om_value mask = operand(op, 3);
    /* Core ML's own op needs a mask of a fixed shape. */
    bool varies = mask && (mask->expressions || om_varies(om_size_of(key, -2)));
    bool native = target->fuses_attention && target->format == OM_ML_PROGRAM && target->ios >= 18 && !varies;
    if (native && om_rank(op) >= 3 && om_rank(op) <= OM_COREML_MAX_RANK && !om_is_empty(query)) {
        if (!mask)
            return NULL;
        om_ints shape = om_shape(om_with_rank(g, mask, om_rank(op)));
        shape.at[shape.count - 1] = om_dim(key, -2);
        return om_with_operand(g, op, 3, om_broadcast(g, mask, shape));
    }
    query = om_scaled(g, query, 1 / sqrt((double)OM_MAX(om_dim(query, -1), 1)));
    om_value scores = om_matmul_t(g, query, key, false, true);
    return om_matmul(g, om_softmax(g, mask ? om_add(g, scores, mask) : scores, -1), op->in[2]);
}

static om_value legal_linear(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_value bias = operand(op, 2);
    /* Parting an image's axes again, once linear had merged them, would need their sizes. */
    if (op->in[1]->known && !(x->expressions && om_rank(x) > 3))
        return store_parameters(g, om_linear(g, x, op->in[1], bias));
    om_value product = om_reshape(g, om_matmul_t(g, om_with_rank(g, x, 2), op->in[1], false, true), om_sizes_of(op));
    return bias ? om_add(g, product, bias) : product;
}

/* Puts `step - 1` zeros between neighbours along `axis`. */
static om_value spread(om_graph *g, om_value x, int axis, int64_t step)
{
    if (step == 1)
        return x;
    om_sizes shape = om_sizes_of(x);
    om_size size = shape.at[axis] = om_size_mul(shape.at[axis], step);
    om_value padded = om_pad_axis(g, om_unsqueeze(g, om_fold_to_3d(g, x, axis, axis + 1), 2), 2, 0, step - 1, 0);
    return om_narrow(g, om_reshape(g, padded, shape), axis, 0, om_size_sub(size, step - 1));
}

/* Core ML dilates only a constant weight. For another, what each window sees is gathered side by side: zeros between
 * the elements of the weight would carry a NaN to results that do not depend on it. */
static om_value stored_conv(om_graph *g, om_value x, om_value weight, om_value bias, om_window window, int groups)
{
    for (int i = 0; i < window.dilations.count && !weight->known; i++) {
        int64_t size = om_dim(weight, 2 + i), step = window.dilations.at[i];
        window.dilations.at[i] = 1;
        if (size == 1 || step == 1)
            continue;
        x = om_pad_axis(g, x, 2 + i, window.pad.at[2 * i], window.pad.at[2 * i + 1], 0);
        om_size room = om_size_sub(om_size_of(x, 2 + i), (size - 1) * step + 1);
        om_size count = om_size_add(om_size_div(room, window.strides.at[i]), 1);
        om_value origins = om_binary_scalar(g, OM_MUL, om_iota(g, OM_I32, count), (double)window.strides.at[i]);
        om_value within = om_binary_scalar(g, OM_MUL, om_iota(g, OM_I32, size), (double)step);
        x = om_gather(g, x, om_reshape(g, om_add(g, om_unsqueeze(g, origins, 1), within), OM_INTS(-1)), 2 + i);
        window.pad.at[2 * i] = window.pad.at[2 * i + 1] = om_fixed(0);
        window.strides.at[i] = size;
    }
    om_value conv = om_conv(g, OM_CONV, x, weight, bias, &window, groups);
    return conv->kind == OM_CONV ? store_parameters(g, conv) : conv;
}

/* conv_transpose(x, w) is a convolution of x, spread out by the strides, with w mirrored and its channels swapped. */
static om_value transposed_as_conv(om_graph *g, om_value x, om_value weight, om_value bias, om_window window,
                                   int groups)
{
    om_ints shape = om_shape(weight);
    for (int i = 0; i < window.strides.count; i++) {
        x = spread(g, x, 2 + i, window.strides.at[i]);
        weight = om_flip(g, weight, 2 + i);
        om_sizes_push(&window.pad, (shape.at[2 + i] - 1) * window.dilations.at[i]);
        om_sizes_push(&window.pad, (shape.at[2 + i] - 1) * window.dilations.at[i]);
    }
    window.strides = om_ints_fill(window.strides.count, 1);
    weight = om_reshape(g, weight, OM_INTS(groups, shape.at[0] / groups, shape.at[1], -1));
    shape.at[0] = groups * om_dim(weight, 2);
    shape.at[1] = om_dim(weight, 1);
    return stored_conv(g, x, om_reshape(g, om_swap_axes(g, weight, 1, 2), shape), bias, window, groups);
}

static om_ints swapped(om_ints pair)
{
    return OM_INTS(pair.at[1], pair.at[0]);
}

/* Padding is right on some compute units and wrong on others, so the op runs unpadded and is cropped. */
static om_value legal_conv_transpose(om_graph *g, om_value op, const om_target *target)
{
    const om_attrs *a = op->attr;
    om_value x = op->in[0];
    om_value weight = op->in[1];
    om_window window = {.strides = a->strides, .dilations = a->dilations};
    /* Along the height alone, it repeats values. */
    bool turn =
        om_rank(x) == 4 && om_is_unit(x, 3) && om_is_unit(weight, 3) && !(om_is_unit(x, 2) && om_is_unit(weight, 2));
    if (turn) {
        x = om_swap_axes(g, x, 2, 3);
        weight = om_swap_axes(g, weight, 2, 3);
        window = (om_window){.strides = swapped(a->strides), .dilations = swapped(a->dilations)};
    }
    /* The NeuralNetwork schema says that a deconvolution ignores its dilation. */
    bool native = weight->known && (target->format != OM_NEURAL_NETWORK || om_ints_product(a->dilations) == 1);
    om_value full = native ? store_parameters(g, om_conv(g, op->kind, x, weight, operand(op, 2), &window, a->groups))
                           : transposed_as_conv(g, x, weight, operand(op, 2), window, a->groups);
    om_sizes begin = OM_SIZES(0, 0);
    for (int i = 0; i < a->strides.count; i++)
        om_sizes_push(&begin, OM_ATTR_SIZES(a, pad).at[2 * i]);
    return om_slice(g, turn ? om_swap_axes(g, full, 2, 3) : full, begin, om_sizes_of(op), om_ints_fill(om_rank(op), 1));
}

/* Core ML can work out only "same" padding by itself. */
static bool has_computed_padding(om_value op)
{
    return om_varying(OM_ATTR_SIZES(op->attr, pad)) && !om_is_padded_same(op);
}

static om_value legal_conv(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_window window = {op->attr->strides, op->attr->dilations, OM_ATTR_SIZES(op->attr, pad)};
    if (has_computed_padding(op)) {
        x = om_pad(g, x, om_sizes_join(om_sizes_fill(4, 0), window.pad), OM_PAD_CONSTANT, 0);
        window.pad = om_sizes_fill(window.pad.count, 0);
    }
    return stored_conv(g, x, op->in[1], operand(op, 2), window, op->attr->groups);
}

/* Core ML's answer for a window that lies wholly in padding is its own, so such padding is made explicit. */
static om_value legal_pool(om_graph *g, om_value op)
{
    const om_attrs *a = op->attr;
    om_sizes pad = OM_ATTR_SIZES(a, pad);
    bool too_wide = false;
    for (int i = 0; i < pad.count; i++)
        too_wide |= om_size_high(pad.at[i]) >= a->kernel_sizes.at[i / 2];
    if (!too_wide && !has_computed_padding(op))
        return NULL;
    pad = om_sizes_join(om_sizes_fill(4, 0), pad);
    om_window window = {.strides = a->strides};
    om_value padded = om_pad(g, op->in[0], pad, OM_PAD_CONSTANT, op->kind == OM_MAX_POOL ? -INFINITY : 0);
    om_value pooled = om_pooling(g, op->kind, padded, a->kernel_sizes, &window, false);
    if (op->kind == OM_MAX_POOL || !a->exclude_padding)
        return pooled;
    om_sizes image = om_sizes_join(OM_SIZES(1, 1), om_sizes_part(om_sizes_of(op->in[0]), 2, om_rank(op)));
    om_value inside = om_pad(g, om_fill(g, op->type.dtype, image, 1), pad, OM_PAD_CONSTANT, 0);
    om_value share = om_pooling(g, OM_AVG_POOL, inside, a->kernel_sizes, &window, false);
    return om_div(g, pooled, om_select(g, om_binary_scalar(g, OM_EQUAL, share, 0), om_like(g, share, 1), share));
}

static om_value extend_by_slices(om_graph *g, om_value x, int axis, om_size before, om_size after, bool reflect)
{
    om_size size = om_size_of(x, axis);
    om_sizes reps = om_sizes_fill(om_rank(x), 1);
    om_value parts[3] = {NULL, x, NULL};
    for (int side = 0; side < 2; side++) {
        reps.at[axis] = side ? after : before;
        om_size edge = side ? om_size_sub(size, 1) : om_fixed(0);
        parts[2 * side] = reflect ? om_slice_axis(g, x, axis, side ? om_size_sub(edge, 1) : before, reps.at[axis], -1)
                                  : om_tile(g, om_narrow(g, x, axis, edge, 1), reps);
    }
    return om_concat(g, parts, OM_COUNT(parts), axis);
}

static om_value extend_by_gather(om_graph *g, om_value x, int axis, om_size before, om_size after, bool reflect)
{
    om_size size = om_size_of(x, axis);
    om_value at = om_binary_size(g, OM_SUB, om_iota(g, OM_I32, om_size_add(size, om_size_add(before, after))), before);
    om_value last = om_size_value(g, OM_I32, om_size_sub(size, 1));
    if (reflect)
        at = om_sub(g, last, om_unary(g, OM_ABS, om_sub(g, om_unary(g, OM_ABS, at), last)));
    return om_gather(g, x, om_binary_scalar(g, OM_MAXIMUM, reflect ? at : om_binary(g, OM_MINIMUM, at, last), 0), axis);
}

/* Core ML reflects and replicates only along the last two axes, by a constant amount, and by no more than an axis is
 * long. An amount that varies may be 0, which would leave an empty part, so there the positions are gathered. */
static om_value legal_pad(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    bool reflect = op->attr->mode == OM_PAD_REFLECT;
    for (int axis = 0; axis < om_rank(op) && op->attr->mode != OM_PAD_CONSTANT; axis++) {
        om_size before = pad.at[2 * axis];
        om_size after = pad.at[2 * axis + 1];
        om_size size = om_size_of(x, axis);
        bool fixed = !om_varies(before) && !om_varies(after);
        if (fixed && axis >= om_rank(op) - 2 && om_surely_le(om_size_max(before, after), size))
            continue;
        x = fixed ? extend_by_slices(g, x, axis, before, after, reflect)
                  : extend_by_gather(g, x, axis, before, after, reflect);
        pad.at[2 * axis] = pad.at[2 * axis + 1] = om_fixed(0);
    }
    return om_pad(g, x, pad, (om_pad_mode)op->attr->mode, op->attr->alpha);
}

/* A scale or offset with an entry for each element of `data`, or with 1 where it does not vary. */
static om_value spread_blocks(om_graph *g, om_value parameter, om_value data)
{
    for (int axis = 0; axis < om_rank(data); axis++) {
        om_sizes shape = om_sizes_of(parameter);
        if (om_same(shape.at[axis], 1))
            continue;
        om_value blocks = om_fold_to_3d(g, parameter, axis + 1, axis + 1);
        blocks = om_tile(g, blocks, OM_SIZES(1, om_size_div(om_size_of(data, axis), shape.at[axis]), 1));
        shape.at[axis] = om_size_of(data, axis);
        parameter = om_reshape(g, blocks, shape);
    }
    return parameter;
}

/* The shape that scale and offset share, if they have one. */
static om_ints parameter_shape(om_value op)
{
    om_ints shape = om_shape(op->in[1]);
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = OM_MAX(shape.at[i], om_dim(op->in[2], i));
    return shape;
}

static bool is_per_channel(om_value op)
{
    om_ints shape = parameter_shape(op);
    int varying = 0;
    for (int i = 0; i < shape.count; i++)
        varying += shape.at[i] == 1 ? 0 : 1 + (shape.at[i] != om_dim(op, i));
    return varying <= 1;
}

static bool takes_blocks(const om_target *target)
{
    return target->format == OM_ML_PROGRAM && target->ios >= 18;
}

static bool is_storable(om_value op)
{
    om_ints shared;
    return op->known && om_rank(op) <= OM_COREML_MAX_RANK &&
           om_broadcast_shapes(om_shape(op->in[1]), om_shape(op->in[2]), &shared);
}

bool om_expands_blocks(om_graph *g, const om_target *target)
{
    bool found = false;
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count && !takes_blocks(target); i++) {
        om_value op = schedule.at[i];
        found |= op->kind == OM_DEQUANTIZE && !om_is_leaf(op) && is_storable(op) && !is_per_channel(op);
    }
    om_schedule_free(&schedule);
    return found;
}

static om_value legal_dequantize(om_graph *g, om_value op, const om_target *target)
{
    om_value data = op->in[0];
    if (is_storable(op) && takes_blocks(target))
        return store_parameters(g, om_with_operand(g, op, 0, om_is_leaf(data) ? data : om_materialise(g, data)));
    if (is_storable(op) && is_per_channel(op)) {
        int bits = target->format == OM_NEURAL_NETWORK ? op->attr->bits : 8;
        data = om_is_leaf(data) ? data : om_materialise(g, data);
        return store_parameters(g, om_dequantize(g, data, op->in[1], op->in[2], bits));
    }
    om_value offset = om_cast(g, spread_blocks(g, op->in[2], data), op->type.dtype);
    return om_mul(g, om_sub(g, om_cast(g, data, op->type.dtype), offset), spread_blocks(g, op->in[1], data));
}

static om_value legal_norm(om_graph *g, om_value op)
{
    om_value gamma = operand(op, 1);
    om_value beta = operand(op, 2);
    if ((!gamma || gamma->known) && (!beta || beta->known))
        return store_parameters(g, op);
    if (op->kind == OM_LAYER_NORM)
        return om_layer_norm(g, op->in[0], gamma, beta, op->attr->axis, op->attr->epsilon);
    return om_instance_norm(g, op->in[0], gamma, beta, op->attr->epsilon);
}

om_value om_legalise_layer(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    switch (op->kind) {
    case OM_ATTENTION:
        return legal_attention(g, op, p->context);
    case OM_LINEAR:
        return legal_linear(g, op);
    case OM_CONV:
        return legal_conv(g, op);
    case OM_CONV_TRANSPOSE:
        return legal_conv_transpose(g, op, p->context);
    case OM_MAX_POOL:
    case OM_AVG_POOL:
        return legal_pool(g, op);
    case OM_LAYER_NORM:
    case OM_INSTANCE_NORM:
        return legal_norm(g, op);
    case OM_PAD:
        return legal_pad(g, op);
    case OM_DEQUANTIZE:
        return legal_dequantize(g, op, p->context);
    default:
        return NULL;
    }
}
