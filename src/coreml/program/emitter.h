/* Building MIL ops for the ops of a graph. Failures are recorded in the graph; after one, these functions do nothing
 * and may give NULL, which they also accept. */
#ifndef OM_COREML_PROGRAM_EMITTER_H
#define OM_COREML_PROGRAM_EMITTER_H

#include "coreml/program/program.h"

enum { OM_MAX_EMITTED_ARGS = 8 };

typedef struct om_emitter {
    om_graph *g;
    const om_write_options *options;
    om_mil_program *program;
    om_mil_function *function;
    om_blobs *blobs;
    om_mil_var **vars;  /* by the id of a graph's op; a leaf gets one when it is first used */
    om_map constants;   /* ids of the const ops' vars, by content */
    const char *prefix; /* of the names that we make up */
    const char *type;   /* the op that is being put together, */
    int n_args;         /* and its arguments so far */
    om_mil_arg args[OM_MAX_EMITTED_ARGS];
} om_emitter;

/* The op's form in a flexible program. NULL in a static one, and for a value that the template has not. */
const om_form *om_form_of(const om_emitter *e, om_value value);
/* Its type, with the axes that vary unknown. */
om_mil_type om_emitted_type(const om_emitter *e, om_value value);

/* The MIL value of an operand. */
om_mil_var *om_emit_value(om_emitter *e, om_value value);
/* A const op for a known value, with its own dtype whatever its size. */
om_mil_var *om_emit_constant(om_emitter *e, om_value value);
/* A known value that stands in an argument, as the operands of constexpr ops do. `bits` is 4 to pack it. */
om_mil_var *om_emit_literal(om_emitter *e, om_value value, int bits);

/* The arguments of an OM_LUT_TO_DENSE. */
void om_emit_palette(om_emitter *e, om_value op);

/* These add an argument to the op that is being put together. */
void om_arg(om_emitter *e, const char *name, om_mil_var *var);
void om_arg_values(om_emitter *e, const char *name, const om_value *values, int count);
void om_arg_int(om_emitter *e, const char *name, int64_t value);
void om_arg_ints(om_emitter *e, const char *name, om_ints values);
void om_arg_bool(om_emitter *e, const char *name, bool value);
void om_arg_bools(om_emitter *e, const char *name, om_ints values);
/* A finite value stays finite, however narrow `dtype` is. */
void om_arg_real(om_emitter *e, const char *name, om_dtype dtype, double value);
void om_arg_string(om_emitter *e, const char *name, const char *value);
void om_arg_bounds(om_emitter *e, const om_bounds *bounds);

/* Sets the type and the arguments for `op`. */
void om_emit_arguments(om_emitter *e, om_value op);
/* The same in a flexible program, after appending any ops that lead up to it. */
void om_emit_form(om_emitter *e, om_value op, const om_form *form);
/* Appends the op that has been put together. Its result gets a name of ours unless `name` gives one. */
om_mil_var *om_finish_op(om_emitter *e, const char *name, const om_mil_type *type);

#endif
