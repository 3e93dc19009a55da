/* Walks the symbolic graph, and gives each op to its padding rule. */
#include "passes/padding/padding.h"

#include <stdlib.h>

#include "ir/count.h"
#include "ir/print.h"
#include "passes/padding/padded.h"

/* Any other op is elementwise, or gets no padding. */
static om_padding_rule *const rules[OM_KIND_COUNT] = {
    [OM_RESHAPE] = om_pad_reshape,
    [OM_TRANSPOSE] = om_pad_transpose,
    [OM_SLICE] = om_pad_slice,
    [OM_CONCAT] = om_pad_concat,
    [OM_TILE] = om_pad_tile,
    [OM_PAD] = om_pad_pad,
    [OM_GATHER] = om_pad_gather,
    [OM_GATHER_ALONG_AXIS] = om_pad_gather_along_axis,
    [OM_SCATTER] = om_pad_scatter,
    [OM_SCATTER_ALONG_AXIS] = om_pad_scatter_along_axis,
    [OM_REDUCE_ARGMAX] = om_pad_ordering,
    [OM_REDUCE_ARGMIN] = om_pad_ordering,
    [OM_ARGSORT] = om_pad_ordering,
    [OM_CUMSUM] = om_pad_along_axis,
    [OM_SOFTMAX] = om_pad_along_axis,
    [OM_LAYER_NORM] = om_pad_norm,
    [OM_INSTANCE_NORM] = om_pad_norm,
    [OM_LINEAR] = om_pad_linear,
    [OM_MATMUL] = om_pad_matmul,
    [OM_ATTENTION] = om_pad_attention,
    [OM_RECURRENT] = om_pad_recurrence,
    [OM_RESULT] = om_pad_result,
    [OM_SIZES_VALUE] = om_pad_sizes,
    [OM_IOTA] = om_pad_iota,
    [OM_NON_ZERO] = om_pad_non_zero,
    [OM_RANDOM] = om_pad_random,
};

static om_padding_rule *rule_for(om_value op)
{
    switch (om_access_of(op)) {
    case OM_ACCESS_ELEMENTWISE:
        return om_pad_elementwise;
    case OM_ACCESS_REDUCTION:
        return om_pad_reduction;
    case OM_ACCESS_WINDOW:
        return om_pad_window;
    default:
        return rules[op->kind];
    }
}

/* The axes of an operand that the op's rule takes no padding in. */
static unsigned rigid_axes(om_value op, int operand)
{
    if (op->kind == OM_ATTENTION)
        return operand < 2 ? 1U << (om_rank(op) - 1) : 0;
    if (op->kind == OM_LINEAR)
        return operand ? OM_ALL_AXES : 1U << (om_rank(op) - 1);
    if (op->kind == OM_RECURRENT)
        return operand % 3 ? OM_ALL_AXES : 1U << 2;
    if (om_access_of(op) == OM_ACCESS_WINDOW)
        return operand ? OM_ALL_AXES : op->n_in > 1 ? 1U << 1 : 0;
    return rule_for(op) ? 0 : OM_ALL_AXES;
}

/* The guard that this records says that the program serves one size. */
static om_padded without_padding(om_padder *p, om_padded x, unsigned axes)
{
    for (int axis = 0; axis < om_rank(x.value); axis++) {
        if (!om_has_axis(axes & om_padded_axes(&x), axis))
            continue;
        om_layout full = om_dense_for(om_fixed(om_pin(x.axes[axis].size)));
        x = om_arrange(p, x, axis, full);
        x.axes[axis] = full;
    }
    return x;
}

static om_padded unpadded(om_value value)
{
    om_padded x = {value};
    for (int axis = 0; axis < om_rank(value); axis++)
        x.axes[axis] = om_dense_for(om_size_of(value, axis));
    return x;
}

/* An axis that the op's type says is fixed has no padding, and a dense one has the size in the op's own words. */
static om_padded settled(om_padder *p, om_value op, om_padded x)
{
    for (int axis = 0; axis < om_rank(op) && op->kind != OM_RECURRENT && !om_failed(p->g); axis++) {
        om_size size = om_size_of(op, axis);
        if (om_size_low(size) == om_size_high(size) || x.axes[axis].capacity < om_size_low(size))
            x = om_arrange(p, x, axis, om_dense_for(size));
        if (x.axes[axis].kind == OM_DENSE)
            x.axes[axis].size = size;
    }
    return x;
}

