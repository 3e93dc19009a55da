/* Decides which ops run together. It looks through reshapes, which cost nothing when a graph runs. */
#ifndef OM_EXEC_FUSE_H
#define OM_EXEC_FUSE_H

#include "ir/graph.h"
#include "kernels/chain.h"
#include "kernels/dense.h"

/* An operand that a group reads from memory. `reader` is set if the operand broadcasts to that op's shape. */
typedef struct om_use {
    om_value value, reader;
} om_use;

typedef enum { OM_GROUP_CHAIN, OM_GROUP_DENSE, OM_GROUP_ATTENTION, OM_GROUP_TOP } om_group_form;

/* Ops that become one instruction. It runs in the place of the last, whose result is the only one stored. */
typedef struct om_group {
    om_group_form form;
    int n_ops, n_in;
    om_value ops[OM_MAX_LINKS];       /* each after its operands */
    om_use in[OM_MAX_EPILOGUE_STEPS]; /* a chain's sources, an epilogue's operands, or query, key, value and mask */
    om_epilogue *epilogue;
    double scale; /* of attention scores */
} om_group;

typedef struct om_usage {
    om_value base;   /* for a reshape or copy, the value that holds its elements */
    om_value reader; /* the last op to read this value or a reshape of it */
    int uses;        /* by ops and outputs, likewise */
    om_group *group;
} om_usage;

typedef struct om_fusion {
    om_arena arena;
    om_usage *usage; /* by id */
    bool checks_integers;
} om_fusion;

/* `fusion` starts as {0} but for checks_integers; free its arena afterwards. False if memory ran out. */
bool om_fuse(om_fusion *fusion, om_graph *g, const om_schedule *schedule);

static inline om_value om_base_of(const om_fusion *fusion, om_value value)
{
    return fusion->usage[value->id].base ? fusion->usage[value->id].base : value;
}

static inline bool om_same_count(om_value a, om_value b)
{
    return om_same(om_total(a), om_total(b));
}

/* Whether `op` is a product or convolution that om_run_dense runs. */
bool om_is_dense(om_value op);
/* Changes the shape of `operand`, if it can, to broadcast to `result` as it did to `reader`, which is a reshape away.
 */
bool om_carry_shape(om_type *operand, const om_type *reader, const om_type *result);

/* Whether the result of `op` is checked against Core ML's range of exact integers, and so has to be stored. */
bool om_is_checked(const om_fusion *fusion, om_value op);
/* Operand `k` of a chain's op as an om_link names it, or -1 if it is neither a source nor a link. */
int om_chain_operand(const om_fusion *fusion, const om_group *chain, om_value op, int k);

#endif
