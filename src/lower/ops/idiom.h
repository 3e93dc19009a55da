/* Small shapes of graph that lowerings share, beyond those of ir/build.h. They read no node. */
#ifndef OM_LOWER_OPS_IDIOM_H
#define OM_LOWER_OPS_IDIOM_H

#include "ir/build.h"

static inline int64_t om_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* The axes from `first` to the last. */
om_ints om_axes_from(om_value x, int first);
om_sizes om_sizes_from(om_value x, int first);
/* The same, pinned. */
om_ints om_dims_from(om_value x, int first);
/* Each element along `axis`, `times` times in a row. */
om_value om_repeat_each(om_graph *g, om_value x, int axis, int64_t times);
/* a[..., 0], b[..., 0], a[..., 1], ... as a new last axis of two. */
om_value om_pair(om_graph *g, om_value a, om_value b);
om_value om_times(om_graph *g, om_value x, double factor);
om_value om_plus(om_graph *g, om_value x, double term);
/* x + y, where either may be NULL for nothing. */
om_value om_accumulate(om_graph *g, om_value x, om_value y);
/* In float32. NULL stays NULL. */
om_value om_as_f32(om_graph *g, om_value x);
/* x as float32, for a formula that float16 would spoil or integers cannot follow; as float64 if it is that already, or
 * is a known integer. */
om_value om_as_wide_float(om_graph *g, om_value x);
/* Each element's position along `axis` of a tensor of that shape, with size 1 on the other axes. */
om_value om_positions(om_graph *g, om_dtype dtype, om_sizes shape, int axis);
#define om_positions(g, dtype, shape, axis) om_positions(g, dtype, OM_AS_SIZES(shape), axis)
/* The float32 vector first, first + step, ... */
om_value om_progression(om_graph *g, om_size count, double first, double step);
#define om_progression(g, count, first, step) om_progression(g, OM_SIZE(count), first, step)
/* x within [low, high]. */
om_value om_clip_to_sizes(om_graph *g, om_value x, om_size low, om_size high);
om_value om_plus_size(om_graph *g, om_value x, om_size term);
om_value om_zero_unless(om_graph *g, om_value condition, om_value x);

#define OM_SELU_ALPHA 1.67326319217681884765625
#define OM_SELU_GAMMA 1.05070102214813232421875

/* x where it is positive, else alpha * (exp(x / width) - 1). */
om_value om_exponential_unit(om_graph *g, om_value x, double alpha, double width);
om_value om_softsign(om_graph *g, om_value x);
om_value om_thresholded_relu(om_graph *g, om_value x, double alpha);

#endif
