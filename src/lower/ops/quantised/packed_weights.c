/* com.microsoft's operators on weights that are quantised in blocks and packed several to a byte. */
#include "lower/ops/quantised/quantise.h"

#include <inttypes.h>

enum { BYTE_VALUES = 256 };

static int read_bits(om_graph *g, const om_node *n)
{
    int64_t bits = om_attr_int(g, n, "bits", 4);
    return OM_REQUIRE(g, bits == 2 || bits == 4 || bits == 8, "'bits' is %" PRId64 ", but must be 2, 4 or 8", bits)
               ? (int)bits
               : 8;
}

/* Replaces each byte along the last axis by its row of `table`. */
static om_value looked_up(om_graph *g, om_value table, om_value bytes)
{
    if (!OM_REQUIRE(g, om_dtype_of(bytes) == OM_U8, "packed data must be uint8, not %s", om_value_spell(bytes).text))
        return bytes;
    om_ints shape = om_ints_part(om_shape(bytes), 0, om_rank(bytes) - 1);
    om_push(&shape, om_dim(bytes, -1) * om_dim(table, 1));
    return om_reshape(g, om_gather(g, table, om_cast(g, bytes, OM_I32), 0), shape);
}

om_value om_unpacked(om_graph *g, om_value bytes, int bits, int64_t count)
{
    int per_byte = 8 / bits;
    int64_t fields[BYTE_VALUES * 4];
    if (bits == 8)
        return bytes;
    for (int i = 0; i < BYTE_VALUES * per_byte; i++)
        fields[i] = (i / per_byte >> (i % per_byte * bits)) & ((1 << bits) - 1);
    om_value table = om_const_ints(g, OM_U8, OM_INTS(BYTE_VALUES, per_byte), fields);
    return om_narrow(g, looked_up(g, table, bytes), -1, 0, count);
}

/* An input as [rows, columns], whatever its shape. */
static om_value matrix_input(om_graph *g, const om_node *n, int index, int64_t rows, int64_t columns)
{
    om_value x = om_input(g, n, index);
    if (columns > OM_MAX_ELEMENTS || om_count(x) != rows * columns)
        return om_fail(g, OM_INVALID, "input %d is %s, but the attributes call for %" PRId64 " rows of %" PRId64, index,
                       om_value_spell(x).text, rows, columns);
    return om_reshape(g, x, OM_INTS(rows, columns));
}

static om_value middle_value(om_graph *g, int bits)
{
    return om_scalar(g, OM_U8, 1 << (bits - 1));
}

static om_value activations_input(om_graph *g, const om_node *n, int64_t features)
{
    om_value x = om_ranked_input(g, n, 0, 1, OM_MAX_RANK);
    if (om_dim(x, -1) == features)
        return x;
    return om_fail(g, OM_INVALID, "input 0 is %s, but the weight takes %" PRId64 " features", om_value_spell(x).text,
                   features);
}

/* The order of the features that puts each block's together, or NULL unless `groups` is known and fills them in turn.
 */
static om_value order_by_block(om_graph *g, om_value groups, int64_t block)
{
    if (!groups->known)
        return NULL;
    om_value order = om_argsort(g, groups, 0, true);
    const int64_t *sorted = om_force_ints(g, om_gather(g, groups, order, 0));
    for (int64_t k = 0; sorted && k < om_count(groups); k++)
        if (sorted[k] != k / block)
            return NULL;
    return order;
}

/* `groups` names the block of each feature. GPTQ only shuffles them, so the weight stays compressed if it is sorted
 * back, and the activations with it. Otherwise it becomes floats. */
static om_value regrouped(om_graph *g, om_quantised *q, om_value x, om_value groups)
{
    om_value order = order_by_block(g, groups, q->block);
    q->data = om_narrow(g, q->data, 1, 0, om_count(groups));
    if (order) {
        q->data = om_gather(g, q->data, order, 1);
        return om_gather(g, x, order, -1);
    }
    q->data = om_as_f32(g, q->data);
    q->scale = om_gather(g, q->scale, groups, 1);
    q->zero = om_rank(q->zero) > 0 ? om_gather(g, q->zero, groups, 1) : q->zero;
    q->block = 0;
    return x;
}

/* A last block that is not full meets zeros appended to the activations, so the weight need not be cut. */
static void lower_matmul_nbits(om_graph *g, const om_node *n)
{
    enum { DATA = 1, SCALES, ZEROS, GROUPS, BIAS };
    int bits = read_bits(g, n);
    int64_t features = om_attr_size(g, n, "K", 0), rows = om_attr_size(g, n, "N", 0);
    om_quantised q = {.bits = OM_MAX(bits, 4), .axis = 1, .block = om_attr_size(g, n, "block_size", 0)};
    int64_t blocks = om_ceil_div(features, q.block), padded = blocks * q.block;
    q.data = om_unpacked(g, matrix_input(g, n, DATA, rows, om_ceil_div(padded * bits, 8)), bits, padded);
    q.scale = matrix_input(g, n, SCALES, rows, blocks);
    if (!om_has_input(n, ZEROS))
        q.zero = middle_value(g, bits);
    else if (om_is_float(om_dtype_of(om_input(g, n, ZEROS))))
        q.zero = matrix_input(g, n, ZEROS, rows, blocks);
    else
        q.zero = om_unpacked(g, matrix_input(g, n, ZEROS, rows, om_ceil_div(blocks * bits, 8)), bits, blocks);
    om_value x = activations_input(g, n, features);
    if (om_has_input(n, GROUPS))
        x = regrouped(g, &q, x, om_narrow(g, om_ranked_input(g, n, GROUPS, 1, 1), 0, 0, features));
    x = om_pad_axis(g, x, -1, 0, om_dim(q.data, 1) - features, 0);
    om_value weight = om_dequantised(g, &q);
    om_set_output(g, n, 0, om_linear(g, x, weight, om_shaped_input(g, n, BIAS, OM_INTS(rows))));
}

