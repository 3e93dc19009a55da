/* Where the elements of an axis lie in a static tensor that has room for more.
 *
 * An axis has a size, which is known at run time, and a capacity. Its elements are *positions*, and its room is
 * *slots*. A slot without a position is padding, and holds junk. The positions usually fill the first slots. Merging
 * two axes or concatenating along one leaves padding between them, which costs nothing until an op needs the order. */
#ifndef OM_PASSES_PADDING_LAYOUT_H
#define OM_PASSES_PADDING_LAYOUT_H

#include "base/map.h"
#include "ir/build.h"
#include "ir/expression.h"

typedef enum {
    OM_DENSE,  /* the first slots */
    OM_MERGED, /* each slot of `first` is a whole `second` */
    OM_JOINED, /* the slots of `first`, then those of `second` */
    OM_MASKED  /* those where `mask` is true, so that selecting elements moves none */
} om_layout_kind;

/* Positions always lie in the order of their slots. */
typedef struct om_layout {
    om_layout_kind kind;
    om_size size;
    int64_t capacity;
    const struct om_layout *first, *second;
    int depth;
    om_value mask;
} om_layout;

typedef struct om_padder {
    om_graph *g;
    om_value symbols[OM_MAX_SYMBOLS]; /* int32 scalars */
    om_map sizes;                     /* by the digest of an expression: a position in `values` */
    OM_LIST(om_value) values;
    om_value *witnesses; /* by number */
    int n_ready;         /* of those, which have been padded */
    bool *cell_is_read;  /* by the id of a recurrent op */
} om_padder;

/* The int32 scalar that holds a size at run time. */
om_value om_run_time_size(om_padder *p, om_size size);

om_layout om_dense(om_size size, int64_t capacity);
/* With the room that the size can need. */
om_layout om_dense_for(om_size size);
om_layout om_masked(om_size size, om_value mask);
om_layout om_merged(om_graph *g, om_layout outer, om_layout inner);
om_layout om_joined(om_graph *g, om_layout first, om_layout second);

static inline bool om_has_padding(const om_layout *layout)
{
    return layout->kind != OM_DENSE || om_size_low(layout->size) < layout->capacity;
}

/* Whether axes of equal size have their positions in the same slots. */
bool om_same_slots(const om_layout *a, const om_layout *b);

/* Vectors with an element for each slot: whether it has a position, and which. That of padding is moderate. */
om_value om_occupied_slots(om_padder *p, const om_layout *layout);
om_value om_slot_positions(om_padder *p, const om_layout *layout);
/* The slots of int32 positions. One that the axis does not have gives any slot. */
om_value om_slots_of(om_padder *p, const om_layout *layout, om_value positions);

#endif
