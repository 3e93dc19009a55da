/* Where each element of a resized axis lies in the source. It is computed in the graph, and so folds unless sizes vary;
 * in float32 and in the order that ONNX Runtime uses, because nearest rounds it. */
#ifndef OM_LOWER_OPS_IMAGE_COORDINATES_H
#define OM_LOWER_OPS_IMAGE_COORDINATES_H

#include "lower/ops/idiom.h"

typedef enum {
    OM_HALF_PIXEL,
    OM_SYMMETRIC,
    OM_PYTORCH_HALF_PIXEL,
    OM_ALIGN_CORNERS,
    OM_ASYMMETRIC,
    OM_TF_HALF_PIXEL,
    OM_CROP
} om_transform;
typedef enum { OM_PREFER_FLOOR, OM_PREFER_CEIL, OM_ROUND_DOWN, OM_ROUND_UP, OM_AS_OPSET_10 } om_rounding;

typedef struct om_resized_axis {
    om_size in, out;
    float scale;      /* 0 where it is out / in, and that varies */
    float start, end; /* the region of interest, from 0 to 1 */
    om_size copied;   /* 1 at the sizes for which the axis is left as it is, and else 0 */
} om_resized_axis;

/* A float32 scalar. */
om_value om_scale_of(om_graph *g, const om_resized_axis *a);
/* These are float32 vectors of `out` elements. The second has whole numbers, within the axis. */
om_value om_source_coordinates(om_graph *g, const om_resized_axis *a, om_transform transform);
om_value om_nearest_sources(om_graph *g, const om_resized_axis *a, om_transform transform, om_rounding rounding);
om_value om_within_axis(om_graph *g, const om_resized_axis *a, om_value positions);

#endif
