#include "runtime/host_plans.h"

#include <stdlib.h>

#include "compile/compile.h"
#include "ir/count.h"
#include "lower/lower.h"

enum { MOST_PLANS = 8, LEAST_SYMBOL = 2, GREATEST_SYMBOL = OM_MAX_EXACT_INTEGER };

typedef struct host_plan {
    om_digest kin;
    om_graph *graph;
    om_exec_plan *plan; /* NULL if there could be none */
} host_plan;

struct om_host_plans {
    om_runtime *runtime;
    const om_onnx_model *model;
    pthread_mutex_t lock;
    int count;
    host_plan at[MOST_PLANS];
    om_digest last_kin;
    struct history {
        om_type last;
        unsigned changed; /* a bit for each axis */
    } inputs[];
};

om_status om_host_plans_create(om_runtime *runtime, const om_onnx_model *model, om_host_plans **out, om_error *error)
{
    om_host_plans *plans = *out = calloc(1, sizeof *plans + (size_t)model->graph.n_inputs * sizeof *plans->inputs);
    if (!plans)
        return om_no_memory(error);
    *plans = (om_host_plans){runtime, model, PTHREAD_MUTEX_INITIALIZER};
    return OM_OK;
}

static void clear(host_plan *plan)
{
    om_exec_plan_destroy(plan->plan);
    om_graph_destroy(plan->graph);
    *plan = (host_plan){0};
}

void om_host_plans_destroy(om_host_plans *plans)
{
    if (!plans)
        return;
    for (int i = 0; i < plans->count; i++)
        clear(&plans->at[i]);
    pthread_mutex_destroy(&plans->lock);
    free(plans);
}

static bool may_be_symbol(int64_t size)
{
    return size >= LEAST_SYMBOL && size <= GREATEST_SYMBOL;
}

/* False unless the inputs have the plan's numbers, and one size for each of its symbols. */
static bool bind_symbols(const om_graph *g, const om_tensor *inputs, int64_t symbols[OM_MAX_SYMBOLS])
{
    for (int i = 0; i < g->inputs.count; i++) {
        const om_sizes shape = om_port_sizes(&g->inputs.at[i]);
        for (int axis = 0; axis < shape.count; axis++) {
            const int64_t size = inputs[i].type.dim[axis];
            const int symbol = om_symbol_of(shape.at[axis]);
            if (symbol < 0 ? !om_same(shape.at[axis], size)
                           : !may_be_symbol(size) || (symbols[symbol] && symbols[symbol] != size))
                return false;
            if (symbol >= 0)
                symbols[symbol] = size;
        }
    }
    return true;
}

/* NULL if the plan does not take the inputs. Compiling them as they are then tells whether the model does. */
static om_executable *fill_in(const host_plan *plan, const om_tensor *inputs, om_type *outputs)
{
    const om_graph *g = plan->graph;
    int64_t symbols[OM_MAX_SYMBOLS] = {0};
    om_point point;
    om_error ignored;
    om_executable *executable = NULL;
    if (!plan->plan || !bind_symbols(g, inputs, symbols) || om_point_create(g, symbols, &point, &ignored) != OM_OK)
        return NULL;
    if (!om_failed_guard(g, point) && om_exec_plan_fill(plan->plan, point, &executable, &ignored) == OM_OK)
        for (int i = 0; outputs && i < g->outputs.count; i++)
            outputs[i] =
                om_type_make(g->outputs.at[i].type.dtype, om_sizes_at(point, om_port_sizes(&g->outputs.at[i])));
    om_point_free(&point);
    return executable;
}

static bool wants_symbol(const om_host_plans *plans, const om_tensor *inputs, int input, int axis)
{
    return plans->inputs[input].changed >> axis & 1 && !inputs[input].data &&
           may_be_symbol(inputs[input].type.dim[axis]);
}

