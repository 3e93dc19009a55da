/* Depthwise convolution and pooling, a few planes at a time.
 *
 * Each plane is copied into a padded one whose lines are dealt into stride[2] phases: phase f holds columns f,
 * f + stride, and so on. A tap then reads neighbouring floats for neighbouring results, and needs no test for edges. */
#include <math.h>

#include "kernels/dense/methods.h"

/* Small planes are padded together, up to this many floats. A load that straddles recent stores would wait for them. */
enum { GROUP_FLOATS = 4096 };

typedef struct padding {
    int64_t depth, height, phase; /* a line has stride[2] phases of this length */
    int64_t line, count;
} padding;

typedef struct sliding {
    const om_call *call;
    const om_window_geometry *window;
    const om_epilogue *epilogue;
    const om_inner *inner;
    om_stencil stencil;
    padding padded;
    int64_t together, groups; /* planes in a group; groups in an item of the batch */
    float *planes;            /* a padded group for each thread */
} sliding;

static int64_t reach(const om_window_geometry *w, int axis)
{
    return (w->out[axis] - 1) * w->stride[axis] + (w->size[axis] - 1) * w->dilation[axis] + 1;
}

static padding measure(const om_window_geometry *w)
{
    padding p = {.depth = reach(w, 0), .height = reach(w, 1), .phase = om_divide_up(reach(w, 2), w->stride[2])};
    p.line = p.phase * w->stride[2];
    p.count = om_ints_product(OM_INTS(p.depth, p.height, p.line));
    return p;
}

static void copy_planes(const sliding *job, int64_t item, int64_t channel, int64_t planes, float *padded)
{
    const om_window_geometry *w = job->window;
    const padding *p = &job->padded;
    const int64_t channels = job->call->in[0].type.dim[1], multiplier = job->call->out.type.dim[1] / channels;
    const float *image = om_floats_of(&job->call->in[0]) + item * channels * w->in_count;
    const int64_t stride = w->stride[2], width = OM_MIN(w->in[2], p->line - w->pad[2]);
    const int64_t depth = OM_MIN(w->in[0], p->depth - w->pad[0]), height = OM_MIN(w->in[1], p->height - w->pad[1]);
    for (int64_t x = 0; x < OM_MIN(stride, width); x++) {
        int64_t column = x + w->pad[2], count = om_divide_up(width - x, stride);
        int64_t at = column % stride * p->phase + column / stride;
        for (int64_t i = 0; i < planes && height > 0; i++) {
            const float *plane = image + (multiplier == 1 ? channel + i : (channel + i) / multiplier) * w->in_count;
            for (int64_t z = 0; z < depth; z++) {
                float *to = padded + i * job->stencil.plane + ((z + w->pad[0]) * p->height + w->pad[1]) * p->line + at;
                om_matrix from = {plane + z * w->in[1] * w->in[2] + x, w->in[2], stride};
                job->inner->gather(to, p->line, from, height, count);
            }
        }
    }
}

static void slide_groups(void *context, int64_t begin, int64_t end, int thread)
{
    const sliding *job = context;
    const om_call *call = job->call;
    const om_window_geometry *w = job->window;
    const int64_t channels = call->out.type.dim[1], floats = job->together * job->stencil.plane;
    const bool weighted = job->stencil.kind == OM_STENCIL_WEIGHTED;
    const float filler = job->stencil.kind == OM_STENCIL_MAX ? -INFINITY : 0;
    float *padded = job->planes + thread * floats;
    for (int64_t i = 0; i < floats; i++)
        padded[i] = filler;

    for (int64_t group = begin; group < end; group++) {
        const int64_t item = group / job->groups, channel = group % job->groups * job->together;
        const om_ending ending = om_ending_at(weighted ? job->epilogue : NULL, item, channel, 0);
        const om_patch result = {.data = (float *)call->out.data + (item * channels + channel) * w->out_count,
                                 .lines = OM_MIN(job->together, channels - channel),
                                 .width = w->out_count,
                                 .pitch = w->out_count,
                                 .at = {item, channel, 0},
                                 .done = ending.steps};
        const float *weights = weighted ? om_floats_of(&call->in[1]) + channel * w->taps : NULL;
        copy_planes(job, item, channel, result.lines, padded);
        job->inner->stencil(&job->stencil, result.lines, padded, weights, result.data, &ending);
        job->inner->finish(job->epilogue, &result);
    }
}

static void list_taps(const om_window_geometry *w, const padding *p, int32_t *taps)
{
    for (int64_t z = 0; z < w->size[0]; z++) {
        for (int64_t y = 0; y < w->size[1]; y++) {
            int64_t line = (z * w->dilation[0] * p->height + y * w->dilation[1]) * p->line;
            for (int64_t x = 0; x < w->size[2] * w->dilation[2]; x += w->dilation[2])
                *taps++ = (int32_t)(line + x % w->stride[2] * p->phase + x / w->stride[2]);
        }
    }
}

static void list_spots(const om_window_geometry *w, const padding *p, int lanes, int band, om_spot *spots)
{
    for (int64_t z = 0; z < w->out[0]; z++) {
        for (int64_t top = 0; top < w->out[1]; top += band) {
            int64_t y = OM_MIN(top, w->out[1] - band);
            int64_t from = (z * w->stride[0] * p->height + y * w->stride[1]) * p->line;
            int64_t to = (z * w->out[1] + y) * w->out[2];
            for (int64_t next = 0; next < w->out[2]; next += lanes) {
                int64_t x = OM_MAX(OM_MIN(next, w->out[2] - lanes), 0); /* the last vector overlaps the one before */
                *spots++ = (om_spot){(int32_t)(from + x), (int32_t)(to + x), (int32_t)OM_MIN(lanes, w->out[2])};
            }
        }
    }
}

