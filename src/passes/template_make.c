/* Guesses a template. The samples are walked in step from their outputs, which gives each op of the first its twins in
 * the others. The twins show which sizes vary, and how. */
#include "passes/template.h"

#include <stdlib.h>

#include "ir/window.h"
#include "passes/fingerprint.h"
#include "passes/view.h"

enum { LONGEST_CHAIN = 2 * OM_MAX_RANK + 4 };

typedef om_value twins[OM_MAX_SAMPLES]; /* NULL where a sample has no such op */

typedef struct maker {
    om_graph *g;
    int n_samples;
    om_schedule schedule;
    twins *twins; /* by id */
    om_form **forms;
    om_fingerprints prints;
    int position; /* in the schedule, of the op that is getting its form */
} maker;

static bool is_alike(om_value a, om_value b)
{
    return om_rank(a) == om_rank(b) && a->known == b->known &&
           (om_is_leaf(a) || om_is_leaf(b) ? a->known : a->kind == b->kind && a->n_in == b->n_in);
}

static om_value before_layouts(om_value value)
{
    while (om_is_layout(value))
        value = value->in[0];
    return value;
}

static void pair(maker *m, int sample, om_value op, om_value twin)
{
    if (!is_alike(op, twin)) {
        op = before_layouts(op);
        twin = before_layouts(twin);
    }
    if (is_alike(op, twin) && !m->twins[op->id][sample])
        m->twins[op->id][sample] = twin;
}

static void pair_ports(maker *m, int sample, const om_port *ports, const om_port *others, int count)
{
    for (int i = 0; i < count; i++)
        if (ports[i].route == OM_ROUTE_PROGRAM && others[i].route == OM_ROUTE_PROGRAM)
            pair(m, sample, ports[i].value, others[i].value);
}

static void find_twins(maker *m, int sample, const om_graph *other)
{
    pair_ports(m, sample, m->g->inputs.at, other->inputs.at, other->inputs.count);
    pair_ports(m, sample, m->g->outputs.at, other->outputs.at, other->outputs.count);
    for (int i = m->schedule.count - 1; i >= 0; i--) {
        om_value op = m->schedule.at[i];
        om_value twin = m->twins[op->id][sample];
        for (int k = 0; twin && !om_is_leaf(op) && !om_is_leaf(twin) && k < op->n_in; k++)
            pair(m, sample, op->in[k], twin->in[k]);
    }
}

static om_value twin_of(const maker *m, om_value op, int sample)
{
    return op->id < m->schedule.id_count ? m->twins[op->id][sample] : NULL;
}

static unsigned varying_axes(const maker *m, om_value op)
{
    unsigned axes = 0;
    for (int s = 1; s < m->n_samples; s++)
        for (int axis = 0; twin_of(m, op, s) && axis < om_rank(op); axis++)
            axes |= (unsigned)(om_dim(twin_of(m, op, s), axis) != om_dim(op, axis)) << axis;
    return axes;
}

/* Whether two axes, of which the first varies, have one size in every sample. */
static bool vary_together(const maker *m, om_axis_of a, om_axis_of b)
{
    for (int s = 0; s < m->n_samples; s++) {
        om_value x = twin_of(m, a.value, s);
        om_value y = twin_of(m, b.value, s);
        if (x && y && om_dim(x, a.axis) != om_dim(y, b.axis))
            return false;
    }
    return om_has_axis(varying_axes(m, b.value), b.axis);
}

/* A bit for each axis that is 1 in every sample. */
static unsigned unit_axes(const maker *m, om_value op)
{
    unsigned axes = 0;
    for (int axis = 0; axis < om_rank(op); axis++)
        axes |= (unsigned)(om_dim(op, axis) == 1) << axis;
    return axes & ~varying_axes(m, op);
}

static bool form_axes(const maker *m, om_value op, om_form *form)
{
    form->kind = OM_FORM_AXES;
    form->axes.dropped = unit_axes(m, op->in[0]);
    form->axes.added = unit_axes(m, op);
    return om_ints_equal(om_without_axes(om_shape(op->in[0]), form->axes.dropped),
                         om_without_axes(om_shape(op), form->axes.added));
}

