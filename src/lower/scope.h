/* The values of a model while it is lowered. Only control flow and sequences need more of it than lowering.h gives. */
#ifndef OM_LOWER_SCOPE_H
#define OM_LOWER_SCOPE_H

#include "base/budget.h"
#include "lower/claim/facts.h"

/* How many nodes of bodies, and tensors of sequences, one lowering may unroll. */
enum { OM_MAX_UNROLLED = OM_BUDGET(500000) };

/* Tensors that only ever grow at the end, so that sequences of different lengths can share them. */
typedef OM_LIST(om_value) om_tensor_list;

/* A tensor, a sequence, or an optional that is empty. An optional with a value is just that value. */
typedef struct om_item {
    enum { OM_ITEM_UNSET, OM_ITEM_TENSOR, OM_ITEM_SEQUENCE, OM_ITEM_NOTHING } kind;
    int count; /* a sequence is the first `count` tensors of `list` */
    union {
        om_value tensor;
        om_tensor_list *list;
    };
} om_item;

typedef struct om_scope {
    om_facts facts;
    om_item *items;        /* by value */
    const om_onnx_op *row; /* of the node that is being lowered */
    int top;               /* the index of the top-level node that it is, or lies in */
    int64_t unrolled;
    int draws; /* of random numbers so far */
} om_scope;

static inline om_item om_tensor_item(om_value tensor)
{
    return (om_item){.kind = OM_ITEM_TENSOR, .tensor = tensor};
}

om_item om_item_of(om_graph *g, om_scope *scope, int value);
/* Anything but a tensor is an error. */
om_value om_tensor_of(om_graph *g, om_scope *scope, int value);
/* A missing input is an error. */
om_item om_input_item(om_graph *g, const om_node *n, int index);
void om_set_output_item(const om_node *n, int index, om_item item);

/* The scope's memory comes from `arena`. False if the graph has failed. */
bool om_open_scope(om_graph *g, const om_onnx_model *model, om_arena *arena, om_scope *scope);
/* Whether each of the values is absent, constant or lowered. */
bool om_are_set(const om_scope *scope, const int *values, int count);
void om_lower_node(om_graph *g, om_scope *scope, const om_onnx_node *node);
/* Lowers the nodes of a body whose inputs have been set. */
void om_lower_body(om_graph *g, om_scope *scope, const om_onnx_graph *body);
/* Counts towards OM_MAX_UNROLLED. False once the graph has failed, for that or any reason. */
bool om_unroll(om_graph *g, om_scope *scope, int64_t count);

/* counts.c. A size for each element of a short list, which may not be negative. */
om_sizes om_sizes_from_data(om_graph *g, const om_node *n, om_value list);
/* `a` where the single bool holds and else `b`, which have one rank but any sizes. */
om_value om_either(om_graph *g, om_value condition, om_value a, om_value b);

om_item om_empty_sequence(void);
/* The sequence with one more tensor. Appending to the newest form of a sequence takes constant time. */
om_item om_sequence_append(om_graph *g, om_scope *scope, om_item sequence, om_value tensor);
/* Anything but a sequence is an error, and gives an empty one. */
om_item om_input_sequence(om_graph *g, const om_node *n, int index);
/* The tensors of a sequence, joined along a new axis. */
om_value om_stack(om_graph *g, om_item sequence, int64_t axis);

#endif
