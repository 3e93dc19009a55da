/* Transposed convolution: a product gives what each pixel adds under each tap, and that is folded into the result.
 * It is the convolution from the result to the operand run backwards, so its window is that one's. */
#include <string.h>

#include "kernels/dense/methods.h"

enum { BLOCK_ROWS = 192, BLOCK_PIXELS = 256 };

static om_window_geometry window_of(const om_call *call)
{
    return om_window_make(call->attr, &call->out.type, &call->in[0].type, &call->in[1].type);
}

bool om_conv_transpose_layout(const om_call *call, om_weight_layout *out)
{
    const om_type *weight = &call->in[1].type;
    out->form = OM_STRIPS_TRANSPOSED;
    out->groups = call->attr->groups;
    out->outputs = (int32_t)(om_type_count(weight) / weight->dim[0]);
    out->inputs = (int32_t)(weight->dim[0] / out->groups);
    return out->outputs >= OM_STRIP;
}

typedef struct folding {
    const om_call *call;
    const om_packed *packed;
    const om_epilogue *epilogue;
    const om_inner *inner;
    om_window_geometry window;
    int64_t inputs, outputs; /* channels in a group */
    int64_t unit, parts;     /* the outputs are cut into parts, at multiples of `unit` */
    float *work;
    int64_t work_pitch;
} folding;

static void fold(const om_window_geometry *w, const om_product *p, int64_t first_pixel, float *planes)
{
    om_pixel_run runs[BLOCK_PIXELS];
    const int64_t stride = w->stride[2];
    for (int64_t tap = 0; tap < w->taps; tap++) {
        int n_runs = om_window_runs(w, tap, first_pixel, p->columns, runs);
        for (int64_t row = tap, channel = 0; row < p->rows; row += w->taps, channel++) {
            for (const om_pixel_run *run = runs; run < runs + n_runs; run++) {
                const float *restrict from = p->c + row * p->c_row + run->position;
                float *restrict to = planes + channel * w->in_count + run->pixel;
                for (int64_t i = 0; i < run->count; i++)
                    to[i * stride] += from[i];
            }
        }
    }
}

/* `image` counts the groups of all the items of the batch. */
static void compute_channels(const folding *job, int64_t image, int64_t first, int64_t count, float *work)
{
    const om_window_geometry *w = &job->window;
    const int64_t groups = job->call->attr->groups, group = image % groups, all_rows = job->outputs * w->taps;
    float *planes = (float *)job->call->out.data + (image * job->outputs + first) * w->in_count;
    memset(planes, 0, (size_t)(count * w->in_count) * sizeof *planes);

    for (int64_t pixel = 0; pixel < w->out_count && job->inputs > 0; pixel += BLOCK_PIXELS) {
        om_product p = {
            .inner = job->inner,
            .rows = count * w->taps,
            .columns = OM_MIN(BLOCK_PIXELS, w->out_count - pixel),
            .depth = job->inputs,
            .a = {NULL, 1, all_rows},
            .b = {om_floats_of(&job->call->in[0]) + image * job->inputs * w->out_count + pixel, w->out_count, 1},
            .a_packed = job->packed != NULL,
            .c = work + OM_PRODUCT_WORK};
        p.c_row = p.columns;
        p.a.data = job->packed ? job->packed->data + group * job->packed->pitch + first * w->taps * job->inputs
                               : om_floats_of(&job->call->in[1]) + group * job->inputs * all_rows + first * w->taps;
        om_multiply(&p, work);
        fold(w, &p, pixel, planes);
    }
    for (int64_t c = 0; c < count; c++) {
        om_patch plane = {.data = planes + c * w->in_count,
                          .lines = 1,
                          .width = w->in_count,
                          .at = {image / groups, group * job->outputs + first + c, 0}};
        job->inner->finish(job->epilogue, &plane);
    }
}

static void compute_parts(void *context, int64_t begin, int64_t end, int thread)
{
    const folding *job = context;
    for (int64_t task = begin; task < end; task++) {
        int64_t first = om_part_start(job->outputs, job->unit, job->parts, task % job->parts);
        int64_t last = om_part_start(job->outputs, job->unit, job->parts, task % job->parts + 1);
        compute_channels(job, task / job->parts, first, last - first, job->work + thread * job->work_pitch);
    }
}

om_status om_dense_conv_transpose(const om_call *call, const om_packed *packed, const om_epilogue *epilogue)
{
    const om_type *weight = &call->in[1].type;
    folding job = {.call = call,
                   .packed = packed,
                   .epilogue = epilogue,
                   .inner = om_inner_for(call->isa),
                   .window = window_of(call),
                   .inputs = weight->dim[0] / call->attr->groups,
                   .outputs = weight->dim[1],
                   .unit = 1};
    const int64_t taps = job.inputs > 0 ? job.window.taps : 1;
    while (job.unit * taps % OM_STRIP != 0)
        job.unit++;
    /* The parts do not depend on the threads, since a product's shape decides the order of its sums. */
    const int64_t units = om_divide_up(job.outputs, job.unit);
    job.parts = OM_MIN(units, om_round_up(om_divide_up(job.outputs * taps, BLOCK_ROWS), 2));
    const int64_t rows = OM_MIN(om_divide_up(units, job.parts) * job.unit, job.outputs) * taps;
    job.work_pitch = OM_PRODUCT_WORK + om_round_up(rows * OM_MIN(BLOCK_PIXELS, job.window.out_count), OM_MAX_LANES);

    om_pool *pool = om_pool_for(call, (double)om_type_count(&call->in[0].type) * (double)(job.outputs * taps));
    job.work = om_scratch_get(call->scratch, (size_t)(om_pool_threads(pool) * job.work_pitch) * sizeof(float));
    if (!job.work)
        return om_no_memory(call->error);
    om_parallel_for(pool, call->out.type.dim[0] * call->attr->groups * job.parts, 1, compute_parts, &job);
    return OM_OK;
}
