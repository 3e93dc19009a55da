/* StyleGAN scales a convolution's kernel W, for each sample, by s along its inputs and d along its outputs. Core ML
 * runs a convolution with computed weights only on the CPU, so the scales move to the images:
 *
 *     conv(x, W * s * d), with a group for each sample  ->  conv(x * s, W) * d
 *     sum((W * s)^2), from which d comes                ->  linear(s^2, sum(W^2))
 *
 * The kernel is built as [samples, outputs, inputs, size...], or without the first axis for one sample. */
#include "passes/optimise/optimise.h"

enum { MOST_FACTORS = 4 };

typedef struct {
    om_value weight;    /* known, [outputs, inputs, size...] */
    om_value by_input;  /* [samples or 1, inputs or 1], or NULL */
    om_value by_output; /* [samples or 1, outputs or 1], or NULL */
    om_sizes shape;     /* with the axis of samples */
} modulation;

static om_value times(om_graph *g, om_value product, om_value factor)
{
    return product ? om_mul(g, product, factor) : factor;
}

static bool add_factor(om_graph *g, modulation *m, om_value factor, int depth)
{
    om_sizes shape = om_sizes_join(om_sizes_fill(m->shape.count - om_rank(factor), 1), om_sizes_of(factor));
    if (factor->known && om_same(shape.at[0], 1)) {
        m->weight = times(g, m->weight, om_reshape(g, factor, om_sizes_part(shape, 1, shape.count)));
    } else if (om_same(om_total(factor), om_size_mul(shape.at[0], shape.at[2]))) {
        m->by_input = times(g, m->by_input, om_reshape(g, factor, OM_SIZES(shape.at[0], shape.at[2])));
    } else if (om_same(om_total(factor), om_size_mul(shape.at[0], shape.at[1]))) {
        m->by_output = times(g, m->by_output, om_reshape(g, factor, OM_SIZES(shape.at[0], shape.at[1])));
    } else {
        return depth < MOST_FACTORS && om_is(factor, OM_MUL) && add_factor(g, m, factor->in[0], depth + 1) &&
               add_factor(g, m, factor->in[1], depth + 1);
    }
    return true;
}

/* `rank` is that of the kernel of one sample. */
static bool match(om_graph *g, om_value kernel, int rank, modulation *m)
{
    if (!om_is(kernel, OM_MUL) || rank < 3 || om_rank(kernel) < rank || om_rank(kernel) > rank + 1)
        return false;
    *m = (modulation){.shape = om_sizes_join(om_sizes_fill(rank + 1 - om_rank(kernel), 1), om_sizes_of(kernel))};
    return add_factor(g, m, kernel->in[0], 1) && add_factor(g, m, kernel->in[1], 1) && m->weight &&
           om_all_same(om_sizes_of(m->weight), om_sizes_part(m->shape, 1, rank + 1));
}

static om_value scale_channels(om_graph *g, om_value image, om_value scale)
{
    if (!scale)
        return image;
    return om_mul(g, image,
                  om_reshape(g, scale, om_sizes_join(om_sizes_of(scale), om_sizes_fill(om_rank(image) - 2, 1))));
}

/* The kernel of a transposed convolution has its inputs first. */
static om_value before_channel_swap(om_value kernel, int rank)
{
    om_ints swap = om_ints_iota(om_rank(kernel));
    int first = om_rank(kernel) - rank;
    if (!om_is(kernel, OM_TRANSPOSE) || first < 0)
        return NULL;
    swap.at[first] = first + 1;
    swap.at[first + 1] = first;
    return om_ints_equal(kernel->attr->perm, swap) ? kernel->in[0] : NULL;
}

static om_value hoist_from_conv(om_graph *g, om_value op)
{
    const om_attrs *a = op->attr;
    bool transposed = op->kind == OM_CONV_TRANSPOSE;
    int rank = om_rank(op);
    om_value kernel = om_is(op->in[1], OM_RESHAPE) ? op->in[1]->in[0] : op->in[1];
    kernel = transposed ? before_channel_swap(kernel, rank) : kernel;
    modulation m;
    if (!kernel || !match(g, kernel, rank, &m))
        return NULL;
    om_value weight = transposed ? om_swap_axes(g, m.weight, 0, 1) : m.weight;
    om_sizes stacked = om_sizes_of(weight);
    stacked.at[0] = om_size_mul(stacked.at[0], a->groups);
    if (!om_same(m.shape.at[0], a->groups) || !om_all_same(stacked, om_sizes_of(op->in[1])) ||
        (a->groups > 1 && !om_is_unit(op, 0)))
        return NULL;

    om_sizes samples = om_sizes_of(op->in[0]);
    samples.at[0] = om_size_mul(samples.at[0], a->groups);
    samples.at[1] = om_size_div(samples.at[1], a->groups);
    om_value x = scale_channels(g, om_reshape(g, op->in[0], samples), m.by_input);
    om_value y =
        om_conv(g, op->kind, x, weight, NULL, &(om_window){a->strides, a->dilations, OM_ATTR_SIZES(a, pad)}, 1);
    y = om_reshape(g, scale_channels(g, y, m.by_output), om_sizes_of(op));
    return op->n_in > 2 ? om_add(g, y, om_per_channel(g, op->in[2], rank)) : y;
}

/* The sum runs over the axes of inputs and size. */
static om_value hoist_from_norm(om_graph *g, om_value op)
{
    om_value kernel = om_square_root_of(g, op->in[0]);
    const om_ints *axes = &op->attr->axes;
    modulation m;
    if (!kernel || op->type.dtype == OM_F64 || !om_is_float(op->type.dtype) ||
        axes->at[0] != om_rank(kernel) - axes->count || !match(g, kernel, axes->count + 1, &m) || m.by_output ||
        !m.by_input)
        return NULL;
    om_value squares = om_fold_to_3d(g, om_mul(g, m.weight, m.weight), 1, 2);
    om_value energy = om_reduce(g, OM_REDUCE_SUM, squares, OM_INTS(2), false);
    om_value s = om_broadcast(g, m.by_input, OM_SIZES(m.shape.at[0], m.shape.at[2]));
    return om_reshape(g, om_linear(g, om_mul(g, s, s), energy, NULL), om_sizes_of(op));
}

om_value om_hoist_modulation(om_pass *p, om_value op)
{
    if (op->kind == OM_CONV || op->kind == OM_CONV_TRANSPOSE)
        return op->in[1]->known ? NULL : hoist_from_conv(p->g, op);
    return op->kind == OM_REDUCE_SUM ? hoist_from_norm(p->g, op) : NULL;
}
