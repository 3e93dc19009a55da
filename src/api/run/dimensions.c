#include "api/run/dimensions.h"

#include <string.h>

#include "api/run/sample.h"
#include "compile/symbolic.h"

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
    for (int i = 0; i < slots.count; i++)
        if (!inputs[i].data)
            inputs[i].type = om_type_make(family.inputs[i].type.dtype,
                                          om_pin_all(om_family_shape(&family, om_fixed_sizes(sizes), i)));
    return OM_OK;
}

om_status om_settle_inputs(om_job *job, const om_onnx_model *model, om_slots slots, om_tensor *inputs, om_error *error)
{
    if (!(job->config->options.dims.count + job->config->shapes.count + job->config->input_files.count))
        return OM_OK;
    om_status status = fit_to_model(job, model, slots, inputs, error);
    return status == OM_INVALID || status == OM_UNSUPPORTED ? OM_OK : status;
}
