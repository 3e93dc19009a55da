/* How passes walk a graph. Ops are immutable, so a pass maps each op, operands first, to the value that replaces it. */
#ifndef OM_PASSES_PASS_H
#define OM_PASSES_PASS_H

#include "ir/build.h"
#include "ir/table.h"
#include "passes/passes.h"

typedef struct om_pass {
    om_graph *g;
    const void *context;
    int *uses; /* by the id of a replacement */
    int capacity;
} om_pass;

/* Gives the replacement for `op`, whose operands' replacements are `in`, which it may overwrite. The replacement may
 * have another type. Leaves are not visited: they stand for themselves. */
typedef om_value om_translation(om_pass *p, om_value op, om_value *in);

/* Also moves the outputs to the replacements. Returns whether anything changed. */
bool om_translate(om_graph *g, om_translation *translate, const void *context);

/* Gives an equal value of the same type, or NULL to leave `op`, whose operands have been rewritten already. */
typedef om_value om_rule(om_pass *p, om_value op);

/* The name is the one by which ONEMIL_DUMP knows the rule. */
typedef struct om_named_rule {
    const char *name;
    om_rule *apply;
} om_named_rule;

/* One walk, in which each op meets the rules in turn. There are up to 32, and the list ends in {0}. */
bool om_rewrite(om_graph *g, const om_named_rule *rules, const void *context);

int om_use_count(const om_pass *p, om_value value);
/* Whether the op being rewritten is the only reader of `value`, so that absorbing it saves its work. */
bool om_has_one_use(const om_pass *p, om_value value);

/* Whether `value` is computed at run time by an op of this kind. */
static inline bool om_is(om_value value, om_kind kind)
{
    return value->kind == kind && !value->known;
}

/* `op` with one operand replaced. */
om_value om_with_operand(om_graph *g, om_value op, int index, om_value operand);

#endif
