/* The capacity program that Dims and PadDims ask for. */
#ifndef OM_RUNTIME_VARIANTS_DECLARED_H
#define OM_RUNTIME_VARIANTS_DECLARED_H

#include "runtime/variants/capacity_program.h"

/* Up to the end of each range that a size of the variant lies in, and for PadDims to the next listed size. The extent
 * has no dimensions if there is none of either. `out->axes` has room for each input. */
void om_declared_extent(const om_variant *variant, om_extent *out);

#endif
