/* Messages with holes, and the forms in which weights fill them. */
#include "coreml/network/encoder.h"

#include <string.h>

#include "coreml/format.h"
#include "coreml/network/fields.h"
#include "coreml/weight_output.h"
#include "ir/build.h"
#include "ir/compressed.h"

typedef struct om_hole {
    size_t offset; /* in the text */
    om_value value;
    om_bit_packing packing;
} om_hole;

om_nesting om_begin_nested(om_encoder *e, uint32_t field)
{
    return (om_nesting){om_begin_message(&e->text, field), e->holes.count, e->hole_bytes};
}

void om_end_nested(om_encoder *e, om_nesting nesting)
{
    om_text *text = &e->text;
    size_t end = text->size;
    om_put_varint(text, end - nesting.begun + e->hole_bytes - nesting.hole_bytes);
    if (text->failed)
        return;
    /* The length moves from the end to the one byte that was set aside for it. */
    char length[16];
    size_t size = text->size - end;
    memcpy(length, text->data + end, size);
    memmove(text->data + nesting.begun + size - 1, text->data + nesting.begun, end - nesting.begun);
    memcpy(text->data + nesting.begun - 1, length, size);
    text->size--;
    for (int i = nesting.holes; i < e->holes.count; i++)
        e->holes.at[i].offset += size - 1;
}

static void put_hole(om_encoder *e, uint32_t field, om_hole hole)
{
    size_t size = om_packed_size(hole.value, hole.packing);
    om_put_header(&e->text, field, size);
    hole.offset = e->text.size;
    e->hole_bytes += size;
    if (!OM_APPEND(&e->g->arena, &e->holes, hole))
        om_out_of_memory(e->g);
}

static void put_floats(om_encoder *e, uint32_t field, om_value value)
{
    put_hole(e, field, (om_hole){.value = om_cast(e->g, value, OM_F32)});
}

void om_put_weights(om_encoder *e, uint32_t field, om_value value)
{
    om_nesting weights = om_begin_nested(e, field);
    if (om_dtype_of(value) == OM_F16)
        put_hole(e, WEIGHTS_FLOAT16, (om_hole){.value = value});
    else
        put_floats(e, WEIGHTS_FLOAT32, value);
    om_end_nested(e, weights);
}

static bool is_per_channel(om_value parameter, om_value data, int axis)
{
    return om_count(parameter) == 1 ||
           (axis >= 0 && om_count(parameter) == om_dim(data, axis) && om_dim(parameter, axis) == om_dim(data, axis));
}

static bool stays_compressed(om_value value, int channel_axis)
{
    if (!om_is_compressed(value))
        return false;
    if (value->kind == OM_LUT_TO_DENSE)
        return om_dim(value->in[1], 0) == 1;
    return is_per_channel(value->in[1], value, channel_axis) && is_per_channel(value->in[2], value, channel_axis);
}

/* The format's codes are unsigned, so (data - offset) * scale is stored as (data + excess) * scale + bias. */
static void put_scales(om_encoder *e, om_value value, int excess)
{
    om_graph *g = e->g;
    om_value scale = om_cast(g, value->in[1], OM_F32);
    om_value zero = om_binary_scalar(g, OM_ADD, om_cast(g, value->in[2], OM_F32), excess);
    om_value bias = om_mul(g, om_neg(g, zero), scale);
    om_nesting linear = om_begin_nested(e, QUANTISATION_LINEAR);
    put_floats(e, LINEAR_SCALE, om_broadcast(g, scale, om_shape(bias)));
    put_floats(e, LINEAR_BIAS, bias);
    om_end_nested(e, linear);
}

static void put_palette(om_encoder *e, om_value value)
{
    om_nesting table = om_begin_nested(e, QUANTISATION_TABLE);
    put_floats(e, PARAM_LIST, value->in[1]);
    om_end_nested(e, table);
}

void om_put_compressed_weights(om_encoder *e, uint32_t field, om_value value, int channel_axis)
{
    if (!stays_compressed(value, channel_axis)) {
        om_put_weights(e, field, value);
        return;
    }
    int bits = value->attr->bits;
    int excess = om_dtype_of(value->in[0]) == OM_I8 ? 1 << (bits - 1) : 0;
    om_nesting weights = om_begin_nested(e, field);
    put_hole(e, WEIGHTS_UNSIGNED, (om_hole){.value = value->in[0], .packing = {bits, excess, .high_first = true}});
    om_nesting quantisation = om_begin_nested(e, WEIGHTS_QUANTISATION);
    om_put_int(&e->text, QUANTISATION_BITS, bits);
    if (value->kind == OM_LUT_TO_DENSE)
        put_palette(e, value);
    else
        put_scales(e, value, excess);
    om_end_nested(e, quantisation);
    om_end_nested(e, weights);
}

static void write_fields(const om_encoder *e, om_weight_output *out)
{
    size_t written = 0;
    for (int i = 0; i < e->holes.count; i++) {
        const om_hole *hole = &e->holes.at[i];
        om_write(out->writer, e->text.data + written, hole->offset - written);
        written = hole->offset;
        if (!om_write_weight(out, e->g, hole->value, hole->packing))
            return;
    }
    om_write(out->writer, e->text.data + written, e->text.size - written);
}

om_status om_encoder_write(const om_encoder *e, om_text *head, uint32_t field, const om_write_options *options,
                           const char *path, om_error *error)
{
    OM_TRY(om_graph_status(e->g, error));
    uint64_t size = e->text.size + e->hole_bytes;
    om_put_header(head, field, size);
    if (head->failed || e->text.failed)
        return om_no_memory(error);
    if (head->size + size > OM_MAX_MODEL_BYTES)
        return om_error_set(error, OM_UNSUPPORTED,
                            "the model takes %.2f GiB, and a NeuralNetwork holds at most 2 GiB; "
                            "use the ML Program format (a .mlpackage), which has no such limit",
                            (double)size / 0x1p30);
    om_weight_output out = {.options = options, .total = e->hole_bytes};
    OM_TRY(om_writer_open(path, &out.writer, error));
    om_writer_reserve(out.writer, head->size + size);
    om_write(out.writer, head->data, head->size);
    write_fields(e, &out);
    OM_TRY(om_finish_weights(&out, error));
    return om_graph_status(e->g, error);
}