/* Four-bit floats, high half of the byte first, that blocks of the flattened weight scale by their largest magnitude.
 */
static void lower_matmul_bnb4(om_graph *g, const om_node *n)
{
    enum { FP4, NF4 };
    static const double codes[][16] = {
        [FP4] = {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, 0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5,
                 -1.0 / 6, -0.25},
        [NF4] = {-1, -0.6961928010, -0.5250730515, -0.3949174881, -0.2844413817, -0.1847734302, -0.0910500363, 0,
                 0.0795802996, 0.1609302014, 0.2461123019, 0.3379152417, 0.4407098293, 0.5626170039, 0.7229568362, 1},
    };
    int64_t features = om_attr_size(g, n, "K", 0), rows = om_attr_size(g, n, "N", 0);
    int64_t block = om_attr_size(g, n, "block_size", 0), type = om_attr_int(g, n, "quant_type", FP4);
    if (!OM_REQUIRE(g, type == FP4 || type == NF4, "'quant_type' must be 0 (FP4) or 1 (NF4)"))
        return;
    double pairs[2 * BYTE_VALUES];
    for (int i = 0; i < 2 * BYTE_VALUES; i++)
        pairs[i] = codes[type][i % 2 ? i / 2 % 16 : i / 32];
    int64_t count = rows * features, blocks = om_ceil_div(count, block);
    om_value x = activations_input(g, n, features), scales = matrix_input(g, n, 2, 1, blocks);
    om_value table = om_const_reals(g, om_dtype_of(x), OM_INTS(BYTE_VALUES, 2), pairs);
    om_value units = om_narrow(g, looked_up(g, table, matrix_input(g, n, 1, 1, om_ceil_div(count, 2))), 1, 0, count);
    units = om_reshape(g, om_pad_axis(g, units, 1, 0, blocks * block - count, 0), OM_INTS(blocks, block));
    om_value weight = om_reshape(g, om_mul(g, units, om_along(g, scales, 0, 2)), OM_INTS(-1));
    weight = om_reshape(g, om_narrow(g, weight, 0, 0, count), OM_INTS(rows, features));
    om_set_output(g, n, 0, om_linear(g, x, weight, NULL));
}

static const char *refuse_untransposed(const om_node *n)
{
    return om_attr_int(NULL, n, "transB", 1) ? NULL : "transB=0 is for training";
}

/* The data is of a four-bit type, or bytes that pack along the last axis. */
static void lower_gather_block_quantized(om_graph *g, const om_node *n)
{
    om_quantised q = {.data = om_ranked_input(g, n, 0, 1, OM_MAX_RANK), .bits = om_input_bits(n, 0)};
    q.axis = om_attr_axis(g, n, "quantize_axis", 1, om_rank(q.data));
    q.block = om_attr_size(g, n, "block_size", 128);
    q.zero = om_optional_input(g, n, 3);
    if (q.bits == 8) {
        int bits = read_bits(g, n);
        q.bits = OM_MAX(bits, 4);
        q.data = om_unpacked(g, q.data, bits, om_dim(q.data, -1) * (8 / bits));
        q.zero = q.zero ? om_unpacked(g, q.zero, bits, om_dim(om_input(g, n, 2), -1)) : middle_value(g, bits);
    }
    om_ints blocks = om_shape(q.data);
    blocks.at[q.axis] = om_ceil_div(blocks.at[q.axis], q.block);
    q.scale = om_required_input(g, n, 2, blocks);
    if (!OM_REQUIRE(g, !om_has_input(n, 3) || om_same_sizes(q.zero, q.scale),
                    "there must be a zero point for each scale"))
        return;
    om_value table = om_dequantised(g, &q), indices = om_input(g, n, 1);
    om_set_output(g, n, 0, om_gather(g, table, indices, om_attr_axis(g, n, "gather_axis", 0, om_rank(table))));
}

const om_onnx_op om_packed_weight_ops[] = {
    {"GatherBlockQuantized", 1, lower_gather_block_quantized, .domain = OM_MICROSOFT, .dtypes = OM_INTEGERS,
     .indices = OM_OPERAND(1), .result = om_yields_third, .inputs = 4,
     .attributes = "bits block_size gather_axis quantize_axis"},
    {"MatMulBnb4", 1, lower_matmul_bnb4, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS, .refuse = refuse_untransposed,
     .note = "the weight is stored as floats", .inputs = 3,
     .attributes = "K N block_size quant_type training_mode transB"},
    {"MatMulNBits", 1, lower_matmul_nbits, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS,
     .note = "activations are not quantised, whatever the accuracy_level", .inputs = 6,
     .attributes = "K N accuracy_level bits block_size weight_prepacked=0"},
    {0},
};
