/* `convert --capacity`. */
#include "api/convert/conversion.h"
#include "compile/capacity.h"

/* The sizes that a dimension has in the programs: its capacities, or else its own list. */
static const om_dim_sizes *choices(const om_job *job, const om_dim_sizes *dim)
{
    const om_dim_sizes *capacities = om_dims_find(&job->config->capacities, dim->name);
    return capacities ? capacities : dim;
}

static om_status check_choices(const om_job *job, const om_family *f, int *count, om_error *error)
{
    *count = 1;
    for (const om_dim_sizes *dim = f->dims; dim < f->dims + f->n_dims; dim++) {
        if (choices(job, dim)->range)
            return om_error_set(
                error, OM_BAD_OPTION,
                "a program with a capacity is static, so '%s' cannot have a range; give it a --capacity too",
                dim->name);
        *count = OM_MIN(*count * OM_MAX(choices(job, dim)->count, 1), OM_MAX_COMBINATIONS + 1);
    }
    if (*count > OM_MAX_COMBINATIONS)
        return om_error_set(error, OM_BAD_OPTION,
                            "the capacities and sizes combine into more than %d functions; list fewer",
                            OM_MAX_COMBINATIONS);
    const om_target *target = &f->recipe.target;
    if (*count > 1 &&
        (target->format != OM_ML_PROGRAM || (job->config->options.ios && target->ios < OM_FIRST_IOS_WITH_FUNCTIONS)))
        return om_error_set(error, OM_BAD_OPTION,
                            "several capacities are several functions, which need an .mlpackage with --target ios18");
    return OM_OK;
}

/* The first dimension changes fastest, so the first function that has room for a call is the least that has. */
static om_status compile_combination(om_job *job, om_conversion *p, int index, om_named_graph *out, om_error *error)
{
    om_family f = p->family;
    int64_t ends[OM_MAX_VARYING][2];
    om_ints sizes = om_ints_fill(f.n_dims, 0);
    for (int k = 0; k < f.n_dims; k++) {
        const om_dim_sizes *among = choices(job, &p->family.dims[k]);
        if (om_is_open(among))
            continue;
        ends[k][1] = sizes.at[k] = among->sizes[index % among->count];
        ends[k][0] = among == &p->family.dims[k] ? sizes.at[k] : 1;
        f.dims[k] = (om_dim_sizes){among->name, ends[k][0] < ends[k][1], 1 + (ends[k][0] < ends[k][1]), ends[k]};
        index /= among->count;
    }
    om_status status = om_capacity_for_file(&f, &out->graph, &p->least, error);
    if (status == OM_UNSUPPORTED) {
        p->obstacle = *error;
        return om_refuse_family(&f, p->obstacle.message,
                                "list the exact sizes that you need with --dim, to get a function for each", error);
    }
    OM_TRY(status);
    OM_TRY(om_job_own_graph(job, out->graph, error));
    out->name = om_function_name(job, &f, sizes);
    return out->name ? OM_OK : om_no_memory(error);
}

om_status om_compile_capacities(om_job *job, om_conversion *conversion, om_error *error)
{
    int count;
    om_target *target = &conversion->family.recipe.target;
    OM_TRY(check_choices(job, &conversion->family, &count, error));
    target->ios = count > 1 ? OM_MAX(target->ios, OM_FIRST_IOS_WITH_FUNCTIONS) : target->ios;
    for (int i = 0; i < count; i++) {
        om_named_graph function;
        OM_TRY(om_job_progress(job, "compiling", (uint64_t)i, (uint64_t)count, error));
        OM_TRY(compile_combination(job, conversion, i, &function, error));
        conversion->graph = i ? conversion->graph : function.graph;
        if (count > 1 && !OM_APPEND(&job->arena, &conversion->functions, function))
            return om_no_memory(error);
    }
    return OM_OK;
}
