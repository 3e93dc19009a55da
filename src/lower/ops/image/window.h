/* The attributes with which convolutions and pools step over an image. */
#ifndef OM_LOWER_OPS_IMAGE_WINDOW_H
#define OM_LOWER_OPS_IMAGE_WINDOW_H

#include "lower/ops/layers/layers.h"

typedef enum { OM_PADS_GIVEN, OM_SAME_UPPER, OM_SAME_LOWER, OM_VALID } om_auto_pad;

/* Every list has an entry for each spatial axis (`pad` has two), and every entry is in range, even after an error. */
typedef struct om_sliding {
    om_ints kernel;
    om_window window;
    om_auto_pad auto_pad;
} om_sliding;

/* Reads strides, dilations, pads and auto_pad for an image of `rank` spatial axes. */
om_sliding om_read_sliding(om_graph *g, const om_node *n, om_ints kernel, int rank);
/* The same, with the padding that auto_pad gives an image of these sizes. */
om_sliding om_slide_over(om_graph *g, const om_node *n, om_ints kernel, om_sizes image);

/* How many elements the dilated kernel spans. */
static inline int64_t om_dilated(const om_sliding *s, int axis)
{
    return (s->kernel.at[axis] - 1) * s->window.dilations.at[axis] + 1;
}

static inline om_size om_pad_before(const om_sliding *s, int axis)
{
    return s->window.pad.at[2 * (size_t)axis];
}

static inline om_size om_pad_after(const om_sliding *s, int axis)
{
    return s->window.pad.at[2 * (size_t)axis + 1];
}

static inline om_size om_padded_size(const om_sliding *s, int axis, om_size size)
{
    return om_size_add(size, om_size_add(om_pad_before(s, axis), om_pad_after(s, axis)));
}

void om_set_pads(om_sliding *s, int axis, om_size before, om_size after);
/* Shares `total` between the two ends as auto_pad says. */
void om_share_pads(om_sliding *s, int axis, om_size total);
/* How many whole windows lie along an axis of `size` elements and its padding. */
om_size om_window_count(const om_sliding *s, int axis, om_size size);
/* The inverse: how many elements `count` windows cover, padding included. */
om_size om_window_cover(const om_sliding *s, int axis, om_size count);
/* An attribute with `count` entries from `lowest` to OM_MAX_ELEMENTS, which are all `lowest` if it is absent. */
om_ints om_attr_counts(om_graph *g, const om_node *n, const char *name, int count, int64_t lowest);

#endif
