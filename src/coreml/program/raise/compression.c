/* Quantised tensors and compressed weights: scaled, palettised and sparse. */
#include "coreml/program/raise/raiser.h"
#include "coreml/spread.h"
#include "ir/compressed.h"

/* A scale or zero point, shaped to broadcast to x. NULL if the op has none. */
static om_value along_axis(om_raiser *r, const char *name, om_value x)
{
    om_value value = om_optional(r, name);
    if (!value || om_count(value) == 1)
        return value ? om_reshape(r->g, value, om_ints_fill(om_rank(x), 1)) : NULL;
    return om_lay_along(r->g, value, x, om_param_axis(r, "axis", om_rank(x), 0));
}

static int bits_of_data(const om_raiser *r)
{
    const om_mil_var *data = om_mil_operand(r->op, "data");
    return data && data->type.dtype->bits == 4 ? 4 : 8;
}

/* (data - offset) * scale, where each entry of the last two serves a block. `offset` may be NULL. */
static om_value shift_scale(om_raiser *r, om_value data, om_value scale, om_value offset)
{
    om_graph *g = r->g;
    if (!scale)
        return om_operand(r, "scale");
    bool bytes = om_dtype_of(data) == OM_I8 || om_dtype_of(data) == OM_U8;
    if (bytes && (!offset || om_dtype_of(offset) == om_dtype_of(data)))
        return om_dequantize(g, data, scale, offset, bits_of_data(r));
    om_value real = om_cast(g, data, OM_F32);
    if (offset)
        real = om_sub(g, real, om_spread(g, om_cast(g, offset, OM_F32), om_shape(data)));
    real = om_mul(g, real, om_spread(g, om_cast(g, scale, OM_F32), om_shape(data)));
    return om_cast(g, real, om_dtype_of(scale));
}

static om_value raise_dequantize(om_raiser *r)
{
    om_value data = om_operand(r, om_mil_is_constexpr(r->op) ? "quantized_data" : "input");
    om_value scale = along_axis(r, "scale", data);
    return shift_scale(r, data, scale, along_axis(r, "zero_point", data));
}

static om_value raise_quantize(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "input");
    om_value scale = along_axis(r, "scale", x);
    om_value zero = along_axis(r, "zero_point", x);
    om_dtype dtype = om_param_dtype(r, "output_dtype", OM_I8);
    om_value steps = om_unary(g, OM_ROUND, om_div(g, x, scale ? scale : om_operand(r, "scale")));
    if (zero)
        steps = om_add(g, steps, om_cast(g, zero, om_dtype_of(steps)));
    return om_cast(g, om_clip(g, steps, om_dtype_lowest(dtype), om_dtype_highest(dtype)), dtype);
}

static om_value shift_scale_blocks(om_raiser *r, om_value data)
{
    om_value scale = om_optional(r, "scale");
    return shift_scale(r, data, scale, om_optional(r, "offset"));
}

static om_value raise_blockwise(om_raiser *r)
{
    return shift_scale_blocks(r, om_operand(r, "data"));
}

static om_value raise_constexpr_cast(om_raiser *r)
{
    om_value x = om_operand(r, "source_val");
    return om_cast(r->g, x, om_param_dtype(r, "output_dtype", OM_F32));
}

/* Before ios18, small integers came as plain bytes with a shape beside them. */
static om_value unpacked(om_raiser *r, const char *name, int bits)
{
    om_value packed = om_operand(r, name);
    om_ints shape = om_known_ints(r, om_operand(r, "shape"), "shape");
    om_type type = om_type_make(OM_U8, om_ints_part(shape, 0, OM_MAX_RANK));
    if (shape.count > OM_MAX_RANK || om_type_check(&type, NULL) != OM_OK || om_dtype_of(packed) != OM_U8 ||
        om_count(packed) != (om_type_count(&type) * bits + 7) / 8)
        return om_fail(r->g, OM_INVALID, "'%s' does not fill the shape %s", name, om_ints_spell(shape).text);
    const uint8_t *bytes = om_need_known(r, packed, name) ? om_force(r->g, packed) : NULL;
    return bytes ? om_unpack_bits(r->g, &type, bits, false, (om_bytes){bytes, (size_t)om_count(packed)}) : packed;
}

