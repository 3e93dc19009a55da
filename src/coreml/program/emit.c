/* Turns a legalised graph into a MIL function: its names, constants, inputs and outputs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "coreml/names.h"
#include "coreml/program/emitter.h"
#include "ir/build.h"
#include "ir/compressed.h"
#include "ir/expression.h"

enum {
    SMALLEST_BLOB = 10,   /* in elements, as in coremltools */
    SMALLEST_TABLE = 1024 /* see as_floats */
};

static void *need(om_emitter *e, void *allocated)
{
    if (!allocated)
        om_out_of_memory(e->g);
    return om_failed(e->g) ? NULL : allocated;
}

om_mil_var *om_emit_var(om_emitter *e, const char *name, const om_mil_type *type)
{
    name = name ? name : need(e, om_arena_printf(&e->program->arena, "%s%d", e->prefix, e->names++));
    return need(e, om_mil_add_var(e->program, e->function, name, type));
}

/* Constants go into the function's own block, so that every later op can see them. */
static om_mil_op *append(om_emitter *e, const char *type, const om_mil_arg *args, int n_args,
                         om_mil_var *const *results, int count)
{
    om_arena *arena = &e->program->arena;
    om_mil_op *op = need(e, OM_NEW(arena, om_mil_op, 1));
    if (!op || !results[0])
        return NULL;
    *op = (om_mil_op){.type = type, .n_args = n_args, .n_outputs = count};
    bool is_constant = om_mil_is(op, "const");
    op->name = is_constant ? results[0]->name : need(e, om_name_for(arena, e->g->origin, e->names - 1));
    op->args = need(e, om_arena_copy(arena, args, (size_t)n_args * sizeof *args));
    op->outputs = need(e, om_arena_copy(arena, results, (size_t)count * sizeof *results));
    for (int i = 0; i < count; i++)
        results[i]->producer = op;
    om_mil_block *block = e->block && !is_constant ? e->block : &e->function->body;
    return need(e, OM_APPEND(arena, &block->ops, op) ? op : NULL);
}

/* Appends an op with one output, which gets a name of ours unless `name` gives one. */
static om_mil_var *add_op(om_emitter *e, const char *type, const om_mil_arg *args, int n_args, const char *name,
                          const om_mil_type *result)
{
    e->names += name != NULL;
    om_mil_var *var = om_emit_var(e, name, result);
    return append(e, type, args, n_args, &var, 1) ? var : NULL;
}

om_mil_op *om_finish_with_results(om_emitter *e, om_mil_var *const *results, int count)
{
    om_mil_op *op = append(e, e->op.type, e->op.args, e->op.n_args, results, count);
    e->op.n_args = 0;
    return op;
}

om_mil_type om_emitted_type(om_dtype dtype, om_sizes shape)
{
    om_ints dims = {0};
    for (int axis = 0; axis < shape.count; axis++)
        om_push(&dims, om_varies(shape.at[axis]) ? OM_MIL_UNKNOWN : om_pin(shape.at[axis]));
    return om_mil_tensor_type(om_mil_dtype_of(dtype), dims);
}

static om_mil_type type_of(om_value value)
{
    return om_emitted_type(om_dtype_of(value), om_sizes_of(value));
}

om_mil_var *om_finish_op(om_emitter *e, const char *name, const om_mil_type *type)
{
    om_mil_var *var = add_op(e, e->op.type, e->op.args, e->op.n_args, name, type);
    e->op.n_args = 0;
    return var;
}

om_mil_var *om_finish_step(om_emitter *e, om_dtype dtype, om_sizes shape)
{
    om_mil_type type = om_emitted_type(dtype, shape);
    return om_finish_op(e, NULL, &type);
}

om_mil_var *om_recall_var(const om_emitter *e, om_digest content)
{
    int id = om_map_get(&e->by_content, &content, sizeof content);
    return id < 0 ? NULL : e->function->vars.at[id];
}

