/* Packs a quantised weight, and looks rows up in it. */
#include <stdlib.h>
#include <string.h>

#include "kernels/dense/methods.h"
#include "kernels/quantised.h"
#include "kernels/walk.h"

enum { DEEPEST_BYTE_PRODUCT = 1 << 15 }; /* so that a sum fits in 32 bits */

/* The axis of the weight along which it has its outputs. */
static int output_axis(const om_call *call)
{
    return call->kind == OM_MATMUL && !call->attr->transpose_y;
}

static bool is_lookup(const om_call *call)
{
    return call->kind == OM_GATHER && call->attr->axis == 0;
}

bool om_quantised_layout(const om_call *call, const om_quantised_weight *weight, om_weight_layout *out)
{
    const om_type *codes = &weight->codes.type, *scale = &weight->scale.type, *offset = &weight->offset.type;
    const bool convolves = call->kind == OM_CONV && call->attr->groups == 1 && om_suits_byte_conv(call);
    const bool multiplies = call->kind == OM_LINEAR || (call->kind == OM_MATMUL && !call->attr->transpose_x);
    if (!convolves && (codes->rank != 2 || !(multiplies || is_lookup(call))))
        return false;
    const int axis = output_axis(call);
    const int64_t outputs = codes->dim[axis], inputs = om_type_count(codes) / outputs;
    const int64_t scales = om_type_count(scale) / scale->dim[axis], zeros = om_type_count(offset) / offset->dim[axis];
    const int64_t blocks = OM_MAX(scales, zeros), block = inputs / blocks;
    const bool by_bytes = call->input_step != 0 && blocks == 1 && inputs <= DEEPEST_BYTE_PRODUCT;
    const bool in_runs = block % 8 == 0 && (block <= OM_LONGEST_DIGIT_RUN || block % OM_LONGEST_DIGIT_RUN == 0);
    if (outputs < 4 || (convolves && !by_bytes) || (blocks > 1 && !in_runs) || blocks % scales || blocks % zeros)
        return false;
    *out = (om_weight_layout){.form = axis ? OM_CODES : OM_CODES_TRANSPOSED,
                              .isa = (int32_t)om_isa_choose(call->isa),
                              .groups = 1,
                              .outputs = (int32_t)outputs,
                              .inputs = (int32_t)inputs,
                              .bits = by_bytes ? 8 : weight->bits};
    return true;
}

bool om_may_be_paired(const om_weight_layout *layout, const om_quantised_weight *weight)
{
    return layout->bits == 4 && layout->form == OM_CODES_TRANSPOSED && layout->inputs % 8 == 0 &&
           weight->codes.type.dtype == OM_U8;
}

bool om_suits_bytes(const om_call *call, const om_packed *packed)
{
    return call->input_step != 0 && packed->codes.bits == 8 && packed->codes.scales == 1 &&
           packed->layout.inputs <= DEEPEST_BYTE_PRODUCT;
}

typedef struct packing {
    const om_quantised_weight *weight;
    const om_codes *to;
    int axis; /* of the outputs */
    int64_t outputs, channels, taps, panel;
    int shift; /* added to each code and to the offset */
} packing;

/* The entry of a scale or offset for an output and one of `blocks`. */
static int64_t entry_of(const packing *job, const om_type *type, int64_t output, int64_t block, int64_t blocks)
{
    const int64_t own_outputs = type->dim[job->axis], own_blocks = type->dim[1 - job->axis];
    output = own_outputs == job->outputs ? output : output / (job->outputs / own_outputs);
    block = own_blocks == blocks ? block : own_blocks == 1 ? 0 : block / (blocks / own_blocks);
    return job->axis ? block * own_outputs + output : output * own_blocks + block;
}

static int code_at(const om_tensor *codes, int64_t index)
{
    return codes->type.dtype == OM_I8 ? ((const int8_t *)codes->data)[index] : ((const uint8_t *)codes->data)[index];
}

