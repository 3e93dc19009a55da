/* A convolution with fewer positions than a vector has lanes, such as that of a frame of audio. The product is turned
 * round, so that the lanes run over output channels, and the positions of many items are its rows. */
#include <string.h>

#include "kernels/dense/methods.h"

enum { BLOCK_ROWS = 16 * OM_STRIP };

typedef struct small_conv {
    const om_call *call;
    const om_window_geometry *window;
    om_product product;      /* without its rows, A and C */
    const om_epilogue *last; /* for the result; NULL if the product has the epilogue */
    int64_t items;           /* in a block */
    float *work;
    int64_t work_pitch;
} small_conv;

bool om_suits_small_conv(const om_call *call, const om_window_geometry *window)
{
    const int64_t lanes = om_inner_for(call->isa)->lanes, outputs = call->out.type.dim[1];
    /* Gathering an element costs about as much as two vectors of products. */
    return call->attr->groups == 1 && window->out_count < lanes &&
           (om_round_up(outputs, lanes) + 2 * lanes) * window->out_count < outputs * lanes;
}

/* Fills the row of one position for each of `count` items, but for its padding. */
static void gather_windows(const small_conv *job, float *to, const float *images, int64_t count, int64_t position)
{
    const om_window_geometry *w = job->window;
    const int64_t channels = job->call->in[0].type.dim[1], line = position / w->out[2];
    const int64_t x = position % w->out[2] * w->stride[2] - w->pad[2];
    const int64_t begin = x < 0 ? om_divide_up(-x, w->dilation[2]) : 0;
    const int64_t end = OM_MIN(om_divide_up(w->in[2] - x, w->dilation[2]), w->size[2]);
    for (int64_t row = 0; begin < end && row < w->size[0] * w->size[1]; row++) {
        const int64_t z = line / w->out[1] * w->stride[0] - w->pad[0] + row / w->size[1] * w->dilation[0];
        const int64_t y = line % w->out[1] * w->stride[1] - w->pad[1] + row % w->size[1] * w->dilation[1];
        if (z < 0 || z >= w->in[0] || y < 0 || y >= w->in[1])
            continue;
        const float *from = images + (z * w->in[1] + y) * w->in[2] + x + begin * w->dilation[2];
        for (int64_t item = 0; item < count; item++)
            job->product.inner->gather(
                to + item * w->out_count * job->product.depth + row * w->size[2] + begin, w->taps,
                (om_matrix){from + item * channels * w->in_count, w->in_count, w->dilation[2]}, channels, end - begin);
    }
}

static void convolve_block(const small_conv *job, int64_t first, int64_t count, float *work)
{
    const om_window_geometry *w = job->window;
    const float *images = om_floats_of(&job->call->in[0]) + first * job->call->in[0].type.dim[1] * w->in_count;
    om_product p = job->product;
    p.rows = count * w->out_count;
    p.a = (om_matrix){memset(work, 0, (size_t)(p.rows * p.depth) * sizeof *work), p.depth, 1};
    for (int64_t position = 0; position < w->out_count; position++)
        gather_windows(job, work + position * p.depth, images, count, position);

    const int64_t size = p.columns * w->out_count;
    float *out = (float *)job->call->out.data + first * size;
    p.c = w->out_count > 1 ? work + om_round_up(p.rows * p.depth, OM_MAX_LANES) : out;
    om_multiply(&p, NULL);
    for (int64_t item = 0; item < count; item++, out += size) {
        if (w->out_count > 1)
            p.inner->transpose(out, w->out_count, p.c + item * size, p.columns, w->out_count, p.columns);
        if (job->last)
            p.inner->finish(job->last, &(om_patch){out, p.columns, w->out_count, w->out_count, {first + item}});
    }
}

static void convolve_items(void *context, int64_t begin, int64_t end, int thread)
{
    const small_conv *job = context;
    for (int64_t first = begin * job->items; first < end * job->items; first += job->items)
        convolve_block(job, first, OM_MIN(job->items, job->call->out.type.dim[0] - first),
                       job->work + thread * job->work_pitch);
}

/* An epilogue that varies with the channel alone can run on the product, whose rows fill vectors. */
static bool turn_epilogue(const om_epilogue *epilogue, om_epilogue *turned)
{
    turned->count = epilogue->count;
    for (int i = 0; i < epilogue->count; i++) {
        const int64_t *stride = epilogue->step[i].stride;
        if (stride[0] != 0 || stride[2] != 0)
            return false;
        turned->step[i] = epilogue->step[i];
        turned->step[i].stride[1] = 0;
        turned->step[i].stride[2] = stride[1];
    }
    return true;
}

om_status om_dense_small_conv(const om_call *call, const om_window_geometry *window, const om_packed *packed,
                              const om_epilogue *epilogue)
{
    const int64_t batch = call->out.type.dim[0], outputs = packed->layout.outputs, depth = packed->layout.inputs;
    om_epilogue turned;
    const bool turns = turn_epilogue(epilogue, &turned);
    small_conv job = {call, window, .last = turns ? NULL : epilogue,
                      .items = OM_MIN(BLOCK_ROWS / window->out_count, batch)};
    job.product = (om_product){.inner = om_inner_for((om_isa)packed->layout.isa),
                               .columns = outputs,
                               .depth = depth,
                               .b = {packed->data},
                               .b_packed = true,
                               .c_row = outputs,
                               .epilogue = turns ? &turned : NULL};
    job.work_pitch = om_round_up(job.items * window->out_count * (depth + outputs), OM_MAX_LANES) + OM_MAX_LANES;
    om_pool *pool = om_pool_for(call, (double)om_type_count(&call->out.type) * (double)depth);
    job.work = om_scratch_get(call->scratch, (size_t)(om_pool_threads(pool) * job.work_pitch) * sizeof(float));
    if (!job.work)
        return om_no_memory(call->error);
    om_parallel_for(pool, om_divide_up(batch, job.items), 1, convolve_items, &job);
    return OM_OK;
}