om_mil_var *om_remember_var(om_emitter *e, om_digest content, om_mil_var *var)
{
    om_arena *arena = &e->program->arena;
    const om_digest *key = need(e, om_arena_copy(arena, &content, sizeof content));
    return var && key ? need(e, om_map_put(arena, &e->by_content, key, sizeof *key, var->id) ? var : NULL) : NULL;
}

static om_mil_var *add_const(om_emitter *e, const char *name, om_digest content, const om_mil_type *type,
                             om_mil_data data)
{
    om_mil_var *var = add_op(e, "const", NULL, 0, name, type);
    if (var)
        var->data = need(e, om_arena_copy(&e->program->arena, &data, sizeof data));
    return om_remember_var(e, content, var);
}

static bool keeps_inline(const om_emitter *e, om_value value)
{
    return e->options->keep_inline && e->options->keep_inline(e->options->context, value);
}

static bool blob_takes(const om_emitter *e, om_dtype dtype)
{
    return dtype != OM_BOOL && (dtype != OM_I32 || e->function->ios >= 18);
}

static om_mil_data store(om_emitter *e, om_value value, const om_mil_dtype *dtype, bool in_blob)
{
    om_mil_data data = {.storage = in_blob ? OM_MIL_BLOB : dtype->immediate};
    if (in_blob) {
        data.record = om_blobs_add(e->blobs, e->g, value, dtype, dtype->bits);
        need(e, data.record ? e : NULL);
    }
    if (!in_blob || dtype->dtype == OM_I32) /* The checker looks at integers. */
        data.bytes = (om_bytes){om_force(e->g, value), om_type_bytes(&value->type)};
    return data;
}

static bool belongs_in_blob(const om_emitter *e, om_value value)
{
    return om_count(value) >= SMALLEST_BLOB && blob_takes(e, om_dtype_of(value)) && !keeps_inline(e, value);
}

static om_mil_var *constant(om_emitter *e, om_value value, bool in_blob)
{
    om_mil_var *var = om_recall_var(e, value->digest);
    if (var || om_failed(e->g))
        return var;
    om_mil_type type = type_of(value);
    return add_const(e, in_blob ? om_weight_name(e, value) : NULL, value->digest, &type,
                     store(e, value, type.dtype, in_blob));
}

om_mil_var *om_emit_constant(om_emitter *e, om_value value)
{
    return constant(e, value, belongs_in_blob(e, value));
}

om_mil_var *om_emit_literal(om_emitter *e, om_value value, int bits)
{
    om_mil_type type = type_of(value);
    if (bits == 4)
        type.dtype = om_mil_dtype_named(om_dtype_of(value) == OM_I8 ? "int4" : "uint4");
    om_mil_data data = store(e, value, type.dtype, bits == 4 || belongs_in_blob(e, value));
    om_mil_var *var = need(e, om_mil_add_var(e->program, e->function, NULL, &type));
    if (var)
        var->data = need(e, om_arena_copy(&e->program->arena, &data, sizeof data));
    return var;
}

static om_mil_var *string_constant(om_emitter *e, const char *text)
{
    om_digest content = om_digest_add_string((om_digest){0}, text);
    om_mil_var *var = om_recall_var(e, content);
    if (var)
        return var;
    om_mil_data data = {.storage = OM_MIL_STRINGS, .n_strings = 1};
    data.strings = need(e, om_arena_copy(&e->program->arena, &text, sizeof text));
    return add_const(e, NULL, content, &(om_mil_type){.dtype = om_mil_dtype_of(OM_NO_DTYPE)}, data);
}

static bool floats_hold(void *context, const void *data, size_t size)
{
    (void)context;
    for (size_t at = 0; at < size; at += sizeof(int32_t)) {
        int32_t element;
        memcpy(&element, (const char *)data + at, sizeof element);
        if (element < -OM_MAX_EXACT_INTEGER || element > OM_MAX_EXACT_INTEGER)
            return false;
    }
    return true;
}

/* Core ML's compiler turns immediate values into text, so a large table that the weight file cannot hold goes there
 * as floats. NULL for any other leaf. */
