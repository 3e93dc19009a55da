/* The rules that Core ML enforces on one op. docs/fidelity.md gives the source of each. */
#ifndef OM_COREML_PROGRAM_RULES_H
#define OM_COREML_PROGRAM_RULES_H

#include "coreml/program/program.h"
#include "coreml/program/signature.h"

typedef struct om_op_check {
    om_checker *checker;
    const om_mil_op *op;               /* it has an output, but may be malformed in any other way */
    const om_mil_signature *signature; /* NULL for an op that we do not emit */
    const om_mil_function *function;
} om_op_check;

typedef struct om_op_rule {
    const char *name;
    om_rule_level level;
    const char *types; /* of the ops that it covers, between spaces; NULL for every op */
    void (*check)(const om_op_check *c);
} om_op_rule;

/* Each table has at most 64 rows, and ends with one whose name is NULL. */
extern const om_op_rule om_form_rules[], om_fault_rules[];

/* rules_state.c. It allocates from `arena`. */
void om_check_states(om_checker *checker, om_arena *arena, const om_mil_function *function,
                     const om_interface *interface);

/* The argument's first value. One that is missing reads as a scalar that is no constant. */
const om_mil_var *om_checked_arg(const om_op_check *c, const char *name);
/* An element of a constant argument, or `otherwise`. */
double om_checked_number(const om_op_check *c, const char *name, int64_t index, double otherwise);
bool om_checked_word(const om_op_check *c, const char *name, const char *word);

/* Whether its value is fixed when the model is compiled. */
static inline bool om_mil_is_fixed(const om_mil_var *var)
{
    return var->data || om_mil_is_constexpr(var->producer);
}

#endif
