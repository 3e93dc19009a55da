/* Judges a template: it is built at a variant's shapes, in that variant's graph, and their outputs are compared. */
#include "passes/template.h"

#include "passes/fingerprint.h"
#include "passes/pass.h"

#define OP_VARIES "the work that it does depends on the sizes"

typedef struct judge {
    const om_template *t;
    om_graph *g;
    om_schedule schedule; /* the variant's own */
    om_map by_digest;     /* positions in it */
    om_fingerprints prints;
    om_value *built; /* by the id of the template's op */
} judge;

/* A weight that is computed as it is written must be the variant's own. NULL if it is not. */
static om_value import(judge *j, om_value leaf)
{
    int at = om_map_get(&j->by_digest, &leaf->digest, sizeof leaf->digest);
    return at >= 0 ? j->schedule.at[at] : leaf->kind == OM_CONST ? om_const_view(j->g, leaf->weight) : NULL;
}

static om_value build_axes(om_graph *g, om_value x, const om_form *form)
{
    om_ints kept = om_without_axes(om_shape(x), form->axes.dropped);
    return om_reshape(g, x, om_with_unit_axes(kept, form->axes.added));
}

/* Bounds that would have to be clamped are refused, since Core ML may not clamp them. */
static om_value build_slice(om_graph *g, om_value x, const om_bounds *b)
{
    om_ints begin = b->begin;
    om_ints size = {0};
    for (int i = 0; i < om_rank(x); i++) {
        int64_t n = om_dim(x, i);
        int64_t stride = b->strides.at[i];
        int64_t end = b->end.at[i] + (b->end.at[i] < 0 ? n : 0);
        begin.at[i] += begin.at[i] < 0 ? n : 0;
        if (begin.at[i] < 0 || end < 0 || end > n)
            return NULL;
        if (b->to_end.at[i])
            end = stride > 0 ? n : -1;
        om_push(&size, OM_MAX((end - begin.at[i] + stride + (stride > 0 ? -1 : 1)) / stride, 0));
    }
    return om_slice(g, x, begin, size, b->strides);
}

static om_value build_broadcast(judge *j, const om_form *form)
{
    om_value x = om_is_leaf(form->source) ? import(j, form->source) : j->built[form->source->id];
    om_ints reps = form->broadcast.reps;
    for (int i = 0; i < reps.count; i++) {
        om_axis_of like = form->broadcast.like[i];
        reps.at[i] = like.value ? om_dim(j->built[like.value->id], like.axis) : reps.at[i];
    }
    return om_tile(j->g, x, reps);
}

static om_value build_on_operands(judge *j, om_value op, const om_form *form)
{
    om_graph *g = j->g;
    om_attrs attr = *op->attr;
    om_value *in = OM_GRAPH_NEW(g, om_value, op->n_in);
    if (!in)
        return NULL;
    /* The builder would take away the broadcasts that legalisation spells out for a select, or that made a constant. */
    bool verbatim = op->kind == OM_SELECT;
    for (int i = 0; i < op->n_in; i++) {
        in[i] = j->built[op->in[i]->id];
        verbatim |= om_is_elementwise(op) && op->in[i]->known && j->t->forms[op->in[i]->id]->varying;
    }
    if (form->kind == OM_FORM_RESHAPE)
        return om_reshape(g, in[0], om_open_shape(op, form->varying));
    if (form->kind == OM_FORM_AXES)
        return build_axes(g, in[0], form);
    if (form->kind == OM_FORM_FLATTEN)
        return om_reshape(g, in[0], OM_INTS(om_ints_product(om_ints_part(om_shape(in[0]), 0, form->flatten_at)), -1));
    if (form->kind == OM_FORM_SLICE)
        return build_slice(g, in[0], &form->slice);
    if (form->kind == OM_FORM_WINDOW)
        attr.pad = form->window.same ? om_same_padding(op, in[0]) : form->window.pad;
    return (verbatim ? om_build_verbatim : om_build)(g, op->kind, in, op->n_in, &attr);
}

static om_value build(judge *j, om_value op)
{
    const om_form *form = j->t->forms[op->id];
    if (op->kind == OM_INPUT)
        return j->g->inputs.at[op->attr->index].value;
    if (form->kind == OM_FORM_BROADCAST)
        return build_broadcast(j, form);
    if (form->kind == OM_FORM_BLOCKS)
        return om_move_blocks(j->g, j->built[form->source->id], OM_INTS(form->blocks.size, form->blocks.size),
                              form->blocks.place, form->blocks.into_image);
    return om_is_leaf(op) ? import(j, op) : build_on_operands(j, op, form);
}