/* Axes that are equal now share a symbol, as the many inputs of a decoder's cache must. */
static om_size symbol_for(om_graph *g, int64_t size)
{
    for (int k = 0; k < om_symbol_count(g); k++)
        if (om_symbol(g, k)->hint == size)
            return om_size_of_atom(g, om_symbol(g, k));
    const char *name = om_arena_printf(&g->arena, "size%d", om_symbol_count(g));
    return name && om_symbol_count(g) < OM_MAX_SYMBOLS ? om_add_symbol(g, name, LEAST_SYMBOL, GREATEST_SYMBOL, size)
                                                       : om_fixed(size);
}

static void make_plan(const om_host_plans *plans, const om_tensor *inputs, host_plan *out)
{
    om_error ignored;
    if (om_graph_create(&out->graph, &ignored) != OM_OK)
        return;
    om_graph *g = out->graph;
    om_sizes *shapes = OM_GRAPH_NEW(g, om_sizes, plans->model->graph.n_inputs);
    for (int i = 0; shapes && i < plans->model->graph.n_inputs; i++) {
        for (int axis = 0; axis < inputs[i].type.rank; axis++) {
            const int64_t size = inputs[i].type.dim[axis];
            om_sizes_push(&shapes[i], wants_symbol(plans, inputs, i, axis) ? symbol_for(g, size) : om_fixed(size));
        }
    }
    if (!om_failed(g))
        om_lower_sized(g, plans->model, inputs, shapes);
    const om_exec_options options = om_runtime_exec_options(plans->runtime);
    if (om_witness_count(g) || om_compile_optimise(g, &ignored) != OM_OK ||
        om_exec_plan_create(g, &options, &out->plan, &ignored) != OM_OK)
        clear(out);
}

/* Whether a plan would have a symbol, and is likely to be used again. */
static bool note_sizes(om_host_plans *plans, const om_tensor *inputs, om_digest kin)
{
    const bool is_kin = om_digest_equal(kin, plans->last_kin);
    bool varies = false;
    plans->last_kin = kin;
    for (int i = 0; i < plans->model->graph.n_inputs; i++) {
        struct history *history = &plans->inputs[i];
        for (int axis = 0; is_kin && axis < inputs[i].type.rank; axis++) {
            history->changed |= (unsigned)(history->last.dim[axis] != inputs[i].type.dim[axis]) << axis;
            varies |= wants_symbol(plans, inputs, i, axis);
        }
        history->last = inputs[i].type;
    }
    return varies;
}

static om_executable *from_a_plan(om_host_plans *plans, const om_tensor *inputs, om_digest kin, om_type *outputs)
{
    const bool deserves_plan = note_sizes(plans, inputs, kin);
    om_executable *executable = NULL;
    for (int i = 0; i < plans->count && !executable; i++)
        executable = om_digest_equal(plans->at[i].kin, kin) ? fill_in(&plans->at[i], inputs, outputs) : NULL;
    if (executable || !deserves_plan || plans->count == MOST_PLANS)
        return executable;
    host_plan *plan = &plans->at[plans->count++];
    plan->kin = kin;
    make_plan(plans, inputs, plan);
    return fill_in(plan, inputs, outputs);
}

om_status om_host_executable(om_host_plans *plans, const om_tensor *inputs, om_digest kin, om_type *outputs,
                             om_executable **out, om_arena *arena, const om_crops **crops, om_error *error)
{
    pthread_mutex_lock(&plans->lock);
    *out = from_a_plan(plans, inputs, kin, outputs);
    pthread_mutex_unlock(&plans->lock);
    if (*out)
        return OM_OK;

    om_graph *g = NULL;
    OM_TRY(om_compile_graph(plans->model, inputs, &g, error));
    om_status status = *crops ? OM_OK : om_crops_of(g, arena, crops, error);
    for (int i = 0; outputs && i < plans->model->graph.n_outputs; i++)
        outputs[i] = g->outputs.at[i].type;
    if (status == OM_OK)
        status = om_runtime_executable(plans->runtime, g, false, out, error);
    om_graph_destroy(g);
    return status;
}