static om_padded pad_op(om_padder *p, om_value op, om_padded *in)
{
    bool varies = op->expressions || op->attr->expressions[0] || op->attr->expressions[1] || op->attr->expressions[2];
    om_value *values = OM_GRAPH_NEW(p->g, om_value, op->n_in);
    for (int i = 0; values && i < op->n_in; i++) {
        in[i] = without_padding(p, in[i], rigid_axes(op, i));
        varies |= op->in[i]->expressions != NULL;
        values[i] = in[i].value;
    }
    if (om_failed(p->g))
        return unpadded(op);
    bool stays_finite = op->kind == OM_CONCAT || op->kind == OM_RESHAPE || op->kind == OM_TRANSPOSE;
    for (int i = 0; i < op->n_in; i++)
        stays_finite &= in[i].is_finite || !om_padded_axes(&in[i]);
    om_padded x = varies && rule_for(op) ? rule_for(op)(p, op, in) : unpadded(om_rebuild(p->g, op, values));
    x.is_finite = stays_finite;
    return settled(p, op, x);
}

static om_layout port_layout(const om_padding_options *options, om_size size)
{
    om_layout layout = om_dense_for(size);
    for (int i = 0; i < options->limited.count; i++)
        if (om_same(options->limited.at[i], size))
            layout.capacity = OM_MIN(layout.capacity, options->limits.at[i]);
    return layout;
}

static void note_true_sizes(om_graph *g, om_port *port, om_sizes sizes)
{
    port->true_sizes = om_varying(sizes) ? om_spell_each(g, sizes) : NULL;
}

static void make_input_static(om_graph *g, const om_padding_options *options, int index)
{
    om_port *port = &g->inputs.at[index];
    om_attrs attr = {.dtype = port->type.dtype, .index = index};
    for (int axis = 0; axis < port->type.rank; axis++)
        om_push(&attr.shape, port_layout(options, om_port_sizes(port).at[axis]).capacity);
    note_true_sizes(g, port, om_port_sizes(port));
    port->value = om_build(g, OM_INPUT, NULL, 0, &attr);
    port->type = port->value->type;
    port->expressions = NULL;
}

/* Junk in an integer could be too large for Core ML, or index out of range. */
static om_padded pad_input(om_padder *p, om_value op, const om_padding_options *options)
{
    om_padded x = unpadded(op);
    if (options->keeps_ports) {
        om_sizes amounts = {0};
        for (int axis = 0; axis < om_rank(op); axis++)
            amounts = om_sizes_join(amounts, OM_SIZES(0, om_size_sub(x.axes[axis].capacity, x.axes[axis].size)));
        x.value = om_pad(p->g, op, amounts, OM_PAD_CONSTANT, 0);
        x.filled = om_padded_axes(&x);
        return x;
    }
    x.value = p->g->inputs.at[op->attr->index].value;
    for (int axis = 0; axis < om_rank(op); axis++)
        x.axes[axis].capacity = om_dim(x.value, axis);
    x.filled = options->inputs_have_zeros ? om_padded_axes(&x) : 0;
    x.is_finite = options->inputs_are_finite;
    return om_is_integer(om_dtype_of(op)) ? om_fill_padding(p, x, OM_ALL_AXES, 0) : x;
}

/* Those that the inputs' sizes are made of. The others are tied to these, or have one size. */
static om_sizes find_symbols(om_graph *g)
{
    uint64_t used = 0;
    for (const om_port *port = g->inputs.at; port < OM_END(g->inputs); port++)
        for (int axis = 0; port->expressions && axis < port->type.rank; axis++)
            used |= port->expressions[axis] ? port->expressions[axis]->symbols : 0;
    om_sizes symbols = {0};
    for (int i = 0; i < om_symbol_count(g); i++)
        if (used >> i & 1)
            om_sizes_push(&symbols, om_size_of_atom(g, om_symbol(g, i)));
    return symbols;
}

/* The clip tells range analysis what it can be. */
static void add_size_input(om_padder *p, om_size size)
{
    om_graph *g = p->g;
    if (om_failed(g))
        return;
    const om_atom *symbol = om_symbol(g, om_symbol_of(size));
    const char *name = symbol->name;
    while (name && om_names_a_port(g, name))
        name = om_arena_printf(&g->arena, "%s_size", name);
    om_type type = om_type_make(OM_I32, OM_INTS(1));
    om_value input = name ? om_add_input(g, name, &type) : om_out_of_memory(g);
    p->symbols[symbol->id] = om_clip(g, om_reshape(g, input, (om_ints){0}), symbol->bounds.low, symbol->bounds.high);
    if (om_failed(g))
        return;
    g->inputs.at[g->inputs.count - 1].hidden = true;
    note_true_sizes(g, &g->inputs.at[g->inputs.count - 1], OM_SIZES(size));
}