static om_value as_floats(om_emitter *e, om_value leaf)
{
    if (om_count(leaf) < SMALLEST_TABLE || blob_takes(e, om_dtype_of(leaf)) || keeps_inline(e, leaf))
        return NULL;
    if (om_dtype_of(leaf) == OM_BOOL)
        return om_cast(e->g, leaf, OM_F16);
    return om_stream(e->g, leaf, floats_hold, NULL) ? om_cast(e->g, leaf, OM_F32) : NULL;
}

/* It leaves alone the op that is being put together, whose operand this may be. */
static om_mil_var *cast(om_emitter *e, om_mil_var *x, om_value to)
{
    om_mil_type type = type_of(to);
    om_mil_var *bound[] = {x, string_constant(e, type.dtype->name)};
    om_mil_var **at = need(e, om_arena_copy(&e->program->arena, bound, sizeof bound));
    if (!at)
        return NULL;
    om_mil_arg args[] = {{.name = "x", .count = 1, .at = at}, {.name = "dtype", .count = 1, .at = at + 1}};
    return add_op(e, "cast", args, OM_COUNT(args), NULL, &type);
}

void om_set_var(om_emitter *e, om_value value, om_mil_var *var)
{
    while (e->vars.count <= value->id && need(e, OM_APPEND(&e->g->arena, &e->vars, (om_mil_var *)NULL) ? e : NULL))
        continue;
    if (e->vars.at && !om_failed(e->g))
        e->vars.at[value->id] = var;
}

void om_forget_block(om_emitter *e, const om_mil_block *block)
{
    for (int id = 0; id < e->vars.count; id++)
        for (int i = 0; e->vars.at[id] && i < block->ops.count; i++)
            e->vars.at[id] = e->vars.at[id]->producer == block->ops.at[i] ? NULL : e->vars.at[id];
}

static om_mil_var *var_of(const om_emitter *e, om_value value)
{
    return e->vars.at && value->id < e->vars.count ? e->vars.at[value->id] : NULL;
}

om_mil_var *om_emit_value(om_emitter *e, om_value value)
{
    if (var_of(e, value) || om_failed(e->g))
        return var_of(e, value);
    if (!value->known) {
        om_fail(e->g, OM_INTERNAL, "it reads an input that is no feature; please report this");
        return NULL;
    }
    om_value floats = as_floats(e, value);
    om_set_var(e, value, floats ? cast(e, constant(e, floats, true), value) : om_emit_constant(e, value));
    return var_of(e, value);
}

/* Room for the argument's values, or NULL. */
static om_mil_var **add_arg(om_emitter *e, const char *name, int count)
{
    om_mil_var **at = need(e, OM_NEW(&e->program->arena, om_mil_var *, count));
    if (at)
        e->op.args[e->op.n_args++] = (om_mil_arg){.name = name, .count = count, .at = at};
    return at;
}

void om_arg_vars(om_emitter *e, const char *name, om_mil_var *const *vars, int count)
{
    om_mil_var **at = add_arg(e, name, count);
    for (int i = 0; at && i < count; i++)
        at[i] = vars[i];
}

void om_arg(om_emitter *e, const char *name, om_mil_var *var)
{
    om_arg_vars(e, name, &var, 1);
}

void om_arg_values(om_emitter *e, const char *name, const om_value *values, int count)
{
    om_mil_var **at = add_arg(e, name, count);
    for (int i = 0; at && i < count; i++)
        at[i] = om_emit_value(e, values[i]);
}

static void arg_parameter(om_emitter *e, const char *name, om_value value)
{
    om_arg(e, name, constant(e, value, false));
}

void om_arg_int(om_emitter *e, const char *name, int64_t value)
{
    arg_parameter(e, name, om_scalar(e->g, OM_I32, (double)value));
}

void om_arg_ints(om_emitter *e, const char *name, om_ints values)
{
    arg_parameter(e, name, om_const_list(e->g, OM_I32, values));
}

void om_arg_bool(om_emitter *e, const char *name, bool value)
{
    arg_parameter(e, name, om_scalar(e->g, OM_BOOL, value));
}

