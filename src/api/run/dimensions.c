#include "api/run/dimensions.h"

#include <string.h>

#include "compile/symbolic.h"
#include "lower/lower.h"

bool om_gives_several_sizes(const om_config *config)
{
    for (int i = 0; i < config->shapes.count; i++)
        if (strchr(config->shapes.at[i].value, ':'))
            return true;
    return om_dims_combinations(&config->options.dims) > 1;
}

static om_status add_ranges(om_arena *arena, const om_slot *slot, const char *shape, om_dims *dims, om_error *error)
{
    om_ints lower, upper;
    om_parse_shape(shape, &lower, &upper);
    for (int axis = 0; axis < lower.count; axis++) {
        int64_t ends[] = {lower.at[axis], upper.at[axis]};
        if (ends[0] == ends[1])
            continue;
        if (axis < slot->type.rank && slot->type.dim[axis] >= 0)
            return om_error_set(error, OM_BAD_OPTION,
                                "--shape gives a range to axis %d of input '%s', which the model fixes at %lld", axis,
                                slot->name, (long long)slot->type.dim[axis]);
        om_dim_sizes dim = {om_arena_printf(arena, "%s.%d", slot->name, axis), true, 2,
                            om_arena_copy(arena, ends, sizeof ends)};
        if (!dim.name || !dim.sizes || !OM_APPEND(arena, dims, dim))
            return om_no_memory(error);
    }
    return OM_OK;
}

om_status om_family_of_job(om_job *job, const om_onnx_model *model, om_slots slots, const om_tensor *inputs,
                           om_family *out, om_error *error)
{
    const om_config *config = job->config;
    om_dims dims = {0};
    for (int i = 0; i < config->options.dims.count; i++)
        if (!OM_APPEND(&job->arena, &dims, config->options.dims.at[i]))
            return om_no_memory(error);
    for (int i = 0, index; i < config->shapes.count; i++) {
        OM_TRY(om_find_input(slots, config->shapes.at[i].name, "--shape", &index, error));
        OM_TRY(add_ranges(&job->arena, &slots.at[index], config->shapes.at[i].value, &dims, error));
    }
    return om_family_create(&job->arena, model, &dims, inputs, out, error);
}

static void type_inputs(const om_family *family, om_ints sizes, om_tensor *inputs)
{
    for (int i = 0; i < family->model->graph.n_inputs; i++)
        if (!inputs[i].data)
            inputs[i].type = om_type_make(family->inputs[i].type.dtype,
                                          om_pin_all(om_family_shape(family, om_fixed_sizes(sizes), i)));
}

static om_status fit_to_model(om_job *job, const om_onnx_model *model, om_slots slots, om_tensor *inputs,
                              om_error *error)
{
    om_tensor *lowered;
    bool *needed;
    om_family family;
    om_symbolic symbolic;
    om_ints sizes;
    OM_TRY(om_lowering_inputs(job, model, inputs, &lowered, &needed, error));
    OM_TRY(om_family_of_job(job, model, slots, lowered, &family, error));
    if (!om_family_has_range(&family) && !om_family_has_open_dim(&family))
        return OM_OK;
    OM_TRY(om_symbolic_lower(&family, &symbolic, error));
    OM_TRY(om_job_own_graph(job, symbolic.graph, error));
    OM_TRY(om_symbolic_nearest(&symbolic, family.usual, &sizes, error));
    type_inputs(&family, sizes, inputs);
    return OM_OK;
}

om_status om_settle_inputs(om_job *job, const om_onnx_model *model, om_slots slots, om_tensor *inputs, om_error *error)
{
    if (!(job->config->options.dims.count + job->config->shapes.count + job->config->input_files.count))
        return OM_OK;
    om_status status = fit_to_model(job, model, slots, inputs, error);
    return status == OM_INVALID || status == OM_UNSUPPORTED ? OM_OK : status;
}

static om_status try_lowering(om_job *job, const om_onnx_model *model, const om_tensor *inputs, om_error *error)
{
    om_tensor *lowered;
    bool *needed;
    om_graph *g;
    OM_TRY(om_lowering_inputs(job, model, inputs, &lowered, &needed, error));
    OM_TRY(om_graph_create(&g, error));
    om_lower(g, model, lowered, NULL);
    om_status status = om_graph_status(g, error);
    om_graph_destroy(g);
    return status;
}

/* `open` is as om_family_create takes it. Of the sizes that a strided model takes, people know the round ones. */
static om_status correct_guesses(om_job *job, const om_onnx_model *model, om_slots slots, const om_tensor *open,
                                 om_tensor *inputs, om_error *error)
{
    enum { ROUND = 8 };
    static const int64_t any_size[] = {1, 1 << 20};
    om_family family;
    om_symbolic symbolic;
    om_ints sizes;
    OM_TRY(om_family_of_job(job, model, slots, open, &family, error));
    for (int i = 0; i < slots.count; i++)
        for (int axis = 0; axis < family.axes[i].count; axis++)
            if (family.axes[i].at[axis] >= 0)
                family.usual.at[family.axes[i].at[axis]] = inputs[i].type.dim[axis];
    for (om_dim_sizes *dim = family.dims; dim < family.dims + family.n_dims; dim++)
        *dim = om_is_open(dim) ? (om_dim_sizes){dim->name, true, OM_COUNT(any_size), any_size} : *dim;
    OM_TRY(om_symbolic_lower(&family, &symbolic, error));
    OM_TRY(om_job_own_graph(job, symbolic.graph, error));
    OM_TRY(om_symbolic_nearest(&symbolic, family.usual, &sizes, error));
    for (int k = 0; k < sizes.count; k++)
        sizes.at[k] += sizes.at[k] == family.usual.at[k] ? 0 : (ROUND - sizes.at[k] % ROUND) % ROUND;
    OM_TRY(om_symbolic_nearest(&symbolic, sizes, &sizes, error));
    type_inputs(&family, sizes, inputs);
    return OM_OK;
}

om_status om_guess_inputs(om_job *job, const om_onnx_model *model, om_slots slots, om_sizing sizing, om_tensor *inputs,
                          om_error *error)
{
    om_tensor *open = NULL;
    bool *needed, guessed = false, typed = true;
    for (int i = 0; model && i < slots.count; i++)
        guessed |= !inputs[i].type.dtype;
    if (guessed)
        OM_TRY(om_lowering_inputs(job, model, inputs, &open, &needed, error));
    sizing.guess = true;
    OM_TRY(om_size_inputs(job, slots, sizing, inputs, error));
    for (int i = 0; i < slots.count; i++)
        typed &= inputs[i].type.dtype != OM_NO_DTYPE;
    om_status status = guessed && typed ? try_lowering(job, model, inputs, error) : OM_OK;
    if (status == OM_INVALID)
        status = correct_guesses(job, model, slots, open, inputs, error);
    return status == OM_INVALID || status == OM_UNSUPPORTED ? OM_OK : status;
}
