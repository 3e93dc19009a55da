/* W -> dequantize(quantize(W, scales), scales), or lut_to_dense(palettize(W, palettes), palettes).
 * The scales and palettes are found here. The codes are lazy constants, which are computed as they are written. */
#include "passes/precision/compress_weights.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memo.h"
#include "ir/compressed.h"
#include "ir/print.h"
#include "passes/pass.h"
#include "passes/precision/palette.h"
#include "passes/precision/weights.h"

static const struct {
    const char *name;
    om_weight_format format;
} formats[] = {{"float", {0, false}},   {"int8", {8, false}},    {"int4", {4, false}},
               {"palette8", {8, true}}, {"palette6", {6, true}}, {"palette4", {4, true}}};

const char *om_weight_format_name(om_weight_format format)
{
    for (int i = 0; i < OM_COUNT(formats); i++)
        if (formats[i].format.bits == format.bits && formats[i].format.palette == format.palette)
            return formats[i].name;
    return formats[0].name;
}

bool om_parse_weight_format(const char *name, om_weight_format *out)
{
    for (int i = 0; i < OM_COUNT(formats); i++) {
        if (strcasecmp(name, formats[i].name) == 0) {
            *out = formats[i].format;
            return true;
        }
    }
    return false;
}

typedef struct scale_fit {
    int bits;
    int64_t length, seen; /* of the run */
    float low, high;
    float *scale;
} scale_fit;

/* Nothing is clipped. Four bits are too few to waste their lowest value, -8, on symmetry. */
static bool fit_scales(void *context, const void *data, size_t size)
{
    scale_fit f = *(scale_fit *)context;
    bool numbers = true;
    for (size_t at = 0; at < size; at += sizeof(float)) {
        float x;
        memcpy(&x, (const char *)data + at, sizeof x);
        numbers &= !isnan(x);
        f.low = x < f.low ? x : f.low;
        f.high = x > f.high ? x : f.high;
        if (++f.seen < f.length)
            continue;
        *f.scale++ = f.bits == 4 ? OM_MAX(f.high / 7, -f.low / 8) : OM_MAX(f.high, -f.low) / 127;
        f.seen = 0;
        f.low = f.high = 0;
    }
    *(scale_fit *)context = f;
    return numbers;
}

/* The float32 scales or palettes of `x`, a row for each run. NULL if it has a NaN. */
static om_value fit(om_graph *g, om_value x, int64_t runs, om_weight_format format)
{
    while (runs == 1 && (x->kind == OM_TRANSPOSE || x->kind == OM_RESHAPE))
        x = x->in[0];
    om_type type = om_type_make(OM_F32, OM_INTS(runs, format.palette ? 1 << format.bits : 1));
    int64_t question[] = {runs, format.bits, format.palette};
    om_digest key = om_digest_add(x->digest, question, sizeof question);
    const void *known = om_memo_get(g->memo, key);
    if (known)
        return om_const(g, &(om_tensor){type, (void *)known});
    float *rows = malloc(om_type_bytes(&type));
    if (!rows)
        return om_out_of_memory(g);
    scale_fit scales = {.bits = format.bits, .length = om_count(x) / runs, .scale = rows};
    bool fitted =
        format.palette ? om_fit_palettes(g, x, runs, format.bits, rows) : om_stream(g, x, fit_scales, &scales);
    if (fitted)
        om_memo_put(g->memo, key, rows, om_type_bytes(&type));
    om_value result = fitted ? om_const(g, &(om_tensor){type, rows}) : NULL;
    free(rows);
    return result;
}

/* The codes are found from this, so that a weight is rounded only once. */
static om_value unrounded(om_graph *g, om_value weight)
{
    return om_cast(g, om_unrounded(weight), OM_F32);
}

/* The most equal parts of `whole` that have at least `least` each. */
static int64_t count_parts(int64_t whole, int64_t least)
{
    int64_t parts = OM_MAX(whole / least, 1);
    while (whole % parts != 0)
        parts--;
    return parts;
}

