/* What can be told about a model's values before any shape is known. Each array has an entry for each value. */
#ifndef OM_LOWER_CLAIM_FACTS_H
#define OM_LOWER_CLAIM_FACTS_H

#include "lower/flow.h"
#include "lower/table.h"

typedef struct om_facts {
    const om_onnx_model *model;
    om_operator_index operators;
    int *elem_types;   /* as declared or inferred, else OM_ONNX_UNDEFINED; a sequence has that of its tensors */
    unsigned *forms;   /* OM_FORM bits */
    int *shape_source; /* the earliest value that is sure to have the same shape */
    bool *is_setting; /* it follows from constants, shapes and short lists of integers or bools, so it seldom changes */
    bool *is_fixed;   /* it follows from constants and shapes alone */
    bool *is_measured; /* it comes from a layer or a reduction of data, so it is no use to wait for its value */
    bool *narrowed;    /* it is float64 and is computed in float32. NULL if the model has no float64 */

    /* Filled by om_find_needs. */
    unsigned *large; /* the sides on which it holds a constant integer beyond OM_MAX_EXACT_INTEGER */
    bool *needed;    /* some lowering reads its elements, or elements that are computed from them */
    bool *decides;   /* it is needed, and by some path on which no node makes data of it */
} om_facts;

/* Also limits how deeply bodies nest, so that whoever has the facts may recurse into them. */
om_status om_infer_facts(const om_onnx_model *model, om_arena *arena, om_facts *out, om_error *error);

/* The node as its row's hooks see it, with no scope. `row` may be NULL. */
om_node om_view_node(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row);

/* Fills `narrowed`. */
om_status om_find_narrowed(om_facts *facts, om_arena *arena, om_error *error);
/* Whether the node reads or gives such a value. */
bool om_is_narrowed(const om_facts *facts, const om_onnx_node *node);

/* Fills `large`. */
om_status om_find_large(om_facts *facts, om_arena *arena, om_error *error);

/* Keying a variant on what a network layer or a float reduction reads would compile one for every call. */
bool om_makes_data(const om_facts *facts, const om_onnx_node *node, om_operator op);

/* Fills `large`, `needed` and `decides`. With `folding`, the results of the nodes that must fold count as needed too.
 */
om_status om_find_needs(om_facts *facts, om_arena *arena, bool folding, om_error *error);

/* Why Core ML cannot compute this node, so that it can only be folded; or NULL. Needs `large`. */
const om_refusal *om_must_fold(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row);

/* Whether an If may run both branches and select. That their shapes agree can rest on what they declare, which lowering
 * has to check. */
bool om_may_select(const om_facts *facts, const om_flow *flow);

/* The inputs of a node whose elements its lowering reads, as a mask for om_marks. */
unsigned om_known_operands(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row, const om_flow *flow);

/* The type that a tensor declares, if it has a dtype and every dimension is a number. */
bool om_declared_type(const om_facts *facts, int value, om_type *out);
/* Such a tensor is a shape, bounds, scales or a flag. Anything larger is likely to differ from call to call. */
bool om_is_short_list(const om_facts *facts, int value);

#endif
