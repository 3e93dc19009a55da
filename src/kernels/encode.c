/* Rounding weights to steps or to a palette, and looking them up again. */
#include <math.h>

#include "kernels/kernels.h"

enum { FEW_ENTRIES = 16, MOST_ENTRIES = 256 };

om_status om_run_quantize(const om_call *call)
{
    const float *x = call->in[0].data, *scales = call->in[1].data;
    int8_t *out = call->out.data;
    int64_t runs = call->in[1].type.dim[0], length = om_type_count(&call->out.type) / runs;
    float lowest = -(float)(1 << (call->attr->bits - 1)), highest = -lowest - 1;
    for (int64_t run = 0; run < runs; run++, x += length, out += length) {
        float scale = scales[run];
        for (int64_t i = 0; i < length; i++) {
            float steps = x[i] / scale;
            steps = steps > lowest ? steps : lowest;
            steps = steps < highest ? steps : highest;
            out[i] = (int8_t)(int)(steps + copysignf(0.5F, steps));
        }
    }
    return OM_OK;
}

/* A binary search for a few elements at a time, so that the processor can overlap them. */
static void find_nearest(const float *midpoints, int entries, const float *x, uint8_t *restrict out, int64_t count)
{
    enum { LANES = 8 };
    for (int64_t i = 0; i < count; i += LANES) {
        float values[LANES];
        size_t index[LANES] = {0};
        for (int k = 0; k < LANES; k++)
            values[k] = x[OM_MIN(i + k, count - 1)];
        for (size_t step = (size_t)entries / 2; step > 0; step /= 2)
#pragma GCC unroll 8
            for (int k = 0; k < LANES; k++)
                index[k] += step & -(size_t)(values[k] > midpoints[index[k] + step - 1]);
        for (int k = 0; k < OM_MIN(count - i, LANES); k++)
            out[i + k] = (uint8_t)index[k];
    }
}

/* With few entries it is quicker to count the midpoints below each element, which the C compiler vectorises. */
static void count_midpoints(const float *midpoints, const float *x, uint8_t *restrict out, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int below = 0;
#pragma GCC unroll 16
        for (int k = 0; k < FEW_ENTRIES - 1; k++)
            below += x[i] > midpoints[k];
        out[i] = (uint8_t)below;
    }
}

om_status om_run_palettize(const om_call *call)
{
    const float *x = call->in[0].data, *table = call->in[1].data;
    uint8_t *out = call->out.data;
    int64_t runs = call->in[1].type.dim[0], length = om_type_count(&call->out.type) / runs;
    int entries = 1 << call->attr->bits;
    for (int64_t run = 0; run < runs; run++, table += entries) {
        float midpoints[MOST_ENTRIES] = {0};
        for (int i = 0; i + 1 < entries; i++)
            midpoints[i] = table[i] / 2 + table[i + 1] / 2;
        if (entries == FEW_ENTRIES)
            count_midpoints(midpoints, x + run * length, out + run * length, length);
        else
            find_nearest(midpoints, entries, x + run * length, out + run * length, length);
    }
    return OM_OK;
}

om_status om_run_lut_to_dense(const om_call *call)
{
    const uint8_t *indices = call->in[0].data;
    int64_t runs = call->in[1].type.dim[0], length = om_type_count(&call->out.type) / runs;
    int entries = 1 << call->attr->bits;
    for (int64_t run = 0; run < runs; run++) {
        for (int64_t i = run * length; i < (run + 1) * length; i++) {
            int64_t entry = run * entries + (indices[i] & (entries - 1));
            if (call->out.type.dtype == OM_F16)
                ((uint16_t *)call->out.data)[i] = ((const uint16_t *)call->in[1].data)[entry];
            else
                ((float *)call->out.data)[i] = ((const float *)call->in[1].data)[entry];
        }
    }
    return OM_OK;
}