static void pack_parameters(const packing *job, int64_t first, int64_t column)
{
    const om_quantised_weight *w = job->weight;
    const om_codes *to = job->to;
    for (int64_t block = 0; block < to->scales; block++)
        to->scale[first * to->scales + block * job->panel + column] =
            ((const float *)w->scale.data)[entry_of(job, &w->scale.type, first + column, block, to->scales)];
    for (int64_t block = 0; block < to->zeros; block++)
        to->zero[first * to->zeros + block * job->panel + column] =
            (float)(code_at(&w->offset, entry_of(job, &w->offset.type, first + column, block, to->zeros)) + job->shift);
}

/* The shifted codes of `count` channels that are `stride` apart, up to four, as a word. Shifting a code that fits is
 * flipping its highest bit. */
static uint32_t word_of(const packing *job, const uint8_t *from, int64_t stride, int64_t count)
{
    const uint32_t flip = 0x01010101U * (uint32_t)abs(job->shift), mask = job->to->bits == 4 ? 0x0F0F0F0F : UINT32_MAX;
    uint32_t word = flip;
    if (stride == 1 && count >= 4) {
        memcpy(&word, from, sizeof word);
    } else {
        for (int64_t i = 0; i < OM_MIN(count, 4); i++)
            word ^= (from[i * stride] ^ (flip & 0xFF)) << 8 * i;
    }
    return (word ^ flip) & mask;
}

/* A convolution's words run over the taps of its first four channels, then over those of the next four. */
static void pack_words(const packing *job, int64_t first, int64_t columns)
{
    const int64_t per_word = 32 / job->to->bits, stride = job->axis ? job->outputs : job->taps;
    const int64_t pitch = job->axis ? 1 : job->channels * job->taps;
    uint32_t *to = job->to->word + first * job->to->words;
    for (int64_t channel = 0; channel < job->channels; channel += per_word) {
        for (int64_t tap = 0; tap < job->taps; tap++, to += job->panel) {
            const uint8_t *from = (const uint8_t *)job->weight->codes.data + first * pitch + channel * stride + tap;
            const int64_t left = job->channels - channel;
            for (int64_t j = 0; j < columns; j++) {
                to[j] = word_of(job, from + j * pitch, stride, left);
                if (per_word == 8 && left > 4)
                    to[j] |= word_of(job, from + j * pitch + 4 * stride, stride, left - 4) << 4;
            }
        }
    }
}

static void pack_pairs(const packing *job, int64_t first, int64_t columns)
{
    const int64_t words = job->to->words, panel = job->panel;
    uint32_t *restrict to = job->to->word + first * words;
    const char *from = (const char *)job->weight->codes.data + (size_t)(first * words) * sizeof *to;
    for (int64_t j = 0; j < columns; j++)
        for (int64_t k = 0; k < words; k++, from += sizeof *to)
            memcpy(&to[k * panel + j], from, sizeof *to);
    for (int64_t i = 0; i < words * panel; i++) { /* from the order 01234567 to 01452367, and on to 04152637 */
        uint32_t swapped = (to[i] ^ to[i] >> 8) & 0x0000FF00, word = to[i] ^ swapped ^ swapped << 8;
        swapped = (word ^ word >> 4) & 0x00F000F0;
        to[i] = word ^ swapped ^ swapped << 4;
    }
}

static int byte_code(uint32_t word, int64_t index)
{
    return (int)((word >> 8 * index ^ (uint32_t)OM_LOWEST_BYTE_CODE) & 0xFF) + OM_LOWEST_BYTE_CODE;
}

static void add_up(const packing *job, int64_t first)
{
    const om_codes *to = job->to;
    int32_t *restrict total = to->total + first;
    for (int64_t k = 0; k < to->words; k++) {
        const uint32_t *restrict word = to->word + first * to->words + k * job->panel;
        for (int64_t j = 0, count = job->panel; j < count; j++)
            total[j] += byte_code(word[j], 0) + byte_code(word[j], 1) + byte_code(word[j], 2) + byte_code(word[j], 3);
    }
    for (int64_t j = 0; j < job->panel; j++)
        total[j] -= (int32_t)(job->channels * job->taps) * (int32_t)to->zero[first + j];
}

