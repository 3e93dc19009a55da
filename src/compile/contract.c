#include "compile/contract.h"

#include "ir/work.h"

static om_size carried(const om_contract *c, om_size size)
{
    om_size symbols[OM_MAX_SYMBOLS];
    for (int i = 0; size.expr && i < om_symbol_count(c->sizes); i++)
        symbols[i] = om_size_of_atom(c->sizes, om_symbol(c->sizes, i));
    return size.expr && !om_failed(c->sizes) ? om_substitute(size, symbols) : size;
}

static om_sizes all_carried(const om_contract *c, om_sizes list)
{
    for (int i = 0; i < list.count; i++)
        list.at[i] = carried(c, list.at[i]);
    return list;
}

static void add_work(om_contract *c, om_size elements, om_size depth, double factor)
{
    for (om_work_term *term = c->work.at; term < OM_END(c->work); term++) {
        if (term->elements.expr == elements.expr && term->depth.expr == depth.expr) {
            term->factor +=
                factor * (double)(elements.expr ? 1 : elements.hint) * (double)(depth.expr ? 1 : depth.hint);
            return;
        }
    }
    om_work_term term = {elements.expr ? elements : om_fixed(1), depth.expr ? depth : om_fixed(1), 0};
    if (OM_APPEND(&c->sizes->arena, &c->work, term))
        add_work(c, elements, depth, factor);
    else
        om_out_of_memory(c->sizes);
}

static void count_work(om_graph *g, om_contract *c)
{
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++) {
        om_op_work work = om_work_of(schedule.at[i]);
        add_work(c, om_fixed(1), om_fixed(1), work.fixed);
        add_work(c, work.elements, work.each, 1);
    }
    om_schedule_free(&schedule);
    for (om_work_term *term = c->work.at; term < OM_END(c->work); term++)
        *term = (om_work_term){carried(c, term->elements), carried(c, term->depth), term->factor};
}

om_status om_contract_begin(const om_family *f, om_symbolic *s, om_contract *out, om_error *error)
{
    OM_TRY(om_symbolic_lower(f, s, error));
    om_graph *g = s->graph;
    OM_TRY(om_compile_optimise(g, error));
    *out = (om_contract){.n_inputs = g->inputs.count, .n_outputs = g->outputs.count};
    OM_TRY(om_graph_create(&out->sizes, error));
    for (int i = 0; i < om_symbol_count(g); i++) {
        const om_atom *symbol = om_symbol(g, i);
        om_add_symbol(out->sizes, symbol->name, (int64_t)symbol->bounds.low, (int64_t)symbol->bounds.high,
                      symbol->hint);
    }
    out->dims = all_carried(out, s->dims);
    out->inputs = OM_GRAPH_NEW(out->sizes, om_sizes, out->n_inputs);
    out->outputs = OM_GRAPH_NEW(out->sizes, om_contract_output, out->n_outputs);
    OM_TRY(om_graph_status(out->sizes, error));
    for (int i = 0; i < out->n_inputs; i++)
        out->inputs[i] = all_carried(out, om_port_sizes(&g->inputs.at[i]));
    for (int i = 0; i < out->n_outputs; i++)
        out->outputs[i] =
            (om_contract_output){g->outputs.at[i].type.dtype, all_carried(out, om_port_sizes(&g->outputs.at[i])), -1};
    count_work(g, out);
    OM_TRY(om_graph_status(g, error));
    return om_graph_status(out->sizes, error);
}

om_status om_contract_take_padded_outputs(const om_graph *g, om_contract *contract, om_error *error)
{
    contract->n_outputs = g->outputs.count;
    contract->outputs = OM_GRAPH_NEW(contract->sizes, om_contract_output, g->outputs.count);
    for (int i = 0; contract->outputs && i < g->outputs.count; i++)
        contract->outputs[i] = (om_contract_output){g->outputs.at[i].type.dtype, om_port_sizes(&g->outputs.at[i]), -1};
    return om_graph_status(contract->sizes, error);
}

