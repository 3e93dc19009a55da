/* The geometry of a window that slides over an image. Fewer than three spatial axes get leading ones of size 1. */
#ifndef OM_KERNELS_DENSE_WINDOW_H
#define OM_KERNELS_DENSE_WINDOW_H

#include "kernels/ops.h"

/* Along each axis, tap t of position p reads pixel p * stride + t * dilation - pad. */
typedef struct om_window_geometry {
    int64_t in[3], out[3], size[3], stride[3], dilation[3], pad[3];
    int64_t in_count, out_count, taps;
} om_window_geometry;

/* `in` and `out` are [N, C, spatial...]. A pooling window has no `weight`, and takes its size from `attr`. */
om_window_geometry om_window_make(const om_attrs *attr, const om_type *in, const om_type *out, const om_type *weight);
/* Whether position p reads pixel p and no other. */
bool om_window_is_pointwise(const om_window_geometry *window);
/* If tap t of every position p reads pixel p + t * shift - lead of the flattened image, or padding where that lies
 * outside it, as in a convolution over time, gives the shift. Otherwise, or with one tap, gives 0. */
int64_t om_window_shift(const om_window_geometry *window, int64_t *lead);

/* Positions side by side, at which a tap reads pixels stride[2] apart. */
typedef struct om_pixel_run {
    int32_t position, pixel, count;
} om_pixel_run;

/* Where `tap` lies inside the image, for positions [first, first + count), which the runs number from 0.
 * Returns how many runs it wrote: at most `count`. */
int om_window_runs(const om_window_geometry *window, int64_t tap, int64_t first, int64_t count, om_pixel_run *runs);

#endif