void om_arg_bools(om_emitter *e, const char *name, om_ints values)
{
    arg_parameter(e, name, om_const_list(e->g, OM_BOOL, values));
}

void om_arg_real(om_emitter *e, const char *name, om_dtype dtype, double value)
{
    if (isfinite(value))
        value = fmin(fmax(value, om_dtype_lowest(dtype)), om_dtype_highest(dtype));
    arg_parameter(e, name, om_scalar(e->g, dtype, value));
}

void om_arg_string(om_emitter *e, const char *name, const char *value)
{
    om_arg(e, name, string_constant(e, value));
}

/* The number of underscores that must follow "v" so that no port is named like one of our values. */
static size_t underscores_needed(const om_port *ports, int count)
{
    size_t needed = 0;
    for (int i = 0; i < count; i++) {
        const char *name = om_feature_name(&ports[i]);
        size_t underscores = name[0] == 'v' ? strspn(name + 1, "_") : 0;
        if (name[0] == 'v' && name[1 + underscores] >= '0' && name[1 + underscores] <= '9')
            needed = OM_MAX(needed, underscores + 1);
    }
    return needed;
}

static const char *choose_prefix(om_emitter *e)
{
    size_t for_inputs = underscores_needed(e->g->inputs.at, e->g->inputs.count);
    size_t for_outputs = underscores_needed(e->g->outputs.at, e->g->outputs.count);
    size_t underscores = OM_MAX(for_inputs, for_outputs);
    char *prefix = need(e, OM_NEW(&e->program->arena, char, underscores + 2));
    if (prefix) {
        prefix[0] = 'v';
        memset(prefix + 1, '_', underscores);
    }
    return prefix;
}

static om_mil_var *apply_to_pixels(om_emitter *e, const char *type, om_mil_var *x, om_value y,
                                   const om_mil_type *result)
{
    e->op.type = type;
    om_arg(e, "x", x);
    arg_parameter(e, "y", y);
    return om_finish_op(e, NULL, result);
}

static om_mil_var *preprocess(om_emitter *e, om_mil_var *x, const om_mil_type *pixels, const om_image *image)
{
    om_value bias = om_const_reals(e->g, OM_F32, OM_INTS(1, pixels->dim[1], 1, 1), image->bias);
    om_value scale = om_per_channel_factors(e->g, image->scale, om_image_channels(image->kind));
    if (!om_is_all(e->g, scale, 1))
        x = apply_to_pixels(e, "mul", x, scale, pixels);
    if (!om_is_all(e->g, bias, 0))
        x = apply_to_pixels(e, "add", x, bias, pixels);
    return x;
}

static void emit_input(om_emitter *e, const om_port *port)
{
    const om_image *image = om_image_named(e->options->images, e->options->n_images, port->name);
    om_mil_type type = type_of(port->value);
    type.dtype = image ? om_mil_dtype_of(OM_F32) : type.dtype;
    om_mil_var *var = need(e, om_mil_add_var(e->program, e->function, om_feature_name(port), &type));
    need(e, OM_APPEND(&e->program->arena, &e->function->body.inputs, var) ? var : NULL);
    if (image)
        var = preprocess(e, var, &type, image);
    om_set_var(e, port->value, type.dtype->dtype == om_dtype_of(port->value) ? var : cast(e, var, port->value));
    om_note_axes(e, port->value);
}

static void emit_op(om_emitter *e, om_value op, const char *name)
{
    if (op->kind == OM_LSTM || op->kind == OM_RECURRENT) {
        om_set_var(e, op, om_emit_recurrence(e, op));
        return;
    }
    om_mil_type type = type_of(op);
    om_emit_arguments(e, op);
    om_set_var(e, op, om_finish_op(e, name || !om_is_compressed(op) ? name : om_weight_name(e, op), &type));
    if (!e->block)
        om_note_axes(e, op);
}

