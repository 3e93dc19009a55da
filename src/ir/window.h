/* The geometry of convolutions and pools. */
#ifndef OM_IR_WINDOW_H
#define OM_IR_WINDOW_H

#include "ir/graph.h"

/* Whether `op` slides a window over a padded image, and how many pixels that spans along a spatial axis. */
bool om_has_window(om_value op);
int64_t om_window_extent(om_value op, int axis);

/* The padding, at both ends together, that leaves a window for every `stride` pixels of an axis. */
om_size om_same_padding(om_size size, int64_t extent, int64_t stride);
/* Whether `op` has that padding on each axis, with any odd pixel at the end. */
bool om_is_padded_same(om_value op);

#endif
