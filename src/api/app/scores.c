#include "api/app/scores.h"

#include <string.h>

#include "api/app/padded_ports.h"
#include "api/format.h"
#include "coreml/description.h"
#include "passes/pass.h"

static om_value before_moves(om_value value)
{
    while (value->n_in == 1 && (om_has_flag(value, OM_MOVES) || value->kind == OM_CAST))
        value = value->in[0];
    return value;
}

/* A softmax or a sigmoid, also if it is quantised, which can pass 1 by a step, or spelled out. */
bool om_is_probability(om_graph *g, om_value value)
{
    om_range range = om_range_of(g, value);
    om_value op = before_moves(value);
    if ((range.low >= 0 && range.high <= 1.01) || op->kind == OM_EXP)
        return true;
    om_value divisor = op->kind == OM_REAL_DIV ? before_moves(op->in[1]) : NULL;
    return divisor && divisor->kind == OM_REDUCE_SUM && divisor->in[0] == op->in[0];
}

static bool has_a_score_each(const om_app *app, const om_port *port)
{
    return om_is_float(port->type.dtype) && om_type_count(&port->type) == app->labels.count;
}

/* Scores [1, classes, height, width], or the classes themselves. */
static bool is_a_map(const om_app *app, const om_port *port)
{
    const om_type *type = &port->type;
    if (om_is_float(type->dtype))
        return type->rank == 4 && type->dim[0] == 1 && type->dim[1] == app->labels.count;
    return type->rank >= 2 && om_type_count(type) == type->dim[type->rank - 2] * type->dim[type->rank - 1];
}

static void refuse_count(const om_app *app, om_graph *g, const om_port *port)
{
    const om_type *type = &port->type;
    bool segments = app->task == OM_TASK_SEGMENT, is_map = type->rank == 4 && type->dim[2] * type->dim[3] > 1;
    int64_t classes = segments && is_map ? type->dim[1] : om_type_count(type);
    const char *remedy = "give one label for each class, in the model's order";
    if (!om_is_float(type->dtype))
        remedy = "name the float scores that it is made from with --outputs";
    else if (is_map && !segments && type->dim[1] == app->labels.count)
        remedy = "for a class at each pixel, add --segmenter";
    else if (type->rank > 1 && type->dim[0] > 1)
        remedy = "Core ML takes one picture or text at a time, so give the batch the size 1";
    else if (g->outputs.count > 1)
        remedy = "give one label for each class, or choose another output with --outputs";
    om_fail(g, OM_BAD_OPTION, "%s has %s, but output '%s' is %s, with %s; %s", app->labels_source,
            om_spell_count(app->labels.count, "label").text, port->name, om_type_spell(type).text,
            om_spell_count(classes, "score").text, remedy);
}

/* The one output that fits the labels. NULL, with the error recorded, if there is none. */
static om_port *find_scores(const om_app *app, om_graph *g, bool (*fits)(const om_app *, const om_port *))
{
    om_port *found = NULL;
    for (om_port *port = g->outputs.at; port < OM_END(g->outputs); port++) {
        if (om_find_image(app->image_outputs, port->name) || !fits(app, port))
            continue;
        if (found)
            om_fail(g, OM_BAD_OPTION, "the labels fit both '%s' and '%s'; choose one with --outputs", found->name,
                    port->name);
        found = port;
    }
    if (!found)
        refuse_count(app, g, g->outputs.at);
    return om_failed(g) ? NULL : found;
}

void om_finish_classifier(om_app *app, om_graph *g)
{
    om_port *port = find_scores(app, g, has_a_score_each);
    if (!port || !om_require_unpadded(g, port, port->type.rank, "a classifier"))
        return;
    if (!app->settled) {
        app->scores = om_arena_printf(&app->job->arena, "%s", port->name);
        app->adds_softmax = !om_is_probability(g, port->value);
    }
    if (!app->scores)
        om_out_of_memory(g);
    om_value scores = om_cast(g, port->value, OM_F32);
    if (app->adds_softmax || om_count(scores) != om_dim(scores, -1))
        scores = om_reshape(g, scores, OM_INTS(1, om_count(scores)));
    if (app->adds_softmax && app->labels.count == 1)
        om_fail(g, OM_BAD_OPTION, "a softmax of the one score in '%s' is always 1; convert it without --labels",
                port->name);
    om_replace_output(port, app->adds_softmax ? om_softmax(g, scores, -1) : scores);
}

/* Xcode's preview wants the class of each pixel, as integers [height, width]. */
void om_finish_segmenter(const om_app *app, om_graph *g)
{
    om_port *port = find_scores(app, g, is_a_map);
    if (!port)
        return;
    om_value classes = port->value;
    if (om_is_float(om_dtype_of(classes)))
        classes = om_arg_reduce(g, OM_REDUCE_ARGMAX, classes, 1, false);
    while (om_rank(classes) > 2)
        classes = om_squeeze(g, classes, 0);
    om_replace_picture(g, port, om_cast(g, classes, OM_I32), "--segmenter");
}