static void pack_panels(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const packing *job = context;
    for (int64_t first = begin * job->panel; first < end * job->panel; first += job->panel) {
        const int64_t columns = OM_MIN(job->panel, job->outputs - first);
        (job->weight->paired ? pack_pairs : pack_words)(job, first, columns);
        for (int64_t j = 0; j < columns; j++)
            pack_parameters(job, first, j);
        if (job->to->bits == 8 && job->to->scales == 1 && job->channels * job->taps <= DEEPEST_BYTE_PRODUCT)
            add_up(job, first);
    }
}

om_status om_pack_quantised(const om_weight_layout *layout, const om_quantised_weight *weight, om_pool *pool,
                            om_packed **out, om_error *error)
{
    const om_type *type = &weight->codes.type;
    packing job = {weight, .axis = layout->form == OM_CODES, .outputs = layout->outputs};
    job.channels = type->dim[1 - job.axis];
    job.taps = om_span(type, 2, type->rank);
    job.panel = om_inner_for((om_isa)layout->isa)->panel;
    job.shift = (layout->bits == 8 ? OM_LOWEST_BYTE_CODE : 0) + (type->dtype == OM_I8 ? 1 << (layout->bits - 1) : 0);

    om_codes codes = {layout->bits, om_divide_up(job.channels, 32 / layout->bits) * job.taps};
    codes.scales = OM_MAX(weight->scale.type.dim[1 - job.axis], weight->offset.type.dim[1 - job.axis]);
    codes.zeros = weight->offset.type.dim[1 - job.axis] > 1 ? codes.scales : 1;
    codes.block = codes.scales > 1 ? layout->inputs / codes.scales : om_round_up(layout->inputs, OM_LONGEST_DIGIT_RUN);
    const int64_t columns = om_round_up(job.outputs, job.panel);
    const size_t size = (size_t)(columns * (codes.words + codes.scales + codes.zeros + 1)) * sizeof(float);
    om_packed *packed = *out = malloc(sizeof *packed);
    float *data = packed ? om_alloc_aligned(size) : NULL;
    if (!data) {
        free(packed);
        *out = NULL;
        return om_no_memory(error);
    }
    codes.scale = memset(data, 0, size);
    codes.zero = codes.scale + columns * codes.scales;
    codes.total = (int32_t *)(codes.zero + columns * codes.zeros);
    codes.word = (uint32_t *)(codes.total + columns);
    *packed = (om_packed){.layout = *layout, .data = data, .codes = codes};
    job.to = &packed->codes;
    om_parallel_for(pool, columns / job.panel, om_divide_up(1 << 10, codes.words), pack_panels, &job);
    return OM_OK;
}

static void look_up(float *to, const om_packed *packed, int64_t row)
{
    const om_codes *b = &packed->codes;
    const int64_t panel = om_inner_for((om_isa)packed->layout.isa)->panel, lane = row % panel, first = row - lane;
    const uint32_t *word = b->word + first * b->words + lane;
    for (int64_t block = 0, k = 0; block < b->scales; block++) {
        const float scale = b->scale[first * b->scales + block * panel + lane];
        const float zero = b->zero[first * b->zeros + (b->zeros > 1 ? block * panel : 0) + lane];
        for (const int64_t end = OM_MIN(k + b->block, packed->layout.inputs); k < end; k++) {
            int code = b->bits == 8 ? byte_code(word[k / 4 * panel], k % 4)
                                    : (int)(word[k / 8 * panel] >> (k % 4 * 8 + (k & 4)) & 0xF);
            to[k] = ((float)code - zero) * scale;
        }
    }
}

om_status om_run_lookup(const om_call *call)
{
    OM_TRY(om_check_indices(call, 0, 1));
    const om_weight_layout *layout = &call->packed->layout;
    for (int64_t i = 0, count = om_type_count(&call->in[1].type); i < count; i++) {
        const int64_t index = om_element_int(&call->in[1], i);
        look_up((float *)call->out.data + i * layout->inputs, call->packed,
                index < 0 ? index + layout->outputs : index);
    }
    return OM_OK;
}
