/* PadDims: inputs are padded with zeros up to the next size in Dims, and the outputs are cropped back. */
#ifndef OM_RUNTIME_VARIANTS_PADDING_H
#define OM_RUNTIME_VARIANTS_PADDING_H

#include "runtime/variants/variant_set.h"

typedef struct om_padding {
    om_unit *unit;
    om_variant_set *variants;
    atomic_bool off; /* it has been seen to change the answers */
    om_notes notes;
} om_padding;

/* om_variants_run, on padded inputs if there is something to pad and that leaves the answers alone. */
om_status om_padding_run(om_padding *padding, const om_tensor *inputs, om_outputs outputs, om_error *error);

#endif
