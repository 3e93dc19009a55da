/* The parts that attention operators share. Heads are laid out as [batch, heads, positions, features]. */
#ifndef OM_LOWER_OPS_LAYERS_ATTENTION_H
#define OM_LOWER_OPS_LAYERS_ATTENTION_H

#include "lower/ops/layers/layers.h"

typedef struct om_attending {
    om_value query, key, value; /* key and value may have fewer heads, each serving a run of the query's */
    om_value mask;              /* added to the scores, to which it broadcasts; may be NULL */
    om_value sink;              /* for each head, one more score that has no value; may be NULL */
    double scale;               /* 0 for one over the root of the number of features */
    double softcap;             /* 0 for none */
} om_attending;

typedef enum { OM_SCORES, OM_CAPPED_SCORES, OM_MASKED_SCORES, OM_PROBABILITIES, OM_ATTENDED } om_attention_stage;

om_value om_attend(om_graph *g, const om_attending *a, om_attention_stage stage);

/* From [batch, positions, heads * features], and back. */
om_value om_split_heads(om_graph *g, om_value x, int64_t heads);
om_value om_merge_heads(om_graph *g, om_value x);
/* The heads of a query, key and value that lie side by side along the last axis, and have these widths. */
om_attending om_unpack_heads(om_graph *g, om_value packed, om_ints widths, int64_t heads, int64_t shared_heads);
/* `past`, if it is not NULL, followed by the positions of x. */
om_value om_after_past(om_graph *g, om_value past, om_value x);

/* The int32 positions of the queries, from `first` on, and of the keys. All three broadcast like a mask. */
om_value om_query_positions(om_graph *g, const om_attending *a, om_value first);
om_value om_key_positions(om_graph *g, const om_attending *a);
/* Masks out what is not `allowed`, with the lowest finite score: a row that is masked entirely has no NaN. */
void om_allow_only(om_graph *g, om_attending *a, om_value allowed);
/* Which keys each query sees, if the first sees those up to `first` and each later one sees one more. */
om_value om_causal(om_graph *g, const om_attending *a, om_value first);

/* Rotates the leading features of the heads in pairs, by the angles whose cosines and sines are given as
 * [batch or 1, positions, pairs]. */
om_value om_rotate(om_graph *g, om_value x, om_value cosines, om_value sines, bool interleaved);

#endif