/* The table is [blocks along each axis..., entries, vector size]. */
static om_value look_up(om_raiser *r, om_value indices)
{
    om_graph *g = r->g;
    om_value table = om_operand(r, "lut");
    int rank = om_rank(indices);
    if (!om_need_rank(r, table, rank + 2, rank + 2))
        return table;
    om_ints blocks = om_ints_part(om_shape(table), 0, rank);
    om_value rows = om_cast(g, indices, OM_I32);
    if (om_ints_product(blocks) > 1) {
        om_value block = om_reshape(g, om_iota(g, OM_I32, om_ints_product(blocks)), blocks);
        om_value first_row = om_binary_scalar(g, OM_MUL, block, (double)om_dim(table, -2));
        rows = om_add(g, rows, om_spread(g, first_row, om_shape(indices)));
    }
    om_value vectors = om_gather(g, om_reshape(g, table, OM_INTS(-1, om_dim(table, -1))), rows, 0);
    int axis = om_param_axis(r, "vector_axis", rank, -1);
    om_ints shape = om_shape(indices);
    shape.at[axis] *= om_dim(table, -1);
    return om_reshape(g, om_move_axis(g, vectors, -1, axis + 1), shape);
}

static om_value raise_lut_to_dense(om_raiser *r)
{
    om_value table = om_operand(r, "lut");
    bool old_form = om_mil_operand(r->op, "shape") != NULL;
    int64_t entries = old_form ? om_count(table) : om_dim(table, -2), groups = old_form ? 1 : om_dim(table, 0);
    int bits = 1;
    while (bits < 8 && 1 << bits < entries)
        bits++;
    om_value indices = old_form ? unpacked(r, "indices", bits) : om_operand(r, "indices");
    if (om_is_float(om_dtype_of(table)) && om_count(table) == groups << bits &&
        (old_form || om_rank(table) == om_rank(indices) + 2))
        return om_by_runs(r->g, OM_LUT_TO_DENSE, indices, om_reshape(r->g, table, OM_INTS(groups, entries)), bits);
    return old_form ? om_gather(r->g, table, om_cast(r->g, indices, OM_I32), 0) : look_up(r, indices);
}

/* Puts `values`, in order, where the mask is 1, and zeros elsewhere. */
static om_value densify(om_graph *g, om_value values, om_value mask)
{
    om_value set = om_reshape(g, om_cast(g, mask, OM_I32), OM_INTS(-1));
    om_value places = om_mul(g, om_cumsum(g, set, 0, false, false), set);
    return om_reshape(g, om_gather(g, om_pad_axis(g, values, 0, 1, 0, 0), places, 0), om_shape(mask));
}

static om_value raise_sparse_to_dense(om_raiser *r)
{
    om_value mask = om_mil_operand(r->op, "shape") ? unpacked(r, "mask", 1) : om_operand(r, "mask");
    return densify(r->g, om_operand(r, "nonzero_data"), mask);
}

/* The two results of an op from sparse to sparse. */
static om_value sparse_results(om_raiser *r, om_value dense, om_value mask)
{
    om_value flat = om_reshape(r->g, dense, OM_INTS(-1));
    om_set_result(r, 1, om_gather(r->g, flat, om_nonzero_positions(r, mask, "mask"), 0));
    return mask;
}

static om_value raise_lut_to_sparse(om_raiser *r)
{
    om_value mask = om_operand(r, "indices_mask");
    om_value dense = look_up(r, densify(r->g, om_operand(r, "indices_nonzero_data"), mask));
    return sparse_results(r, dense, om_spread(r->g, mask, om_shape(dense)));
}

static om_value raise_sparse_blockwise(om_raiser *r)
{
    om_value mask = om_operand(r, "data_mask");
    return sparse_results(r, shift_scale_blocks(r, densify(r->g, om_operand(r, "nonzero_data"), mask)), mask);
}

const om_raise_row om_raise_compression_ops[] = {
    {"quantize", raise_quantize, .wide = true},
    {"dequantize", .raise = raise_dequantize},
    {"constexpr_affine_dequantize", .raise = raise_dequantize},
    {"constexpr_blockwise_shift_scale", .raise = raise_blockwise},
    {"constexpr_cast", .raise = raise_constexpr_cast},
    {"constexpr_lut_to_dense", .raise = raise_lut_to_dense},
    {"constexpr_sparse_to_dense", .raise = raise_sparse_to_dense},
    {"constexpr_lut_to_sparse", .raise = raise_lut_to_sparse},
    {"constexpr_sparse_blockwise_shift_scale", .raise = raise_sparse_blockwise},
    {0},
};