/* Apple advises 8 or 16 rows to a palette. Short rows get more, or the palettes would take the room that is saved. */
static int64_t count_palettes(om_value weight, int bits)
{
    enum { FEWEST_ROWS = 16, CODE_BYTES_PER_PALETTE_BYTE = 24 };
    int64_t palette_bits = (int64_t)om_dtype_size(om_dtype_of(weight)) * 8 << bits;
    int64_t row_bits = om_count(weight) / om_dim(weight, 0) * bits;
    int64_t rows = (CODE_BYTES_PER_PALETTE_BYTE * palette_bits - 1) / row_bits + 1;
    return count_parts(om_dim(weight, 0), OM_MAX(rows, FEWEST_ROWS));
}

static om_value palettize(om_graph *g, om_value weight, om_weight_format format, bool grouped)
{
    om_value x = unrounded(g, weight), lut = fit(g, x, grouped ? count_palettes(weight, format.bits) : 1, format);
    if (!lut)
        return weight;
    lut = om_cast(g, lut, om_dtype_of(weight));
    om_value indices = om_by_runs(g, OM_PALETTIZE, x, om_cast(g, lut, OM_F32), format.bits);
    return om_by_runs(g, OM_LUT_TO_DENSE, indices, lut, format.bits);
}

/* A block is a part of the second axis, with all the later ones. Its scale adds half a bit to each element. */
static int64_t count_blocks(om_value x, om_dtype scale)
{
    int64_t block = 2 * 8 * (int64_t)om_dtype_size(scale), later = om_count(x) / om_dim(x, 0) / om_dim(x, 1);
    return count_parts(om_dim(x, 1), (block - 1) / later + 1);
}

static om_value quantize(om_graph *g, om_value weight, om_weight_format format, int channel_axis)
{
    om_dtype dtype = om_dtype_of(weight);
    om_value x = om_move_axis(g, unrounded(g, weight), channel_axis, 0);
    om_ints blocks = om_ints_fill(om_rank(x), 1);
    blocks.at[0] = om_dim(x, 0);
    blocks.at[1] = format.bits == 4 ? count_blocks(x, dtype) : 1;
    om_value scale = fit(g, x, om_ints_product(blocks), format);
    if (!scale)
        return weight;
    /* The floor keeps a run of zeros from dividing by zero, and is not zero in its dtype. */
    scale = om_cast(g, om_clip(g, scale, dtype == OM_F16 ? 0x1p-24 : 0x1p-126, INFINITY), dtype);
    om_value steps = om_by_runs(g, OM_QUANTIZE, x, om_cast(g, scale, OM_F32), format.bits);
    return om_move_axis(g, om_dequantize(g, steps, om_reshape(g, scale, blocks), NULL, format.bits), 0, channel_axis);
}

typedef struct plan {
    const om_compression *compression;
    const bool *weights;
    om_value (*done)[2]; /* by the id of a weight, and by whether its first axis is the channels' */
} plan;

static om_weight_format format_of(const om_compression *compression, om_value weight)
{
    om_digest source = om_source_constant(weight)->digest;
    for (int i = 0; i < compression->n_choices; i++)
        if (om_digest_equal(compression->choices[i].weight, source))
            return compression->choices[i].format;
    return compression->format;
}

static om_value compress_operand(om_pass *p, om_value op, om_value *in)
{
    const plan *plan = p->context;
    om_weight_place place = om_weight_place_of(op);
    if (place.operand < 0 || !plan->weights[op->in[place.operand]->id])
        return om_rebuild(p->g, op, in);
    om_value weight = op->in[place.operand];
    om_weight_format format = format_of(plan->compression, weight);
    if (!format.bits || om_dtype_of(weight) == OM_F64)
        return om_rebuild(p->g, op, in);
    /* An unrolled loop reads one weight many times. */
    om_value *done = &plan->done[weight->id][place.channel_axis == 0];
    if (!*done)
        *done = format.palette
                    ? palettize(p->g, weight, format, !plan->compression->one_palette && place.channel_axis == 0)
                    : quantize(p->g, weight, format, place.channel_axis);
    in[place.operand] = *done;
    return om_rebuild(p->g, op, in);
}

void om_compress_weights(om_graph *g, const om_compression *compression)
{
    if (!compression->format.bits && !compression->n_choices)
        return;
    plan plan = {compression, om_find_weights(g)};
    plan.done = om_graph_alloc(g, om_op_count(g), sizeof *plan.done);
    if (plan.done && om_translate(g, compress_operand, &plan))
        om_graph_dump(g, "compress_weights");
}
