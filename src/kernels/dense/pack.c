/* Packs a constant weight into the form that its kernel reads. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/dense/methods.h"

/* The weight may be unaligned or float16, so it comes through the stack, in pieces whose rows are long enough for the
 * processor to prefetch. */
enum { PIECE = 1 << 14, PIECE_FILTERS = 16 };

/* The outputs in a piece, and so in a task: whole panels, or whole strips. */
static const int64_t piece_outputs[] = {[OM_PANELS] = 4 * OM_MAX_PANEL,
                                        [OM_PANELS_TRANSPOSED] = OM_MAX_PANEL,
                                        [OM_STRIPS] = OM_STRIP,
                                        [OM_STRIPS_TRANSPOSED] = 32 * OM_STRIP,
                                        [OM_WINOGRAD] = OM_STRIP};

typedef struct packing {
    const om_tensor *weight;
    const om_packed *packed;
    const om_inner *inner;
} packing;

static void read_floats(const packing *job, float *to, int64_t first, int64_t count)
{
    const char *bytes = job->weight->data;
    if (job->weight->type.dtype == OM_F16)
        job->inner->widen(to, bytes + 2 * first, count);
    else
        memcpy(to, bytes + 4 * first, (size_t)count * sizeof *to);
}

/* Reads part of a group into `piece`, and describes it as [inputs, outputs]. */
static om_matrix read_piece(const packing *job, float *piece, int64_t group, int64_t output, int64_t outputs,
                            int64_t input, int64_t inputs)
{
    const om_weight_layout *layout = &job->packed->layout;
    const int64_t start = group * layout->outputs * layout->inputs;
    if (layout->form == OM_PANELS || layout->form == OM_STRIPS_TRANSPOSED) {
        for (int64_t i = 0; i < inputs; i++)
            read_floats(job, piece + i * outputs, start + (input + i) * layout->outputs + output, outputs);
        return (om_matrix){piece, outputs, 1};
    }
    for (int64_t o = 0; o < outputs; o++)
        read_floats(job, piece + o * inputs, start + (output + o) * layout->inputs + input, inputs);
    return (om_matrix){piece, 1, inputs};
}

static void pack_strips(float *to, int64_t strip_pitch, om_matrix piece, int64_t inputs, int64_t outputs)
{
    for (int64_t first = 0; first < outputs; first += OM_STRIP, to += strip_pitch) {
        const float *row[OM_STRIP]; /* the last strip is filled up with copies, which no kernel reads */
        for (int o = 0; o < OM_STRIP; o++)
            row[o] = piece.data + OM_MIN(first + o, outputs - 1) * piece.column;
        for (int64_t i = 0; i < inputs; i++) {
#pragma GCC unroll 6
            for (int o = 0; o < OM_STRIP; o++)
                to[i * OM_STRIP + o] = row[o][i * piece.row];
        }
    }
}

static bool is_in_panels(const om_weight_layout *layout)
{
    return layout->form == OM_PANELS || layout->form == OM_PANELS_TRANSPOSED;
}

static void pack_bands(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const packing *job = context;
    const om_weight_layout *layout = &job->packed->layout;
    const int64_t band = piece_outputs[layout->form], span = PIECE / band;
    const int64_t bands = om_divide_up(layout->outputs, band), panel = job->inner->panel;
    float piece[PIECE];
    for (int64_t task = begin; task < end; task++) {
        int64_t group = task / bands, output = task % bands * band;
        int64_t outputs = OM_MIN(band, layout->outputs - output);
        float *to = job->packed->data + group * job->packed->pitch + output * layout->inputs;
        for (int64_t input = 0; input < layout->inputs; input += span) {
            int64_t inputs = OM_MIN(span, layout->inputs - input);
            om_matrix from = read_piece(job, piece, group, output, outputs, input, inputs);
            if (is_in_panels(layout))
                job->inner->pack(to + input * panel, layout->inputs * panel, from, inputs, outputs);
            else
                pack_strips(to + input * OM_STRIP, (int64_t)layout->inputs * OM_STRIP, from, inputs, outputs);
        }
    }
}

/* The filters of a strip are put in the strip's order first, so each term comes out as it is to be stored. */
static void pack_winograd_strips(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    enum { COUNT = PIECE_FILTERS * OM_STRIP };
    const packing *job = context;
    const int64_t outputs = job->packed->layout.outputs, channels = job->packed->layout.inputs / 9;
    float filters[PIECE_FILTERS][9], taps[9][COUNT] = {{0}}, terms[OM_TERMS][COUNT];
    for (int64_t output = begin * OM_STRIP; output < end * OM_STRIP; output += OM_STRIP) {
        for (int64_t channel = 0; channel < channels; channel += PIECE_FILTERS) {
            int64_t count = OM_MIN(PIECE_FILTERS, channels - channel);
            for (int64_t o = 0; o < OM_MIN(OM_STRIP, outputs - output); o++) {
                read_floats(job, (float *)filters, ((output + o) * channels + channel) * 9, count * 9);
                for (int64_t c = 0; c < count; c++) {
                    for (int tap = 0; tap < 9; tap++)
                        taps[tap][c * OM_STRIP + o] = filters[c][tap];
                }
            }
            job->inner->filters_to_terms((float *)terms, (float *)taps, COUNT);
            float *to = job->packed->data + output * channels + channel * OM_STRIP;
            for (int term = 0; term < OM_TERMS; term++)
                memcpy(to + term * job->packed->pitch, terms[term], (size_t)count * OM_STRIP * sizeof(float));
        }
    }
}

static bool has_only_whole_numbers(const packing *job)
{
    for (int64_t i = 0, count = om_type_count(&job->weight->type); i < count; i++) {
        float value;
        read_floats(job, &value, i, 1);
        if (value != truncf(value))
            return false;
    }
    return true;
}

om_status om_pack(const om_weight_layout *layout, const om_tensor *weight, om_pool *pool, om_packed **out,
                  om_error *error)
{
    om_packed *packed = *out = calloc(1, sizeof *packed);
    if (!packed)
        return om_no_memory(error);
    packed->layout = *layout;
    packing job = {weight, packed, om_inner_for((om_isa)layout->isa)};
    /* Such a weight stands for an integer convolution, whose sums must be exact. Winograd's would not be. */
    if (layout->form == OM_WINOGRAD && has_only_whole_numbers(&job))
        packed->layout.form = OM_STRIPS;

    const bool winograd = packed->layout.form == OM_WINOGRAD;
    const int64_t outputs = om_round_up(layout->outputs, is_in_panels(layout) ? job.inner->panel : OM_STRIP);
    packed->pitch = outputs * (winograd ? layout->inputs / 9 : layout->inputs);
    packed->data = om_alloc_aligned((size_t)((winograd ? OM_TERMS : layout->groups) * packed->pitch) * sizeof(float));
    if (!packed->data) {
        free(packed);
        *out = NULL;
        return om_no_memory(error);
    }
    if (packed->pitch < 1 << 14)
        pool = NULL;
    const int64_t bands = layout->groups * om_divide_up(layout->outputs, piece_outputs[packed->layout.form]);
    om_parallel_for(pool, bands, 1, winograd ? pack_winograd_strips : pack_bands, &job);
    return OM_OK;
}

void om_packed_destroy(om_packed *packed)
{
    if (packed)
        free(packed->data);
    free(packed);
}
