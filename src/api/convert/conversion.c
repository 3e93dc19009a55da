#include "api/convert/conversion.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "api/format.h"

static om_status compile_member(om_job *job, const om_family *f, om_ints sizes, om_graph **out, om_error *error)
{
    OM_TRY(om_family_lower(f, sizes, out, error));
    OM_TRY(om_job_own_graph(job, *out, error));
    om_status status = om_family_legalise(f, *out, error);
    if (status == OM_UNSUPPORTED && *om_family_spell(f, sizes).text)
        om_error_prefix(error, "at %s", om_family_spell(f, sizes).text);
    return status;
}

const char *om_function_name(om_job *job, const om_family *f, om_ints sizes)
{
    om_text text = {0};
    for (int k = 0; k < f->n_dims; k++) {
        if (om_is_open(&f->dims[k]))
            continue;
        om_text_puts(&text, text.size ? "_" : isalpha((unsigned char)*f->dims[k].name) ? "" : "size_");
        for (const char *c = f->dims[k].name; *c; c++)
            om_text_append(&text, *c > 0 && isalnum((unsigned char)*c) ? c : "_", 1);
        om_text_printf(&text, "_%" PRId64, sizes.at[k]);
    }
    const char *name = text.failed ? NULL : om_arena_string(&job->arena, text.data, text.size);
    om_text_free(&text);
    return name;
}

static om_status compile_functions(om_job *job, om_conversion *p, om_error *error)
{
    om_family *f = &p->family;
    f->recipe.target.ios = OM_MAX(f->recipe.target.ios, OM_FIRST_IOS_WITH_FUNCTIONS);
    for (int i = 0; i < p->members.taken.count; i++) {
        om_named_graph function = {om_function_name(job, f, p->members.taken.at[i])};
        OM_TRY(om_job_progress(job, "compiling", (uint64_t)i, (uint64_t)p->members.taken.count, error));
        OM_TRY(compile_member(job, f, p->members.taken.at[i], &function.graph, error));
        if (!function.name || !OM_APPEND(&job->arena, &p->functions, function))
            return om_no_memory(error);
        p->graph = p->functions.at[0].graph;
    }
    return OM_OK;
}

/* Whether a program for one size stops at the node that `cause` begins with, so that other sizes are no remedy. */
static bool stops_one_size_too(const om_family *f, const char *cause)
{
    om_error own, node;
    const char *end = strstr(cause, "': ");
    om_error_format(&node, OM_OK, "%.*s", (int)(end ? end + 2 - cause : (ptrdiff_t)strlen(cause)), cause);
    return om_try_smallest_member(f, &own) == OM_UNSUPPORTED && strstr(own.message, node.message);
}

om_status om_refuse_family(const om_family *f, const char *cause, const char *remedy, om_error *error)
{
    if (stops_one_size_too(f, cause))
        return om_error_set(error, OM_UNSUPPORTED, "%s", cause);
    om_text sizes = {0};
    om_family_describe(f, &sizes);
    om_error_format(error, OM_UNSUPPORTED, "no one program serves %s: %s; %s", om_text_string(&sizes), cause, remedy);
    om_text_free(&sizes);
    return OM_UNSUPPORTED;
}

static void suggest_dim(om_text *out, const char *name, int64_t first, char between, int64_t last)
{
    om_text_printf(out, " --dim %s=%" PRId64, om_spell_for_shell(name).text, first);
    if (last != first)
        om_text_printf(out, "%c%" PRId64, between, last);
}

/* The ends of the ranges, as far as the model takes them. */
static om_status suggest_lists(const om_family *f, om_text *out, om_error *error)
{
    om_symbolic s;
    om_status status = om_symbolic_lower(f, &s, error);
    if (status == OM_NO_MEMORY)
        return status;
    bool several = false;
    om_text dims = {0};
    for (int k = 0; k < f->n_dims; k++) {
        const om_dim_sizes *dim = &f->dims[k];
        if (!dim->range || (s.graph && om_is_tied(&s, k) && om_varies(s.dims.at[k])))
            continue;
        int64_t low = s.graph ? om_size_low(s.dims.at[k]) : om_smallest(dim);
        int64_t high = s.graph ? om_size_high(s.dims.at[k]) : om_largest(dim);
        suggest_dim(&dims, dim->name, low, ',', high);
        several |= low != high;
    }
    om_text_printf(out, several ? "list the sizes that you need, as%s, to get a function for each" : "use%s",
                   om_text_string(&dims));
    om_text_free(&dims);
    om_graph_destroy(s.graph);
    return OM_OK;
}

