/* Capacity programs: a static graph that is exact for every size up to its capacities, by construction. */
#ifndef OM_PASSES_PADDING_PADDING_H
#define OM_PASSES_PADDING_PADDING_H

#include "ir/graph.h"

typedef struct om_padding_options {
    bool inputs_have_zeros; /* in their padding; else that may hold anything */
    om_sizes limited;       /* sizes that guards keep within `limits`, so that a port needs no more room for them */
    om_ints limits;
    bool inputs_are_finite; /* in their padding, and no larger there than elsewhere */
    bool keeps_ports;       /* for a flexible program with counts: it pads its inputs and crops its outputs by itself */
    bool counts_all_sizes;  /* every size of an output that varies is reported, as one from data is */
} om_padding_options;

/* Makes an optimised symbolic graph static. Each axis of a port gets room for its largest size, and its elements lie at
 * the start of that; what lies beyond is junk. After the model's inputs comes a hidden int32 [1] for each of the sizes
 * that this returns. What cannot be padded becomes a guard. The symbols stay so that the guards can be read, until
 * om_forget_symbols. After the model's outputs come those with the roles OM_HOLDS_COUNT and OM_HOLDS_FAULT. */
om_sizes om_pad_to_capacity(om_graph *g, const om_padding_options *options);
void om_forget_symbols(om_graph *g);

/* Takes out of the graph whatever depends on no input before `first_size`. Each such value that the rest reads becomes
 * one more input. Returns those values, in the graph's arena. */
typedef struct om_hoisted {
    om_value *at;
    int count;
} om_hoisted;

om_hoisted om_hoist_sizes(om_graph *g, int first_size);

#endif
