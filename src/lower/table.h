/* The ONNX operator table: the rows of all families, and finding a node's row. */
#ifndef OM_LOWER_TABLE_H
#define OM_LOWER_TABLE_H

#include "base/map.h"
#include "lower/lowering.h"

/* What the operators of a family have in common, as far as claiming cares. */
typedef enum {
    OM_ROLE_MOVES,       /* the results hold elements of the inputs */
    OM_ROLE_ELEMENTWISE, /* the results have the shape that the inputs broadcast to */
    OM_ROLE_COMPUTES,
    OM_ROLE_LAYER /* costly enough that one of them repays a call to Core ML */
} om_role;

typedef struct om_op_family {
    const char *title;
    om_role role;
    const om_onnx_op *rows;
} om_op_family;

/* Ends in {0}. */
extern const om_op_family om_op_families[];

typedef struct om_operator {
    const om_onnx_op *row; /* NULL for an operator that the table lacks */
    om_role role;
} om_operator;

typedef struct om_operator_index {
    om_map positions; /* in `operators`, by domain and name */
    OM_LIST(om_operator) operators;
} om_operator_index;

/* Fills an index that starts as {0}. False if memory ran out. */
bool om_index_operators(om_arena *arena, om_operator_index *index);
om_operator om_find_operator(const om_operator_index *index, const om_onnx_node *node);

/* Whether a row's mask of inputs, such as `known`, holds this one. */
static inline bool om_marks(unsigned mask, int index)
{
    return index >= 0 && index < 32 && (mask & OM_OPERAND(index)) != 0;
}

/* Why the row cannot lower this node for any format or shape; a NULL cause if it can. Text lives in `arena`, and
 * is less exact if that has run out. */
om_refusal om_refusal_of(om_arena *arena, const om_onnx_op *row, const om_node *n);

#endif
