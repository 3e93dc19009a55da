/* Building MIL ops for the ops of a graph. Failures are recorded in the graph; after one, these functions do nothing
 * and may give NULL, which they also accept. */
#ifndef OM_COREML_PROGRAM_EMITTER_H
#define OM_COREML_PROGRAM_EMITTER_H

#include "coreml/program/program.h"

enum { OM_MAX_EMITTED_ARGS = 12 };

/* An op that is being put together. */
typedef struct om_pending_op {
    const char *type;
    int n_args;
    om_mil_arg args[OM_MAX_EMITTED_ARGS];
} om_pending_op;

/* A size that varies, as an axis of a tensor that the program already has. */
typedef struct om_emitted_axis {
    om_value value;
    int axis;
} om_emitted_axis;

typedef struct om_emitted_state {
    om_mil_var *var;
    om_value before, after;
    int written_at, last_used_at; /* positions in the schedule; the second is of the last reader of `after` */
} om_emitted_state;

typedef struct om_emitter {
    om_graph *g;
    const om_write_options *options;
    om_mil_program *program;
    om_mil_function *function;
    om_blobs *blobs;
    om_mil_block *block;        /* the nested block that is being filled, or NULL */
    OM_LIST(om_mil_var *) vars; /* by the id of a graph's op; a leaf gets one when it is first used */
    om_map by_content;          /* ids of the vars of constants, shapes and sizes */
    const char *prefix;         /* of the names that we make up */
    int names;
    om_map taken_names; /* by features and weights */
    om_pending_op op;
    om_emitted_axis *axes; /* by the id of an expression */
    int n_expressions;
    OM_LIST(om_value) varying; /* the tensors so far whose shapes vary */
    bool computes_sizes;
    const om_origin *first_to_compute;
    OM_LIST(om_emitted_state) states;
} om_emitter;

/* Sizes that vary are unknown in a type. */
om_mil_type om_emitted_type(om_dtype dtype, om_sizes shape);

/* The var that was remembered for this content, or NULL. */
om_mil_var *om_recall_var(const om_emitter *e, om_digest content);
om_mil_var *om_remember_var(om_emitter *e, om_digest content, om_mil_var *var);

/* The MIL value of an operand. */
om_mil_var *om_emit_value(om_emitter *e, om_value value);
/* The same for a value that is not in the schedule, after appending the ops that it needs. No op may be pending. */
om_mil_var *om_emit_expression(om_emitter *e, om_value value);
/* What a nested block has made cannot be seen outside it. */
void om_forget_block(om_emitter *e, const om_mil_block *block);
void om_set_var(om_emitter *e, om_value value, om_mil_var *var);
/* A value that no op makes yet. It gets a name of ours unless `name` gives one. */
om_mil_var *om_emit_var(om_emitter *e, const char *name, const om_mil_type *type);
/* A const op for a known value, with its own dtype whatever its size. */
om_mil_var *om_emit_constant(om_emitter *e, om_value value);
/* A known value that stands in an argument, as the operands of constexpr ops do. `bits` is 4 to pack it. */
om_mil_var *om_emit_literal(om_emitter *e, om_value value, int bits);

/* Appends a classifier's last op, and gives the function its two results. `name` is the dictionary's. */
void om_emit_classify(om_emitter *e, om_mil_var *probabilities, const char *name);
/* A new name for a value that is a weight of the source model, or a part or another form of one. Else NULL. */
const char *om_weight_name(om_emitter *e, om_value value);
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
void om_arg_vars(om_emitter *e, const char *name, om_mil_var *const *vars, int count);

/* Sets the type and the arguments for `op`, after appending any ops that lead up to it. */
void om_emit_arguments(om_emitter *e, om_value op);
/* Appends the op that has been put together. Its result gets a name of ours unless `name` gives one. */
om_mil_var *om_finish_op(om_emitter *e, const char *name, const om_mil_type *type);
/* The same for an op that leads up to another. */
om_mil_var *om_finish_step(om_emitter *e, om_dtype dtype, om_sizes shape);

/* The same for an op with several results. */
om_mil_op *om_finish_with_results(om_emitter *e, om_mil_var *const *results, int count);

/* emit_recurrence.c. The first gives one of the op's results, through which the second finds the others. */
om_mil_var *om_emit_recurrence(om_emitter *e, om_value op);
void om_emit_result(om_emitter *e, om_value op);

/* emit_state.c. A state's input becomes a read_state, and its output a write_state. */

/* Adds the function's input. */
void om_declare_state(om_emitter *e, const om_port *input);
/* Finds the place of each write: after its value, and after the last op that reads the old contents. */
void om_plan_states(om_emitter *e, const om_schedule *schedule);
/* Appends the reads and writes that follow the op at this position in the schedule. */
void om_emit_state_ops(om_emitter *e, const om_schedule *schedule, int position);

/* emit_sizes.c. The functions that append ops leave alone the one that is being put together. */

/* Makes the axes of a value that has been emitted available as sizes. */
void om_note_axes(om_emitter *e, om_value value);
/* `value` is NULL if no tensor so far has an axis of that size. */
om_emitted_axis om_find_axis(const om_emitter *e, om_size size);
/* An int32 scalar, and an int32 vector. Each is a constant unless a size varies. */
om_mil_var *om_emit_size(om_emitter *e, om_size size);
void om_arg_sizes(om_emitter *e, const char *name, om_sizes sizes);
/* The arguments of a concat that lists the sizes. */
void om_begin_size_list(om_emitter *e, om_sizes sizes);

/* emit_movement.c: the ops whose form depends on which sizes vary. */
void om_emit_reshape(om_emitter *e, om_value op);
void om_emit_slice(om_emitter *e, om_value op);
void om_emit_tile(om_emitter *e, om_value op);
void om_emit_blocks(om_emitter *e, om_value op);
void om_emit_sizes_value(om_emitter *e, om_value op);
void om_emit_iota(om_emitter *e, om_value op);
/* Core ML takes the axes `unknown` of the op that is being put together to vary. Where they do not, a reshape follows
 * to tell it so. */
void om_restore_fixed_axes(om_emitter *e, om_value op, unsigned unknown);

#endif