static bool form_flatten(om_value op, om_form *form)
{
    form->kind = OM_FORM_FLATTEN;
    for (form->flatten_at = 1; om_rank(op) == 2 && form->flatten_at < om_rank(op->in[0]); form->flatten_at++)
        if (om_ints_product(om_ints_part(om_shape(op->in[0]), 0, form->flatten_at)) == om_dim(op, 0))
            return true;
    return false;
}

/* A 0 that copies a size is no way out: Apple's type inference takes it for an empty axis. */
static bool form_reshape(const maker *m, om_value op, om_form *form)
{
    if (__builtin_popcount(form->varying) > 1)
        return form_axes(m, op, form) || form_flatten(op, form);
    form->kind = OM_FORM_RESHAPE;
    return true;
}

static bool moves_blocks_of(maker *m, om_value op, om_value x, om_form *form)
{
    bool into_image = om_dim(op, 2) > om_dim(x, 2);
    om_value fine = into_image ? op : x;
    om_value coarse = into_image ? x : op;
    int64_t size = om_dim(fine, 2) / om_dim(coarse, 2);
    if (om_rank(x) != 4 || size < 2 || om_dim(x, 0) != om_dim(op, 0) || om_dim(fine, 2) != size * om_dim(coarse, 2) ||
        om_dim(fine, 3) != size * om_dim(coarse, 3))
        return false;
    for (om_block_place place = OM_BLOCKS_BEFORE_CHANNELS; place <= OM_BLOCKS_AFTER_CHANNELS; place++) {
        om_value moved = om_move_blocks(m->g, x, OM_INTS(size, size), place, into_image);
        if (om_digest_equal(om_fingerprint(&m->prints, moved), om_fingerprint(&m->prints, op))) {
            *form = (om_form){OM_FORM_BLOCKS, form->varying, .source = x, .blocks = {place, into_image, size}};
            return true;
        }
    }
    return false;
}

/* Whether the reshape ends a chain that is a pixel shuffle or one of its kin. */
static bool form_blocks(maker *m, om_value op, om_form *form)
{
    om_value x = op;
    for (int i = 0; i < LONGEST_CHAIN && om_rank(op) == 4 && om_is_float(om_dtype_of(op)) && om_is_layout(x); i++) {
        x = x->in[0];
        if (moves_blocks_of(m, op, x, form))
            return true;
    }
    return false;
}

/* A bound that moves with the size is taken to keep its distance from the end. */
static void form_slice(const maker *m, om_value op, om_form *form)
{
    om_bounds own = om_bounds_of(op);
    form->kind = OM_FORM_SLICE;
    form->slice = own;
    om_value twin = twin_of(m, op, 1);
    om_bounds other = twin ? om_bounds_of(twin) : own;
    for (int i = 0; i < om_rank(op); i++) {
        if (other.begin.at[i] != own.begin.at[i])
            form->slice.begin.at[i] -= om_dim(op->in[0], i);
        if (other.end.at[i] != own.end.at[i] && !own.to_end.at[i])
            form->slice.end.at[i] -= om_dim(op->in[0], i);
    }
}

static bool is_padded_same(const maker *m, om_value op)
{
    for (int s = 0; s < m->n_samples; s++) {
        om_value twin = twin_of(m, op, s);
        if (twin && !om_ints_equal(twin->attr->pad, om_same_padding(twin, twin->in[0])))
            return false;
    }
    return true;
}

/* Padding that varies is either "same" or what rounds a pool's size up, for which the widest serves every size. */
static void form_window(const maker *m, om_value op, om_form *form)
{
    form->kind = OM_FORM_WINDOW;
    form->window.pad = op->attr->pad;
    bool varies = false;
    for (int s = 1; s < m->n_samples; s++) {
        om_value twin = twin_of(m, op, s);
        for (int i = 0; twin && i < op->attr->pad.count; i++) {
            varies |= twin->attr->pad.at[i] != op->attr->pad.at[i];
            form->window.pad.at[i] = OM_MAX(form->window.pad.at[i], twin->attr->pad.at[i]);
        }
    }
    form->window.same = varies && is_padded_same(m, op);
}

static bool find_axis(const maker *m, om_axis_of wanted, om_value value, om_axis_of *out)
{
    for (*out = (om_axis_of){value, 0}; out->axis < om_rank(value); out->axis++)
        if (vary_together(m, wanted, *out))
            return true;
    return false;
}