static om_status refuse_range(const om_conversion *p, om_error *error)
{
    const om_family *f = &p->family;
    om_text remedy = {0};
    int64_t ends[OM_MAX_VARYING][2];
    om_status status = OM_OK;
    if (om_flexible_narrow(f, ends)) {
        om_text_puts(&remedy, "use");
        for (int k = 0; k < f->n_dims; k++)
            if (!om_is_open(&f->dims[k]))
                suggest_dim(&remedy, f->dims[k].name, ends[k][0], ':', ends[k][1]);
        om_text_puts(&remedy, ", or list the sizes that you need, with commas, to get a function for each");
    } else {
        status = suggest_lists(f, &remedy, error);
    }
    if (status == OM_OK)
        status = om_refuse_family(f, p->obstacle.message, om_text_string(&remedy), error);
    om_text_free(&remedy);
    return status;
}

/* A refusal becomes the obstacle. */
static om_status try_flexible(om_job *job, om_conversion *p, const om_members *members, om_error *error)
{
    om_status status = om_flexible_compile(&p->family, members, &p->flexible, error);
    if (status == OM_UNSUPPORTED)
        p->obstacle = *error;
    if (status != OM_OK)
        return status == OM_UNSUPPORTED ? OM_OK : status;
    p->graph = p->flexible.symbolic.graph;
    return om_job_own_graph(job, p->graph, error);
}

/* People list sizes to stay on the Neural Engine, so functions come before a program that could not. The target rises
 * to ios18 for lists that need it, unless the user has chosen one. */
static om_status compile_lists(om_job *job, om_conversion *p, om_error *error)
{
    om_family *f = &p->family;
    om_target *target = &f->recipe.target;
    bool open_target = !job->config->options.ios;
    bool has_functions = open_target || target->ios >= OM_FIRST_IOS_WITH_FUNCTIONS;
    if (open_target && om_ios_to_enumerate(f) <= OM_NEWEST_IOS)
        target->ios = OM_MAX(target->ios, om_ios_to_enumerate(f));
    OM_TRY(try_flexible(job, p, om_ios_to_enumerate(f) <= target->ios ? &p->members : NULL, error));
    if (p->graph && !(p->flexible.computes_sizes && has_functions))
        return OM_OK;
    if (!has_functions)
        return om_refuse_family(f, p->obstacle.message,
                                "use --target ios18 to get a function for each size, or convert once for each", error);
    if (p->graph)
        om_error_format(&p->obstacle, OM_UNSUPPORTED,
                        "it would compute sizes as it runs, which the Neural Engine is not expected to do");
    p->flexible = (om_flexible_program){0};
    return compile_functions(job, p, error);
}

om_status om_conversion_compile(om_job *job, const om_family *family, om_conversion *out, om_error *error)
{
    *out = (om_conversion){.family = *family};
    OM_TRY(om_job_progress(job, "compiling", 0, 0, error));
    if (!family->n_dims)
        return compile_member(job, family, (om_ints){0}, &out->graph, error);
    if (job->config->capacities.count && om_family_has_range(family))
        return om_compile_capacities(job, out, error);
    if (!om_family_has_range(family))
        OM_TRY(om_list_members(family, &job->arena, &out->members, error));
    if (out->members.taken.count == 1)
        return compile_member(job, family, out->members.taken.at[0], &out->graph, error);
    if (family->recipe.target.format != OM_ML_PROGRAM)
        return om_refuse_family(family, "onemil writes a NeuralNetwork for fixed shapes only",
                                "convert to .mlpackage, or give each dimension one size", error);
    if (out->members.taken.count)
        return compile_lists(job, out, error);
    OM_TRY(try_flexible(job, out, NULL, error));
    return out->graph ? OM_OK : refuse_range(out, error);
}

const char *om_conversion_function(const om_conversion *conversion)
{
    bool named = conversion->functions.count && conversion->family.recipe.target.ios >= OM_FIRST_IOS_WITH_FUNCTIONS;
    return named ? conversion->functions.at[0].name : NULL;
}

bool om_conversion_avoids_neural_engine(const om_conversion *conversion)
{
    return conversion->flexible.symbolic.graph && conversion->flexible.computes_sizes;
}

om_status om_conversion_write(const om_conversion *conversion, om_write_options options, const char *path,
                              om_error *error)
{
    options.target = conversion->family.recipe.target;
    options.flexible = conversion->flexible.shapes;
    if (om_conversion_function(conversion))
        return om_coreml_write_functions(conversion->functions.at, conversion->functions.count, &options, path, error);
    return om_coreml_write(conversion->graph, &options, path, error);
}
