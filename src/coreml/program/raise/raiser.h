/* Raising: what each MIL op means, said with ir/build.h. An op is a row in its family's table, and a function.
 *
 * As in the builder, errors are recorded in the graph, and after one these functions give values that are safe to use.
 * A parameter that shapes the result must be known; if it depends on an input, raising fails as OM_RAISE_NEEDS_VALUES.
 * Integers from the file lie in the range of int32, so a product of two cannot overflow. */
#ifndef OM_COREML_PROGRAM_RAISE_RAISER_H
#define OM_COREML_PROGRAM_RAISE_RAISER_H

#include "coreml/compound/compound.h"
#include "coreml/program/program.h"

typedef struct om_raiser om_raiser;

/* Gives the op's first result. */
typedef om_value om_raise_function(om_raiser *r);

typedef struct om_raise_row {
    const char *type;
    om_raise_function *raise;
    int variant; /* tells apart the ops that share a function; usually an om_kind */
    bool wide;   /* it takes several steps, so fp16 operands are widened and the results rounded once */
} om_raise_row;

/* Each ends with a row whose type is NULL. */
extern const om_raise_row om_raise_arithmetic_ops[], om_raise_shape_ops[], om_raise_index_ops[], om_raise_layer_ops[],
    om_raise_image_ops[], om_raise_recurrent_ops[], om_raise_compression_ops[], om_raise_control_ops[],
    om_raise_state_ops[];

struct om_raiser {
    om_graph *g;
    const om_mil_function *function;
    const om_mil_op *op;
    const om_raise_row *row;
    bool ours;
    bool needs_values;
    int64_t steps;    /* ops raised so far, which loops multiply */
    om_value *values; /* by var id. A list is its elements, stacked, and a state its latest contents */
    om_value placeholder;
    om_map types; /* positions in `rows` */
    OM_LIST(const om_raise_row *) rows;
};

om_value om_raised_var(om_raiser *r, const om_mil_var *var);
/* Gives the block's inputs these values, and raises its ops. Its results are then om_raised_var of its outputs. */
void om_raise_block(om_raiser *r, const om_mil_block *block, const om_value *inputs);
/* Counts an op or a turn of a loop against the limit. False after any error. */
bool om_take_step(om_raiser *r);
/* Sets a result after the first. */
void om_set_result(om_raiser *r, int index, om_value value);

om_value om_operand(om_raiser *r, const char *name);
/* NULL if the op has none. */
om_value om_optional(om_raiser *r, const char *name);
/* The same in the dtype of x: from ios17, weights and scalars may have another. */
om_value om_optional_like(om_raiser *r, const char *name, om_value x);
om_value om_operand_like(om_raiser *r, const char *name, om_value x);
/* The values of a variadic argument. After an error there is one. */
const om_value *om_operands(om_raiser *r, const char *name, int *count);

/* Whether `value` can be forced. If not, the error names `what`. */
bool om_need_known(om_raiser *r, om_value value, const char *what);
/* Its elements, or none after an error. */
om_ints om_known_ints(om_raiser *r, om_value value, const char *what);

/* Parameters, with their defaults. */
int64_t om_param_int(om_raiser *r, const char *name, int64_t otherwise);
bool om_param_flag(om_raiser *r, const char *name, bool otherwise);
double om_param_real(om_raiser *r, const char *name, double otherwise);
om_ints om_param_ints(om_raiser *r, const char *name, om_ints otherwise);
/* It has no default, and is at least 1. */
int64_t om_param_size(om_raiser *r, const char *name);
/* It has `count` items, each `otherwise` by default. */
om_ints om_param_each(om_raiser *r, const char *name, int count, int64_t otherwise);
/* An axis in [0, rank). */
int om_param_axis(om_raiser *r, const char *name, int rank, int otherwise);
/* The position of a string among `words`, which end with NULL. Letter case does not count. */
int om_param_choice(om_raiser *r, const char *name, const char *const *words, int otherwise);
om_dtype om_param_dtype(om_raiser *r, const char *name, om_dtype otherwise);

/* Whether x has `least` to `most` axes. If not, that is an error. */
bool om_need_rank(om_raiser *r, om_value x, int least, int most);
/* The row-major positions, as int32, of the elements of x that are not 0. x must be known. */
om_value om_nonzero_positions(om_raiser *r, om_value x, const char *what);

/* What the state of this name holds once the function has been raised. */
om_value om_final_contents(om_raiser *r, const char *name, om_value initial);

om_raise_function om_raise_suppression;

#endif
