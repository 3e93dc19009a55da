/* What `convert` and `explain` say of a conversion's sizes. */
#include <inttypes.h>
#include <string.h>

#include "api/convert/conversion.h"
#include "api/format.h"

static void say_sizes(om_job *job, const char *before, const om_family *f)
{
    om_text sizes = {0};
    om_family_describe(f, &sizes);
    om_say(&job->text, before, om_text_string(&sizes), ".\n");
    job->text.failed |= sizes.failed;
    om_text_free(&sizes);
}

static void report_dim(om_job *job, const om_conversion *p, int dim)
{
    const om_symbolic *s = &p->flexible.symbolic;
    const char *name = p->family.dims[dim].name;
    int64_t low = p->flexible.lower.at[dim], high = p->flexible.upper.at[dim];
    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "name", name);
    om_emit_count(&job->json, "min", low);
    om_emit_count(&job->json, "max", high);
    if (om_is_tied(s, dim)) {
        om_emit_string(&job->json, "equals", om_size_spell(s->dims.at[dim]).text);
        om_say(&job->text, "'", name, "' must be ");
        om_text_printf(&job->text, "%s.\n", om_size_spell(s->dims.at[dim]).text);
    } else if (s->narrowed[dim].status != OM_OK && !p->members.taken.count) {
        om_warn(&job->config->log, "the range of '%s' is cut to %" PRId64 ":%" PRId64 ", since %s", name, low, high,
                s->narrowed[dim].message);
    }
    om_emit_close(&job->json, '}');
}

static void say_multiples(om_job *job, const om_conversion *p)
{
    om_multiples found;
    om_error error;
    job->text.failed |= om_find_multiples(p->graph, &found, &error) != OM_OK;
    int said = 0;
    for (int k = 0; k < p->family.n_dims; k++)
        if (found.symbols >> k & 1)
            om_say(&job->text, said++ ? " and '" : "They hold wherever '", p->family.dims[k].name, "'");
    if (said)
        om_text_printf(&job->text, " %s of %" PRId64 ".\n", said > 1 ? "are multiples" : "is a multiple", found.factor);
}

static void report_conditions(om_job *job, const om_conversion *p)
{
    om_emit_open(&job->json, "conditions", '[');
    bool divides = false;
    for (int i = 0; i < p->graph->conditions.count; i++)
        divides |= strchr(p->graph->conditions.at[i], '/') != NULL;
    if (p->graph->conditions.count)
        om_say(&job->text, "The sizes must meet these conditions", divides ? ", where / rounds down" : "", ":\n");
    for (int i = 0; i < p->graph->conditions.count; i++) {
        om_emit_string(&job->json, NULL, p->graph->conditions.at[i]);
        om_say(&job->text, "  ", p->graph->conditions.at[i], "\n");
    }
    om_emit_close(&job->json, ']');
    if (p->graph->conditions.count)
        say_multiples(job, p);
    if (p->flexible.excluded.count && !p->members.taken.count)
        om_warn(&job->config->log,
                "the ONNX model itself does not take every size in the ranges, such as %s, so do not give the "
                "converted one those",
                om_family_spell(&p->family, p->flexible.excluded).text);
}

static void report_flexible(om_job *job, const om_conversion *p)
{
    const om_origin *computer = p->flexible.computer;
    bool enumerated = p->graph->inputs.count && p->flexible.shapes[0].count;
    om_emit_string(&job->json, "kind", enumerated ? "enumerated" : "range");
    say_sizes(job, "One flexible program serves ", &p->family);
    om_emit_open(&job->json, "dims", '[');
    for (int k = 0; k < p->family.n_dims; k++)
        report_dim(job, p, k);
    om_emit_close(&job->json, ']');
    report_conditions(job, p);
    om_emit_bool(&job->json, "computes_sizes", p->flexible.computes_sizes);
    om_emit_string(&job->json, "compute_units", p->flexible.computes_sizes ? "CPUAndGPU" : "ALL");
    if (p->flexible.computes_sizes) {
        om_say(&job->text, "It computes sizes as it runs", computer ? ", first for '" : "", "");
        om_say(&job->text, "", computer ? computer->name : "", computer ? "'" : "");
        om_text_puts(&job->text,
                     ", so it suits the CPU and the GPU. For the Neural Engine, list a few sizes instead.\n");
    } else if (enumerated) {
        om_text_puts(&job->text, "It suits every compute unit.\n");
    } else {
        om_text_puts(
            &job->text,
            "It suits the CPU and the GPU. The Neural Engine is expected to take its default shape, and others "
            "only with optimizationHints.reshapeFrequency = .infrequent.\n");
    }
}

static void list_functions(om_job *job, const om_conversion *p)
{
    om_emit_open(&job->json, "functions", '[');
    for (int i = 0; i < p->functions.count; i++) {
        om_emit_string(&job->json, NULL, p->functions.at[i].name);
        om_text_printf(&job->text, "  %s%s\n", p->functions.at[i].name, i ? "" : " (the default, shown below)");
    }
    om_emit_close(&job->json, ']');
}

static void report_functions(om_job *job, const om_conversion *p)
{
    om_emit_string(&job->json, "kind", "functions");
    om_emit_string(&job->json, "cause", p->obstacle.message);
    say_sizes(job, "Functions that share their weights serve ", &p->family);
    om_say(&job->text, "One program could not: ", p->obstacle.message, ".\n");
    list_functions(job, p);
}

static void report_capacities(om_job *job, const om_conversion *p)
{
    om_emit_string(&job->json, "kind", "capacity");
    om_text_printf(&job->text,
                   "%s exact for every size up to its capacity, whatever the padding holds. Static programs suit every "
                   "compute unit.\n",
                   p->functions.count ? "Each of these functions is static, and" : "The program is static, and");
    list_functions(job, p);
    report_conditions(job, p);
}

void om_conversion_report(om_job *job, const om_conversion *conversion)
{
    const om_members *members = &conversion->members;
    om_emit_open(&job->json, "shapes", '{');
    if (conversion->flexible.symbolic.graph)
        report_flexible(job, conversion);
    else if (conversion->least.count)
        report_capacities(job, conversion);
    else if (conversion->functions.count)
        report_functions(job, conversion);
    else
        om_emit_string(&job->json, "kind", "static");
    om_emit_close(&job->json, '}');
    if (members->taken.count < members->combinations)
        om_text_printf(&job->text, "The ONNX model takes only %d of the %d combinations of these sizes.\n",
                       members->taken.count, members->combinations);
}