om_mil_var *om_emit_expression(om_emitter *e, om_value value)
{
    if (var_of(e, value) || om_is_leaf(value))
        return om_emit_value(e, value);
    for (int i = 0; i < value->n_in; i++)
        if (!om_is_leaf(value->in[i]))
            om_emit_expression(e, value->in[i]);
    emit_op(e, value, NULL);
    return var_of(e, value);
}

static void emit_body(om_emitter *e, const om_schedule *schedule, const char **names)
{
    om_graph *g = e->g;
    for (int i = 0; i < g->inputs.count && !om_failed(g); i++)
        if (g->inputs.at[i].route == OM_ROUTE_PROGRAM)
            (g->inputs.at[i].is_state ? om_declare_state : emit_input)(e, &g->inputs.at[i]);
    om_plan_states(e, schedule);
    int n_outputs = g->outputs.count - om_count_states(g);
    for (int i = 0; i < n_outputs; i++)
        if (g->outputs.at[i].route == OM_ROUTE_PROGRAM && !om_is_classified(e->options, &g->outputs.at[i]))
            names[g->outputs.at[i].value->id] = om_feature_name(&g->outputs.at[i]);

    for (int i = 0; i < schedule->count && !om_failed(g); i++) {
        om_value op = schedule->at[i];
        g->origin = op->origin;
        if (op->kind != OM_INPUT && !om_is_leaf(op) && (!var_of(e, op) || names[op->id]))
            emit_op(e, op, names[op->id]);
        om_emit_state_ops(e, schedule, i);
    }
    g->origin = NULL;

    for (int i = 0; i < n_outputs; i++) {
        if (g->outputs.at[i].route != OM_ROUTE_PROGRAM)
            continue;
        om_mil_var *var = om_emit_value(e, g->outputs.at[i].value);
        if (om_is_classified(e->options, &g->outputs.at[i]))
            om_emit_classify(e, var, om_feature_name(&g->outputs.at[i]));
        else
            need(e, OM_APPEND(&e->program->arena, &e->function->body.outputs, var) ? var : NULL);
    }
}

/* The schedule of the outputs that cross as features. Others, such as constants, are the host's to give. */
static om_schedule schedule_features(om_graph *g)
{
    om_port *ports = g->outputs.at;
    int count = g->outputs.count;
    om_port *features = OM_GRAPH_NEW(g, om_port, count);
    if (!features)
        return (om_schedule){0};
    g->outputs.at = features;
    g->outputs.count = 0;
    for (int i = 0; i < count; i++)
        if (ports[i].route == OM_ROUTE_PROGRAM)
            features[g->outputs.count++] = ports[i];
    om_schedule schedule = om_schedule_create(g);
    g->outputs.at = ports;
    g->outputs.count = count;
    return schedule;
}

static void emit_function(om_emitter *e, const char *name)
{
    om_graph *g = e->g;
    g->origin = NULL;
    e->function = need(e, om_mil_add_function(e->program, name, e->options->target.ios));
    e->prefix = choose_prefix(e);

    e->n_expressions = om_expression_count(g);
    e->axes = OM_GRAPH_NEW(g, om_emitted_axis, e->n_expressions);
    const char **names = OM_GRAPH_NEW(g, const char *, om_op_count(g));
    om_schedule schedule = schedule_features(g);
    if (e->function && names)
        emit_body(e, &schedule, names);
    om_schedule_free(&schedule);
}

om_status om_mil_emit(om_mil_program *program, om_blobs *blobs, om_graph *g, const om_write_options *options,
                      const char *name, om_error *error)
{
    emit_function(&(om_emitter){.g = g, .options = options, .program = program, .blobs = blobs}, name);
    return om_graph_status(g, error);
}

bool om_coreml_computes_sizes(om_graph *g, const om_target *target, const om_origin **first)
{
    om_mil_program program = {0};
    om_blobs blobs = {0};
    om_emitter e = {.g = g, .options = &(om_write_options){.target = *target}, .program = &program, .blobs = &blobs};
    if (om_symbol_count(g))
        emit_function(&e, "main");
    om_arena_free(&blobs.arena);
    om_arena_free(&program.arena);
    *first = e.first_to_compute;
    return e.computes_sizes;
}