/* How many pixels of the image each position's window covers. */
static void count_pixels(const om_window_geometry *w, float *counts)
{
    for (int64_t position = 0; position < w->out_count; position++) {
        int64_t count = 1, rest = position;
        for (int i = 2; i >= 0; rest /= w->out[i--]) {
            int64_t first = rest % w->out[i] * w->stride[i] - w->pad[i];
            count *= OM_MAX(OM_MIN(first + w->size[i], w->in[i]) - OM_MAX(first, 0), 0);
        }
        counts[position] = (float)count;
    }
}

/* An average's divisors live in the scratch memory too, so its epilogue is made here. */
static om_status slide(const om_call *call, const om_window_geometry *w, om_stencil_kind kind,
                       const om_epilogue *epilogue)
{
    sliding job = {call, w, epilogue, om_inner_for(call->isa), .padded = measure(w)};
    if (job.padded.count > OM_MAX_ELEMENTS)
        return om_error_set(call->error, OM_UNSUPPORTED,
                            "the padded image has more than 2^31 elements in a channel; use less padding");
    const int64_t planes = call->out.type.dim[0] * call->out.type.dim[1];
    const int band = kind == OM_STENCIL_WEIGHTED && om_suits_bands(w) ? OM_BAND : 1;
    const int64_t n_spots = w->out[0] * om_divide_up(w->out[1], band) * om_divide_up(w->out[2], job.inner->lanes);
    const int64_t n_divisors = kind == OM_STENCIL_SUM && call->attr->exclude_padding ? w->out_count : 1;
    om_pool *pool = om_pool_for(call, 4 * (double)(planes * w->out_count) * (double)w->taps);
    const int64_t pitch = om_round_up(job.padded.count, OM_MAX_LANES) + OM_MAX_LANES;
    job.together = OM_MIN(OM_MAX(GROUP_FLOATS / pitch, 1), call->out.type.dim[1]);
    job.groups = om_divide_up(call->out.type.dim[1], job.together);
    const int64_t n_floats = om_pool_threads(pool) * job.together * pitch + n_divisors;
    job.planes = om_scratch_get(call->scratch, (size_t)n_floats * sizeof(float) + (size_t)w->taps * sizeof(int32_t) +
                                                   (size_t)n_spots * sizeof(om_spot));
    if (!job.planes)
        return om_no_memory(call->error);
    float *divisors = job.planes + n_floats - n_divisors;
    int32_t *taps = (void *)(job.planes + n_floats);
    om_spot *spots = (void *)(taps + w->taps);
    list_taps(w, &job.padded, taps);
    list_spots(w, &job.padded, job.inner->lanes, band, spots);
    job.stencil = (om_stencil){kind, w, band > 1, taps, spots, n_spots, job.padded.line, pitch};

    om_epilogue average = {1, {{.kind = OM_REAL_DIV, .operand = divisors, .stride = {0, 0, n_divisors > 1}}}};
    if (kind == OM_STENCIL_SUM) {
        divisors[0] = (float)w->taps;
        if (call->attr->exclude_padding)
            count_pixels(w, divisors);
        job.epilogue = &average;
    }
    const int64_t tasks = call->out.type.dim[0] * job.groups;
    om_parallel_for(pool, tasks, om_divide_up(tasks, (int64_t)4 * om_pool_threads(pool)), slide_groups, &job);
    return OM_OK;
}

bool om_suits_depthwise(const om_call *call, const om_window_geometry *w)
{
    const om_type *weight = &call->in[1].type;
    /* A window that is mostly holes, or an image that is mostly padding, is better unfolded. */
    return weight->dim[1] == 1 && weight->dim[0] / call->attr->groups < OM_STRIP &&
           measure(w).count <= OM_MIN(16 * (w->in_count + w->out_count + w->taps), OM_MAX_ELEMENTS);
}

om_status om_dense_depthwise(const om_call *call, const om_window_geometry *window, const om_epilogue *epilogue)
{
    return slide(call, window, OM_STENCIL_WEIGHTED, epilogue);
}

static bool covers_the_image(const om_window_geometry *w)
{
    for (int i = 0; i < 3; i++) {
        if (w->size[i] != w->in[i] || w->pad[i] != 0 || w->out[i] != 1)
            return false;
    }
    return true;
}

om_status om_run_pool(const om_call *call)
{
    static const om_epilogue nothing;
    const om_window_geometry window = om_window_make(call->attr, &call->in[0].type, &call->out.type, NULL);
    if (covers_the_image(&window)) {
        om_attrs attr = {.axes = om_ints_part(om_ints_iota(call->out.type.rank), 2, OM_MAX_RANK), .keep_dims = true};
        om_call reduction = *call;
        reduction.kind = call->kind == OM_MAX_POOL ? OM_REDUCE_MAX : OM_REDUCE_MEAN;
        reduction.attr = &attr;
        return om_run_reduce(&reduction);
    }
    return slide(call, &window, call->kind == OM_MAX_POOL ? OM_STENCIL_MAX : OM_STENCIL_SUM, &nothing);
}
