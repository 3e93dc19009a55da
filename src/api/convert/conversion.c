#include "api/convert/conversion.h"

#include <ctype.h>
#include <inttypes.h>

#include "api/format.h"

enum { FIRST_IOS_WITH_FUNCTIONS = 18 };

static om_status tell_progress(void *job, uint64_t done, uint64_t total, om_error *error)
{
    return om_job_progress(job, "checking", done, total, error);
}

static void release_merge(void *merge)
{
    om_merge_destroy(merge);
}

static om_status compile_member(om_job *job, const om_family *f, om_ints sizes, om_graph **out, om_error *error)
{
    OM_TRY(om_family_compile(f, sizes, out, error));
    return om_job_own_graph(job, *out, error);
}

/* "batch_1_seq_64". NULL if memory ran out. */
static const char *function_name(om_job *job, const om_family *f, om_ints sizes)
{
    om_text text = {0};
    om_text_puts(&text, isalpha((unsigned char)*f->dims[0].name) ? "" : "size_");
    for (int k = 0; k < f->n_dims; k++) {
        for (const char *c = f->dims[k].name; *c; c++)
            om_text_append(&text, *c > 0 && isalnum((unsigned char)*c) ? c : "_", 1);
        om_text_printf(&text, "_%" PRId64 "%s", sizes.at[k], k + 1 < f->n_dims ? "_" : "");
    }
    const char *name = text.failed ? NULL : om_arena_string(&job->arena, text.data, text.size);
    om_text_free(&text);
    return name;
}

static om_status compile_functions(om_job *job, om_conversion *p, om_error *error)
{
    om_family *f = &p->family;
    f->recipe.target.ios = OM_MAX(f->recipe.target.ios, FIRST_IOS_WITH_FUNCTIONS);
    for (int i = 0; i < f->listed.count; i++) {
        om_named_graph function = {function_name(job, f, f->listed.at[i])};
        OM_TRY(om_job_progress(job, "compiling", (uint64_t)i, (uint64_t)f->listed.count, error));
        OM_TRY(compile_member(job, f, f->listed.at[i], &function.graph, error));
        if (!function.name || !OM_APPEND(&job->arena, &p->functions, function))
            return om_no_memory(error);
        p->graph = p->functions.at[0].graph;
    }
    return OM_OK;
}

static om_status refuse(const om_family *f, const char *cause, const char *remedy, om_error *error)
{
    om_text sizes = {0};
    om_family_describe(f, &sizes);
    om_error_format(error, OM_UNSUPPORTED, "no one program serves %s: %s; %s", om_text_string(&sizes), cause, remedy);
    om_text_free(&sizes);
    return OM_UNSUPPORTED;
}

static om_status refuse_range(const om_conversion *p, om_error *error)
{
    const om_family *f = &p->family;
    om_text remedy = {0};
    om_text_printf(&remedy, "%snarrow the range, or list the sizes that you need, as",
                   f->n_dims > 1 ? "give a dimension one size, " : "");
    for (const om_dim_sizes *dim = f->dims; dim < f->dims + f->n_dims; dim++)
        if (dim->range)
            om_text_printf(&remedy, " --dim %s=%" PRId64 ",%" PRId64, dim->name, om_smallest(dim), om_largest(dim));
    om_text_puts(&remedy, ", to get a function for each");
    om_status status = refuse(f, p->obstacle.message, om_text_string(&remedy), error);
    om_text_free(&remedy);
    return status;
}

/* The target rises to ios18 for lists that need it, unless the user has chosen one. */
static om_status compile_several(om_job *job, om_conversion *p, om_error *error)
{
    om_family *f = &p->family;
    om_target *target = &f->recipe.target;
    bool open_target = !job->config->options.ios;
    if (target->format != OM_ML_PROGRAM)
        return refuse(f, "onemil writes a NeuralNetwork for fixed shapes only",
                      "convert to .mlpackage, or give each dimension one size", error);
    if (!om_family_has_range(f))
        OM_TRY(om_family_list(f, &job->arena, error));
    if (open_target && om_family_ios_to_enumerate(f) <= OM_NEWEST_IOS)
        target->ios = OM_MAX(target->ios, om_family_ios_to_enumerate(f));

    om_status status = om_merge_create(f, &(om_proof){tell_progress, job}, &p->merge, error);
    if (status == OM_OK) {
        p->graph = p->merge->flexible.template.graph;
        return om_job_own(job, release_merge, p->merge, error);
    }
    if (status != OM_UNSUPPORTED)
        return status;
    p->obstacle = *error;
    if (om_family_has_range(f))
        return refuse_range(p, error);
    if (!open_target && target->ios < FIRST_IOS_WITH_FUNCTIONS)
        return refuse(f, p->obstacle.message,
                      "use --target ios18 to get a function for each size, or convert once for each", error);
    return compile_functions(job, p, error);
}

