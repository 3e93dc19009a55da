/* The one op that has a list for an operand, and results that are no tensors of numbers. */
#include "coreml/program/emitter.h"

void om_emit_classify(om_emitter *e, om_mil_var *probabilities, const char *name)
{
    om_arena *arena = &e->program->arena;
    const om_classes *classes = &e->options->classes;
    const om_mil_dtype *string = om_mil_dtype_of(OM_NO_DTYPE);
    om_mil_data labels = {.storage = OM_MIL_STRINGS, .n_strings = classes->count, .strings = classes->labels};
    om_mil_var *list = om_mil_add_var(e->program, e->function, NULL, &(om_mil_type){OM_MIL_LIST, .dtype = string});
    if (list)
        list->data = om_arena_copy(arena, &labels, sizeof labels);
    om_arg(e, "classes", list);
    om_arg(e, "probabilities", probabilities);
    e->op.type = "classify";
    om_mil_var *results[] = {om_finish_op(e, OM_CLASS_LABEL, &(om_mil_type){.dtype = string}),
                             om_mil_add_var(e->program, e->function, name,
                                            &(om_mil_type){OM_MIL_DICTIONARY, .dtype = om_mil_dtype_of(OM_F64)})};
    om_mil_var **outputs = om_arena_copy(arena, results, sizeof results);
    if (!list || !list->data || !results[0] || !results[1] || !outputs) {
        om_out_of_memory(e->g);
        return;
    }
    om_mil_block *body = &e->function->body;
    om_mil_op *op = body->ops.at[body->ops.count - 1];
    op->outputs = outputs;
    op->n_outputs = OM_COUNT(results);
    results[1]->producer = op;
    if (!OM_APPEND(arena, &body->outputs, results[0]) || !OM_APPEND(arena, &body->outputs, results[1]))
        om_out_of_memory(e->g);
}
