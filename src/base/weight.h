/* Constant data that is borrowed, usually from a mapped file, and known by its content. */
#ifndef OM_BASE_WEIGHT_H
#define OM_BASE_WEIGHT_H

#include "base/digest.h"

typedef struct om_weight {
    om_type type;
    const void *data; /* may be unaligned, since protobuf aligns nothing */
    om_digest digest; /* of the bytes; all zero if nobody has computed it yet */
    bool mapped;      /* a view of an om_mapping, so its pages may be given back at any time */
    bool borrowed;    /* set by om_const_view: the data outlives the graph, which does not own it */
    const char *name; /* in the source model, where it lives as long as the data; or NULL */
} om_weight;

#endif
