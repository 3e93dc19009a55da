/* Reads images at coordinates that are computed from data. Core ML's resample covers one rank and differs from ONNX in
 * one mode, so this gathers whole pixels and weighs them. Coordinates are float32 whatever the dtype. */
#ifndef OM_LOWER_OPS_IMAGE_SAMPLER_H
#define OM_LOWER_OPS_IMAGE_SAMPLER_H

#include "lower/ops/idiom.h"

typedef enum { OM_TAP_LINEAR, OM_TAP_NEAREST, OM_TAP_CUBIC } om_interpolation;
typedef enum { OM_OUTSIDE_ZEROS, OM_OUTSIDE_BORDER, OM_OUTSIDE_REFLECTION } om_outside;
enum { OM_MAX_TAPS = 4 };

/* The elements along one axis that each point blends. */
typedef struct om_taps {
    int count;
    om_value position[OM_MAX_TAPS], weight[OM_MAX_TAPS];
    om_value valid[OM_MAX_TAPS]; /* where not, the tap gives 0 even if its element is NaN; NULL for everywhere */
} om_taps;

om_taps om_taps_at(om_graph *g, om_value x, om_interpolation mode);
/* Brings the positions into an axis of `size` elements, and makes them indices. */
om_taps om_confine_taps(om_graph *g, om_taps t, om_size size, om_outside mode, bool align_corners);

typedef struct om_sampler {
    om_value pixels; /* a row of channels for each pixel of each image */
    om_sizes sizes;
    om_taps axes[OM_MAX_RANK]; /* for the caller to fill */
    om_kind combine;
} om_sampler;

/* `images` is [N, C, spatial...]. */
om_sampler om_sampler_of(om_graph *g, om_value images, om_kind combine);
/* Blends the taps of `axis` and of those after it, giving [points..., channels]. `row` counts over the axes before it,
 * starting with the image. */
om_value om_blend(om_graph *g, const om_sampler *s, int axis, om_value row);

#endif