/* An input's axis of the wanted size, or else that of the latest op that has one. */
static bool find_like(const maker *m, om_axis_of wanted, om_axis_of *out)
{
    for (int i = 0; i < m->g->inputs.count; i++)
        if (m->g->inputs.at[i].route == OM_ROUTE_PROGRAM && find_axis(m, wanted, m->g->inputs.at[i].value, out))
            return true;
    for (int i = m->position - 1; i >= 0; i--) {
        om_value value = m->schedule.at[i];
        if (!value->known && !om_is_layout(value) && find_axis(m, wanted, value, out))
            return true;
    }
    return false;
}

/* A constant that varies is taken to repeat its first slice. */
static bool form_broadcast(maker *m, om_value op, om_form *form)
{
    bool is_tile = op->kind == OM_TILE;
    unsigned grown = form->varying & ~(is_tile ? varying_axes(m, op->in[0]) : 0);
    form->kind = OM_FORM_BROADCAST;
    form->source = is_tile ? op->in[0] : op;
    form->broadcast.reps = is_tile ? op->attr->reps : om_ints_fill(om_rank(op), 1);
    for (int axis = 0; axis < om_rank(op); axis++) {
        if (!om_has_axis(grown, axis))
            continue;
        if (om_is_leaf(form->source))
            form->source = om_narrow(m->g, form->source, axis, 0, 1);
        form->broadcast.reps.at[axis] = 1;
        if (om_dim(form->source, axis) != 1 || !find_like(m, (om_axis_of){op, axis}, &form->broadcast.like[axis]))
            return false;
    }
    if (om_is_leaf(form->source))
        form->source = om_materialise(m->g, form->source);
    return true;
}

/* Apple's type inference gives a slice of an unknown axis a size only if that is plainly 1. */
static bool plainly_takes_one(om_value op, const om_bounds *b, int axis)
{
    int64_t begin = b->begin.at[axis];
    return om_dim(op, axis) == 1 && (b->to_end.at[axis] ? begin == -1 : begin >= 0 && b->end.at[axis] >= 0);
}

static unsigned pinned_axes(const maker *m, om_value op, const om_form *form)
{
    bool slices = form->kind == OM_FORM_SLICE;
    unsigned axes = slices || form->kind == OM_FORM_WINDOW ? varying_axes(m, op->in[0]) & ~form->varying : 0;
    for (int axis = 0; slices && axis < om_rank(op); axis++)
        axes &= ~((unsigned)plainly_takes_one(op, &form->slice, axis) << axis);
    return op->kind == OM_CONV ? axes & ~(1U << 1) : axes;
}

/* A broadcast is an op, and Core ML wants a layer's parameters as constants. */
static bool has_varying_parameter(const maker *m, om_value op)
{
    bool is_layer = op->kind == OM_LINEAR || op->kind == OM_CONV || op->kind == OM_CONV_TRANSPOSE ||
                    op->kind == OM_LAYER_NORM || op->kind == OM_INSTANCE_NORM || op->kind == OM_GATHER_ND ||
                    op->kind == OM_DEQUANTIZE;
    for (int i = op->kind != OM_DEQUANTIZE; is_layer && !om_is_leaf(op) && i < op->n_in; i++)
        if (op->in[i]->known && varying_axes(m, op->in[i]))
            return true;
    return false;
}

/* Why `op` has no form, or NULL. */
static const char *choose_form(maker *m, om_value op, om_form *form)
{
    form->varying = varying_axes(m, op);
    bool grows = op->kind == OM_TILE ? form->varying & ~varying_axes(m, op->in[0]) : om_is_leaf(op) && form->varying;
    if (grows) {
        if (!form_broadcast(m, op, form))
            return op->known ? OM_CONSTANT_VARIES
                             : "it repeats its operand a number of times that depends on the sizes";
    } else if (form->varying && op->kind == OM_RESHAPE) {
        if (!form_blocks(m, op, form) && !form_reshape(m, op, form))
            return "it reshapes to two sizes that both vary, and Core ML works out only one";
    } else if (om_is(op, OM_SLICE)) {
        form_slice(m, op, form);
    } else if (!op->known && om_has_window(op)) {
        form_window(m, op, form);
    }
    form->pinned = pinned_axes(m, op, form);
    if (form->pinned && __builtin_popcount(form->varying) > 1)
        return "it cuts an axis that varies to a fixed size while two others vary, and Core ML loses track of that";
    return has_varying_parameter(m, op) ? OM_CONSTANT_VARIES : NULL;
}