om_status om_contract_end(om_graph *g, om_sizes given, om_contract *contract, om_error *error)
{
    om_graph *sizes = contract->sizes;
    contract->given = all_carried(contract, given);
    for (int i = 0; i < om_guards_of(g).count; i++) {
        om_guard guard = om_guards_of(g).at[i];
        sizes->origin = NULL;
        if (guard.origin)
            om_set_origin(sizes, guard.origin->op_type, guard.origin->name, guard.origin->index);
        om_record_guard(guard.kind,
                        om_condition_of(carried(contract, guard.condition.a), guard.condition.relation,
                                        carried(contract, guard.condition.b)),
                        guard.reason);
    }
    return om_graph_status(sizes, error);
}

void om_contract_free(om_contract *contract)
{
    om_graph_destroy(contract->sizes);
    *contract = (om_contract){0};
}

/* False if one is beyond its range. A symbol that no axis is keeps its hint. */
static bool read_symbols(const om_contract *c, const om_tensor *inputs, int64_t *symbols)
{
    for (int i = 0; i < om_symbol_count(c->sizes); i++)
        symbols[i] = om_symbol(c->sizes, i)->hint;
    for (int i = 0; i < c->n_inputs; i++) {
        if (inputs[i].type.rank != c->inputs[i].count)
            return false;
        for (int axis = 0; axis < c->inputs[i].count; axis++) {
            om_size size = c->inputs[i].at[axis];
            int64_t given = inputs[i].type.dim[axis];
            if (given < om_size_low(size) || given > om_size_high(size))
                return false;
            if (om_symbol_of(size) >= 0)
                symbols[om_symbol_of(size)] = given;
        }
    }
    return true;
}

bool om_contract_admits(const om_contract *contract, const om_tensor *inputs, om_point point)
{
    int64_t symbols[OM_MAX_SYMBOLS];
    if (!read_symbols(contract, inputs, symbols))
        return false;
    om_point_move(contract->sizes, symbols, point);
    bool admitted = !om_failed_guard(contract->sizes, point);
    for (int i = 0; admitted && i < contract->n_inputs; i++)
        admitted = om_ints_equal(om_sizes_at(point, contract->inputs[i]), om_type_shape(&inputs[i].type));
    return admitted;
}

double om_work_at(const om_contract *contract, om_point point)
{
    double work = 0;
    for (const om_work_term *term = contract->work.at; term < OM_END(contract->work); term++)
        work += term->factor * (double)OM_MAX(om_size_at(point, term->elements), 0) *
                (double)OM_MAX(om_size_at(point, term->depth), 0);
    return work;
}

om_status om_work_for(const om_contract *contract, om_ints sizes, double *out, om_error *error)
{
    om_point point;
    OM_TRY(om_point_create(contract->sizes, sizes.at, &point, error));
    *out = om_work_at(contract, point);
    om_point_free(&point);
    return OM_OK;
}

/* Whether the guard holds at another size of the dimension, with the rest as they are. */
static bool leaves_a_choice(om_graph *g, const om_guard *guard, int dim)
{
    om_domain domain = om_domain_of(g);
    for (int k = 0; k < om_symbol_count(g); k++)
        if (k != dim)
            domain.symbols[k].low = domain.symbols[k].high = (double)domain.preferred[k];
    om_size symbol = om_size_of_atom(g, om_symbol(g, dim));
    om_condition goals[] = {guard->condition, om_condition_of(symbol, OM_IS_UNEQUAL, om_fixed(symbol.hint))};
    int64_t found[OM_MAX_SYMBOLS];
    return om_find_sizes(g, &domain, goals, OM_COUNT(goals), 0, found) == OM_SIZES_FOUND;
}

const om_guard *om_freezing_guard(const om_contract *contract, int dim)
{
    om_guards guards = om_guards_of(contract->sizes);
    for (const om_guard *guard = guards.at; guard < OM_END(guards); guard++) {
        const om_expr *slack = guard->condition.slack.expr;
        if (guard->kind == OM_ASSUMED && guard->condition.relation == OM_IS_EQUAL && slack->symbols >> dim & 1 &&
            !om_varies(guard->condition.b) && !leaves_a_choice(contract->sizes, guard, dim))
            return guard;
    }
    return NULL;
}
