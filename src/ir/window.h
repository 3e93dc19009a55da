/* The geometry of convolutions and pools. */
#ifndef OM_IR_WINDOW_H
#define OM_IR_WINDOW_H

#include "ir/graph.h"

/* Whether `op` slides a window over a padded image, and how many pixels that spans along a spatial axis. */
bool om_has_window(om_value op);
int64_t om_window_extent(om_value op, int axis);

#endif