static void require(maker *m, om_value value)
{
    if (value && value->id < m->schedule.id_count && !m->forms[value->id])
        m->forms[value->id] = OM_GRAPH_NEW(m->g, om_form, 1);
}

static void require_operands(maker *m, om_value op, const om_form *form)
{
    for (int i = 0; i < op->n_in && !form->source && !om_is_leaf(op); i++)
        require(m, op->in[i]);
    if (form->source && !om_is_leaf(form->source))
        require(m, form->source);
    for (int i = 0; i < om_rank(op) && form->kind == OM_FORM_BROADCAST; i++)
        require(m, form->broadcast.like[i].value);
}

/* Readers come first, since a form may pass over ops. Of the ops without a form, the earliest is blamed. */
static om_status choose_forms(maker *m, om_error *error)
{
    om_status status = OM_OK;
    for (int i = 0; i < m->g->outputs.count; i++)
        if (m->g->outputs.at[i].route == OM_ROUTE_PROGRAM)
            require(m, m->g->outputs.at[i].value);
    for (m->position = m->schedule.count - 1; m->position >= 0 && !om_failed(m->g); m->position--) {
        om_value op = m->schedule.at[m->position];
        if (op->kind == OM_INPUT)
            require(m, op);
        om_form *form = m->forms[op->id];
        if (!form)
            continue;
        const char *obstacle = choose_form(m, op, form);
        if (obstacle)
            status = om_blame(op, obstacle, error);
        else
            require_operands(m, op, form);
    }
    OM_TRY(om_graph_status(m->g, error));
    return status;
}

/* Such a feature has merged axes, and a file records only one way to part them. */
static om_status check_ranks(const maker *m, const om_port *ports, int count, om_error *error)
{
    for (const om_port *port = ports; port < ports + count; port++)
        if (port->route == OM_ROUTE_PROGRAM && port->type.rank > OM_COREML_MAX_RANK && varying_axes(m, port->value))
            return om_error_set(error, OM_UNSUPPORTED, "'%s' has %d axes, and only one with up to %d can vary",
                                port->name, port->type.rank, OM_COREML_MAX_RANK);
    return OM_OK;
}

static om_status make(maker *m, om_graph *const *samples, om_template *out, om_error *error)
{
    om_graph *g = m->g;
    om_value *order = OM_GRAPH_NEW(g, om_value, m->schedule.count);
    m->forms = OM_GRAPH_NEW(g, om_form *, m->schedule.id_count);
    OM_TRY(om_graph_status(g, error));
    for (int i = 0; i < m->schedule.count; i++)
        m->twins[m->schedule.at[i]->id][0] = m->schedule.at[i];
    for (int s = 1; s < m->n_samples; s++)
        find_twins(m, s, samples[s]);
    for (int i = 0; i < m->schedule.count; i++)
        om_fingerprint(&m->prints, m->schedule.at[i]);
    OM_TRY(check_ranks(m, g->inputs.at, g->inputs.count, error));
    OM_TRY(check_ranks(m, g->outputs.at, g->outputs.count, error));
    OM_TRY(choose_forms(m, error));

    *out = (om_template){
        .graph = g, .id_count = m->schedule.id_count, .order = order, .forms = (const om_form **)m->forms};
    for (int inputs = 1; inputs >= 0; inputs--)
        for (int i = 0; i < m->schedule.count; i++)
            if (m->forms[m->schedule.at[i]->id] && (m->schedule.at[i]->kind == OM_INPUT) == inputs)
                order[out->count++] = m->schedule.at[i];
    for (int i = 0; i < out->count; i++)
        if (om_is_leaf(order[i]) && !m->forms[order[i]->id]->varying &&
            !om_map_put(&g->arena, &out->weights, &order[i]->digest, sizeof order[i]->digest, i))
            return om_no_memory(error);
    return OM_OK;
}

om_status om_template_make(om_graph *const *samples, int count, om_template *out, om_error *error)
{
    maker m = {.g = samples[0], .n_samples = count, .prints = {samples[0]}};
    m.schedule = om_schedule_create(m.g);
    m.twins = calloc((size_t)m.schedule.id_count, sizeof *m.twins);
    om_status status = m.twins ? make(&m, samples, out, error) : om_no_memory(error);
    free(m.twins);
    om_schedule_free(&m.schedule);
    return status;
}