static bool has_declared_type(const judge *j, om_value op, om_value built)
{
    om_type type = op->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (om_has_axis(j->t->forms[op->id]->varying, axis))
            type.dim[axis] = OM_MAX(om_dim(built, axis), 1);
    return om_type_equal(&type, &built->type);
}

static bool is_same(judge *j, om_value a, om_value b)
{
    return om_digest_equal(om_fingerprint(&j->prints, a), om_fingerprint(&j->prints, b));
}

static bool variant_has(judge *j, om_value value)
{
    for (int i = 0; i < j->schedule.count; i++)
        if (is_same(j, value, j->schedule.at[i]))
            return true;
    return false;
}

/* Blames the first of the template's `count` first ops whose result the variant lacks, or else `suspect`. */
static om_status explain(judge *j, int count, om_value suspect, om_error *error)
{
    if (j->g->error.status == OM_NO_MEMORY)
        return om_graph_status(j->g, error);
    for (int i = 0; i < count; i++) {
        om_value op = j->t->order[i];
        if (op->known || op->kind == OM_RESHAPE || op->kind == OM_TRANSPOSE || variant_has(j, j->built[op->id]))
            continue;
        suspect = op;
        for (int k = 0; k < op->n_in; k++)
            if (op->in[k]->known && j->built[op->in[k]->id] && !variant_has(j, j->built[op->in[k]->id]))
                return om_blame(op, OM_CONSTANT_VARIES, error);
        break;
    }
    return om_blame(suspect, suspect->known ? OM_CONSTANT_VARIES : OP_VARIES, error);
}

/* The host serves a port that is no feature, but a file has only its record of an empty output's shape. */
static om_status compare_routes(const om_port *ports, const om_port *others, int count, bool outputs, om_error *error)
{
    for (int i = 0; i < count; i++) {
        const om_port *port = &ports[i];
        bool crosses = port->route == OM_ROUTE_PROGRAM;
        bool keeps_shape =
            (outputs && port->route == OM_ROUTE_NONE) || (crosses && port->type.rank > OM_COREML_MAX_RANK);
        const char *side = outputs ? "output" : "input";
        if (crosses != (others[i].route == OM_ROUTE_PROGRAM))
            return om_error_set(error, OM_UNSUPPORTED, "%s '%s' is empty or not needed at some sizes", side,
                                port->name);
        if (port->type.rank != others[i].type.rank || (keeps_shape && !om_same_shape(&port->type, &others[i].type)))
            return om_error_set(error, OM_UNSUPPORTED, "%s '%s' is %s here and %s there, and Core ML has no such range",
                                side, port->name, om_type_spell(&others[i].type).text, om_type_spell(&port->type).text);
    }
    return OM_OK;
}

static om_status compare(judge *j, om_error *error)
{
    const om_template *t = j->t;
    om_graph *g = j->g;
    for (int i = 0; i < j->schedule.count; i++) {
        om_value op = j->schedule.at[i];
        om_fingerprint(&j->prints, op);
        if (op->known && !om_map_put(&g->arena, &j->by_digest, &op->digest, sizeof op->digest, i))
            om_out_of_memory(g);
    }
    OM_TRY(om_graph_status(g, error));
    for (int i = 0; i < t->count; i++) {
        om_value op = t->order[i];
        om_value built = j->built[op->id] = build(j, op);
        if (!built || om_failed(g) || !has_declared_type(j, op, built))
            return explain(j, i, op, error);
        om_fingerprint(&j->prints, built);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        const om_port *port = &g->outputs.at[i];
        om_value op = t->graph->outputs.at[i].value;
        if (port->route == OM_ROUTE_PROGRAM &&
            (!om_type_equal(&j->built[op->id]->type, &port->value->type) || !is_same(j, j->built[op->id], port->value)))
            return explain(j, t->count, op, error);
    }
    return om_graph_status(g, error);
}

om_status om_template_fits(const om_template *t, om_graph *variant, om_error *error)
{
    const om_graph *own = t->graph;
    OM_TRY(compare_routes(own->inputs.at, variant->inputs.at, own->inputs.count, false, error));
    OM_TRY(compare_routes(own->outputs.at, variant->outputs.at, own->outputs.count, true, error));
    judge j = {.t = t, .g = variant, .schedule = om_schedule_create(variant), .prints = {variant, &t->weights}};
    j.built = OM_GRAPH_NEW(variant, om_value, t->id_count);
    om_status status = j.built ? compare(&j, error) : om_graph_status(variant, error);
    om_schedule_free(&j.schedule);
    return status;
}
