/* 3x3 convolution by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications: a block of tiles is
 * transformed, each of its 36 terms is multiplied by that term of the weight, and the sums are transformed back.
 *
 * Its rounding errors are shared across a tile, so an infinite or huge pixel spoils more results than its nine. */
#include "kernels/dense/methods.h"

static int64_t count_tiles(const om_window_geometry *w)
{
    return om_divide_up(w->out[1], 4) * om_divide_up(w->out[2], 4);
}

bool om_suits_winograd(const om_call *call, const om_window_geometry *w)
{
    const int64_t outputs = call->in[1].type.dim[0], inputs = call->in[1].type.dim[1], tiles = count_tiles(w);
    if (call->in[0].type.rank != 4 || call->attr->groups != 1 || OM_MIN(inputs, outputs) < 16 || w->in_count == 0)
        return false;
    for (int i = 1; i < 3; i++) {
        if (w->size[i] != 3 || w->stride[i] != 1 || w->dilation[i] != 1 || w->out[i] < 4)
            return false;
    }
    /* The weight grows fourfold. Enough tiles must repay reading it, and for a large one, keeping it. */
    return tiles >= (inputs * outputs <= (int64_t)512 * 512 ? 12 : 256);
}

typedef struct winograd {
    const om_call *call;
    const om_window_geometry *window;
    const om_packed *packed;
    const om_epilogue *epilogue;
    const om_inner *inner;
    int64_t inputs, outputs;
    int64_t blocks, parts;       /* of an image's tiles; of the outputs */
    int64_t in_pitch, out_pitch; /* from one term to the next */
    float *work;
} winograd;

static void convolve_block(const winograd *job, int64_t image, int64_t block, int64_t part, float *work)
{
    const om_window_geometry *w = job->window;
    const int64_t panel = job->inner->panel, first = om_part_start(count_tiles(w), panel, job->blocks, block);
    const int64_t count = om_part_start(count_tiles(w), panel, job->blocks, block + 1) - first;
    const int64_t channel = om_part_start(job->outputs, OM_STRIP, job->parts, part);
    const int64_t channels = om_part_start(job->outputs, OM_STRIP, job->parts, part + 1) - channel;
    om_tiles in = {w, first, count, job->inputs, work, job->in_pitch};
    om_tiles out = {w, first, count, channels, work + OM_TERMS * job->in_pitch, job->out_pitch};

    job->inner->image_to_terms(&in, om_floats_of(&job->call->in[0]) + image * job->inputs * w->in_count);
    for (int term = 0; term < OM_TERMS; term++) {
        om_product p = {.inner = job->inner,
                        .rows = channels,
                        .columns = om_round_up(count, job->inner->lanes),
                        .depth = job->inputs,
                        .a = {.data = job->packed->data + term * job->packed->pitch + channel * job->inputs},
                        .b = {.data = in.terms + term * in.term_pitch},
                        .a_packed = true,
                        .b_packed = true,
                        .c = out.terms + term * out.term_pitch,
                        .c_row = om_round_up(count, panel)};
        om_multiply(&p, NULL);
    }
    float *result = (float *)job->call->out.data + image * job->outputs * w->out_count;
    job->inner->terms_to_image(&out, result, job->epilogue, image, channel);
}

static void convolve_blocks(void *context, int64_t begin, int64_t end, int thread)
{
    const winograd *job = context;
    float *work = job->work + thread * (OM_TERMS * (job->in_pitch + job->out_pitch));
    for (int64_t task = begin; task < end; task++)
        convolve_block(job, task / job->parts / job->blocks, task / job->parts % job->blocks, task % job->parts, work);
}

/* An odd number of cache lines, so that the 36 terms fall into different sets. */
static int64_t term_pitch(int64_t floats)
{
    return (om_divide_up(floats, 16) | 1) * 16;
}

om_status om_dense_winograd(const om_call *call, const om_window_geometry *window, const om_packed *packed,
                            const om_epilogue *epilogue)
{
    winograd job = {.call = call,
                    .window = window,
                    .packed = packed,
                    .epilogue = epilogue,
                    .inner = om_inner_for(call->isa),
                    .inputs = call->in[1].type.dim[1],
                    .outputs = call->in[1].type.dim[0],
                    .parts = 1};
    const int64_t images = call->out.type.dim[0], threads = om_pool_threads(call->pool), panel = job.inner->panel;
    job.blocks = om_divide_up(count_tiles(window), OM_MAX_TILES);
    while (om_is_lopsided(images * job.blocks * job.parts, threads) && job.outputs / (job.parts + 1) >= 24)
        job.parts++;
    const int64_t tiles = om_divide_up(om_divide_up(count_tiles(window), panel), job.blocks) * panel;
    job.in_pitch = term_pitch(job.inputs * tiles);
    job.out_pitch = term_pitch(om_divide_up(om_divide_up(job.outputs, OM_STRIP), job.parts) * OM_STRIP * tiles);

    job.work =
        om_scratch_get(call->scratch, (size_t)(threads * OM_TERMS * (job.in_pitch + job.out_pitch)) * sizeof(float));
    if (!job.work)
        return om_no_memory(call->error);
    om_parallel_for(call->pool, images * job.blocks * job.parts, 1, convolve_blocks, &job);
    return OM_OK;
}
