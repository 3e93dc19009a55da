/* The weights inside a layer: which it must have, whether they are sound, and their values. */
#ifndef OM_COREML_NETWORK_WEIGHTS_H
#define OM_COREML_NETWORK_WEIGHTS_H

#include "coreml/network/network.h"

/* A WeightParams message, and what the other parameters of its layer say that it holds. */
typedef struct om_weight_slot {
    const char *name;
    om_params params;
    om_ints shape;
    int channel_axis; /* the one along which a quantisation's scale may vary, or -1 */
} om_weight_slot;

enum { OM_MAX_WEIGHT_SLOTS = 4 };

/* Lists a layer's weights in the order of their fields, and returns their number. */
int om_weight_slots(om_message_reader *reader, const om_layer *layer, om_weight_slot slots[OM_MAX_WEIGHT_SLOTS]);

/* The field that holds the elements, such as WEIGHTS_FLOAT16; 0 unless there is exactly one. */
uint32_t om_weight_storage(om_params weights);
/* What is wrong with the weights, to follow their name in a message; or NULL. */
const char *om_weight_fault(const om_weight_slot *slot);
/* In float32. A fault is recorded in the graph. */
om_value om_raise_weights(om_graph *g, const om_weight_slot *slot);

#endif
