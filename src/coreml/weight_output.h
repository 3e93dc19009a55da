/* Where either format writes its weights: a file, with progress reported and interrupts heeded. */
#ifndef OM_COREML_WEIGHT_OUTPUT_H
#define OM_COREML_WEIGHT_OUTPUT_H

#include "base/file.h"
#include "coreml/coreml.h"

typedef struct om_weight_output {
    om_writer *writer;
    const om_write_options *options;
    uint64_t done, total;
    bool interrupted;
} om_weight_output;

/* How elements of one byte are packed into fewer bits. */
typedef struct om_bit_packing {
    int bits;        /* 0 writes elements of any size as they are */
    int excess;      /* added to each */
    bool high_first; /* each byte is filled from its highest bit */
} om_bit_packing;

size_t om_packed_size(om_value value, om_bit_packing packing);
/* Computes a known value as it goes. False if writing stopped. */
bool om_write_weight(om_weight_output *out, om_graph *g, om_value value, om_bit_packing packing);
/* Closes the writer, and tells why writing stopped, if that was the file's doing or an interrupt. */
om_status om_finish_weights(om_weight_output *out, om_error *error);

#endif