om_status om_conversion_compile(om_job *job, const om_family *family, om_conversion *out, om_error *error)
{
    *out = (om_conversion){.family = *family};
    OM_TRY(om_job_progress(job, "compiling", 0, 0, error));
    return family->n_dims ? compile_several(job, out, error)
                          : compile_member(job, family, (om_ints){0}, &out->graph, error);
}

om_status om_conversion_write(const om_conversion *conversion, om_write_options options, const char *path,
                              om_error *error)
{
    options.target = conversion->family.recipe.target;
    options.flexible = conversion->merge ? &conversion->merge->flexible : NULL;
    if (conversion->functions.count)
        return om_coreml_write_functions(conversion->functions.at, conversion->functions.count, &options, path, error);
    return om_coreml_write(conversion->graph, &options, path, error);
}

static void say_sizes(om_job *job, const char *before, const om_family *f)
{
    om_text sizes = {0};
    om_family_describe(f, &sizes);
    om_say(&job->text, before, om_text_string(&sizes), ".\n");
    job->text.failed |= sizes.failed;
    om_text_free(&sizes);
}

static void report_merge(om_job *job, const om_merge *merge)
{
    const om_family *f = &merge->family;
    om_emit_string(&job->json, "kind", f->listed.count ? "enumerated" : "range");
    om_emit_count(&job->json, "checked", merge->fitted);
    om_emit_bool(&job->json, "exhaustive", merge->exhaustive);
    say_sizes(job, "One flexible program serves ", f);
    if (merge->exhaustive)
        om_text_printf(&job->text, "It was checked against the model at each of its %s.\n",
                       om_spell_count(merge->fitted, "shape").text);
    else
        om_text_printf(&job->text,
                       "It was checked against the model %s: at every size of each dimension, but not in every "
                       "combination. `onemil verify` tries any other.\n",
                       om_spell_count(merge->fitted, "time").text);
    if (merge->rejected)
        om_warn(&job->config->log,
                "the ONNX model itself does not take %" PRId64 " of the shapes that were tried, "
                "so do not give the converted one those; %s",
                merge->rejected, merge->rejection.message);
}

static void report_functions(om_job *job, const om_conversion *p)
{
    om_emit_string(&job->json, "kind", "functions");
    om_emit_string(&job->json, "cause", p->obstacle.message);
    say_sizes(job, "Functions that share their weights serve ", &p->family);
    om_say(&job->text, "One program could not: ", p->obstacle.message, ".\n");
    om_emit_open(&job->json, "functions", '[');
    for (int i = 0; i < p->functions.count; i++) {
        om_emit_string(&job->json, NULL, p->functions.at[i].name);
        om_text_printf(&job->text, "  %s%s\n", p->functions.at[i].name, i ? "" : " (the default, shown below)");
    }
    om_emit_close(&job->json, ']');
}

void om_conversion_report(om_job *job, const om_conversion *conversion)
{
    const om_family *f = &conversion->family;
    om_emit_open(&job->json, "shapes", '{');
    if (conversion->merge)
        report_merge(job, conversion->merge);
    else if (conversion->functions.count)
        report_functions(job, conversion);
    else
        om_emit_string(&job->json, "kind", "static");
    om_emit_close(&job->json, '}');
    if (f->listed.count && f->listed.count < om_family_count(f))
        om_text_printf(&job->text, "The ONNX model takes only %d of the %" PRId64 " combinations of these sizes.\n",
                       f->listed.count, om_family_count(f));
}