static void pad_output(om_padder *p, int index, om_padded x, const om_padding_options *options)
{
    om_graph *g = p->g;
    om_value value = g->outputs.at[index].value;
    om_sizes sizes = om_sizes_of(value);
    g->origin = value->origin;
    for (int axis = 0; axis < sizes.count; axis++)
        x = om_arrange(p, x, axis, port_layout(options, sizes.at[axis]));
    if (options->keeps_ports && !om_has_count(value)) {
        om_replace_output(&g->outputs.at[index],
                          om_slice(g, x.value, om_sizes_fill(sizes.count, 0), sizes, om_ints_fill(sizes.count, 1)));
        return;
    }
    note_true_sizes(g, &g->outputs.at[index], sizes);
    for (int axis = 0; axis < sizes.count && !om_failed(g); axis++) {
        x.axes[axis].size = sizes.at[axis];
        if (om_is_from_data(sizes.at[axis]) || (options->counts_all_sizes && om_varies(sizes.at[axis])))
            x = om_count_output_axis(p, index, x, axis);
    }
    om_replace_output(&g->outputs.at[index], x.value);
}

/* The schedule begins with what the witnesses need, in their order. */
static void pad_all(om_padder *p, const om_schedule *schedule, om_padded *results, om_padded *in,
                    const om_padding_options *options)
{
    om_graph *g = p->g;
    int n_witnesses = om_witness_count(g);
    for (int i = 0; i < schedule->count; i++)
        if (schedule->at[i]->kind == OM_RESULT && schedule->at[i]->attr->index)
            p->cell_is_read[schedule->at[i]->in[0]->id] = true;
    for (int i = 0; i < schedule->count && !om_failed(g); i++) {
        om_value op = schedule->at[i];
        g->origin = op->origin;
        for (int k = 0; k < op->n_in && !op->known; k++)
            in[k] = results[op->in[k]->id];
        results[op->id] = op->known              ? unpadded(op)
                          : op->kind == OM_INPUT ? pad_input(p, op, options)
                                                 : pad_op(p, op, in);
        results[op->id].from_data = !op->known && !op->from_sizes;
        for (; p->n_ready < n_witnesses && results[p->witnesses[p->n_ready]->id].value; p->n_ready++)
            p->witnesses[p->n_ready] = results[p->witnesses[p->n_ready]->id].value;
    }
    for (int i = 0, count = g->outputs.count; i < count && !om_failed(g); i++)
        pad_output(p, i, results[g->outputs.at[i].value->id], options);
    g->origin = NULL;
    om_add_fault_output(p);
}

/* Takes the witnesses off the outputs, and schedules them ahead of those. */
static om_schedule schedule_witnesses_first(om_padder *p)
{
    om_graph *g = p->g;
    int count = om_witness_count(g), n_own = g->outputs.count - count;
    om_port *own = g->outputs.at, *turned = OM_GRAPH_NEW(g, om_port, g->outputs.count);
    p->witnesses = OM_GRAPH_NEW(g, om_value, count);
    if (om_failed(g))
        return (om_schedule){0};
    for (int i = 0; i < g->outputs.count; i++)
        turned[i] = own[(i + n_own) % g->outputs.count];
    for (int i = 0; i < count; i++)
        p->witnesses[i] = turned[i].value;
    g->outputs.at = turned;
    om_schedule schedule = om_schedule_create(g);
    g->outputs.at = own;
    g->outputs.count = n_own;
    return schedule;
}

om_sizes om_pad_to_capacity(om_graph *g, const om_padding_options *options)
{
    om_prepare_for_padding(g);
    om_padder p = {.g = g, .cell_is_read = OM_GRAPH_NEW(g, bool, om_op_count(g))};
    om_schedule schedule = schedule_witnesses_first(&p);
    int widest = OM_MAX_OPERANDS;
    for (int i = 0; i < schedule.count; i++)
        widest = OM_MAX(widest, schedule.at[i]->n_in);
    om_padded *results = calloc((size_t)schedule.id_count + (size_t)widest, sizeof *results);
    om_sizes given = find_symbols(g);
    for (int i = 0; i < g->inputs.count && !options->keeps_ports; i++)
        make_input_static(g, options, i);
    for (int i = 0; i < given.count; i++) {
        if (options->keeps_ports)
            p.symbols[om_symbol_of(given.at[i])] = om_size_value(g, OM_I32, given.at[i]);
        else
            add_size_input(&p, given.at[i]);
    }
    if (!results)
        om_out_of_memory(g);
    else if (!om_failed(g))
        pad_all(&p, &schedule, results, results + schedule.id_count, options);
    free(results);
    om_schedule_free(&schedule);
    om_forget_witnesses(g);
    om_graph_dump(g, "padding");
    return given;
}

void om_forget_symbols(om_graph *g)
{
    if (!om_failed(g)) /* or its ports may still have sizes that vary */
        g->symbols = NULL;
}
