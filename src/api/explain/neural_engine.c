/* Where a program's ops will run: predicted from what Apple and users have published, or told by Core ML itself. */
#include <stdlib.h>

#include "api/explain/survey.h"
#include "api/model.h"
#include "base/stage.h"
#include "ir/compressed.h"
#include "ir/constant.h"

static int64_t largest(om_ints list)
{
    int64_t most = 0;
    for (int i = 0; i < list.count; i++)
        most = OM_MAX(most, list.at[i]);
    return most;
}

static bool is_float32(om_value op, om_format format)
{
    return format == OM_ML_PROGRAM && om_dtype_of(op) == OM_F32 && op->kind != OM_CAST;
}

static bool has_computed_weights(om_value op)
{
    return (op->kind == OM_CONV || op->kind == OM_CONV_TRANSPOSE) && !op->in[1]->known;
}

static bool sorts_or_scatters(om_value op)
{
    return op->kind == OM_ARGSORT || op->kind == OM_SCATTER || op->kind == OM_SCATTER_ALONG_AXIS;
}

static bool gathers(om_value op)
{
    return op->kind == OM_GATHER || op->kind == OM_GATHER_ALONG_AXIS || op->kind == OM_GATHER_ND;
}

static bool is_dilated(om_value op)
{
    return op->kind == OM_CONV && largest(op->attr->dilations) > 1;
}

static bool pools_widely(om_value op)
{
    return (op->kind == OM_MAX_POOL || op->kind == OM_AVG_POOL) &&
           (largest(op->attr->kernel_sizes) > 13 || largest(op->attr->strides) > 2);
}

static bool upsamples_widely(om_value op)
{
    return (op->kind == OM_UPSAMPLE_NEAREST || op->kind == OM_UPSAMPLE_BILINEAR) && largest(op->attr->strides) > 2;
}

/* The first row is for is_float32. */
static const struct {
    bool (*applies)(om_value op);
    const char *cause, *remedy;
} rules[OM_HINDRANCE_COUNT] = {
    {NULL, "an ML Program's fp32 ops run only on the CPU and GPU", "use --precision fp16, and check it with verify"},
    {has_computed_weights, "a convolution with computed weights leaves the accelerators", "make the weights constant"},
    {sorts_or_scatters, "sorting and scattering have been seen to leave it", "keep them at the end of the model"},
    {gathers, "gathers are reported to leave it", "an embedding at the start costs little; avoid them in the middle"},
    {is_dilated, "dilated convolutions are reported to leave it", "check on the device before changing the model"},
    {pools_widely, "pools with a kernel above 13 or a stride above 2 are reported to leave it", "pool in steps"},
    {upsamples_widely, "upsampling by more than 2 is reported to leave it", "upsample in steps"},
};

static int node_of(const om_part *part, int index)
{
    return index >= 0 && index < part->nodes.count ? part->nodes.at[index] : -1;
}

static bool note_hindrances(om_arena *arena, om_survey *survey, const om_part *part, om_value op, unsigned *noted)
{
    int node = op->origin ? node_of(part, op->origin->index) : -1;
    for (int i = 0; i < OM_HINDRANCE_COUNT; i++) {
        om_hindrance *hindrance = &survey->hindrances[i];
        if (!(rules[i].applies ? rules[i].applies(op) : is_float32(op, survey->recipe.target.format)))
            continue;
        hindrance->cause = rules[i].cause;
        hindrance->remedy = !rules[i].applies && survey->recipe.half_precision
                                ? "none is needed: they are kept in fp32 for accuracy, and are light as a rule"
                                : rules[i].remedy;
        hindrance->ops++;
        if (node < 0 || noted[op->origin->index] & (1U << i))
            continue;
        noted[op->origin->index] |= 1U << i;
        if (!OM_APPEND(arena, &hindrance->nodes, node))
            return false;
    }
    return true;
}

om_status om_find_hindrances(om_arena *arena, om_survey *survey, om_part *part, om_graph *g, om_error *error)
{
    unsigned *noted = OM_NEW(arena, unsigned, part->nodes.count); /* by node: a bit for each rule */
    om_schedule schedule = om_schedule_create(g);
    bool complete = noted != NULL;
    part->ops = 0;
    part->weight_bytes = 0;
    for (int i = 0; complete && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (om_is_leaf(op)) {
            part->weight_bytes += (int64_t)om_type_bytes(&op->type);
        } else if (op->kind != OM_INPUT && !om_is_compressed(op)) {
            part->ops++;
            complete = note_hindrances(arena, survey, part, op, noted);
        } else if (op->kind != OM_INPUT) { /* its codes were counted as a byte each */
            part->weight_bytes -= om_count(op) * (8 - op->attr->bits) / 8;
        }
    }
    om_schedule_free(&schedule);
    return complete ? om_graph_status(g, error) : om_no_memory(error);
}

typedef struct planner {
    om_arena *arena;
    om_survey *survey;
    const om_part *part;
    om_coreml_file *file;
    bool out_of_memory;
} planner;

static void note_placement(void *context, const om_planned_op *planned)
{
    planner *p = context;
    om_placed_op op = {.node = node_of(p->part, om_coreml_source_node(p->file, planned->output)),
                       .cost = planned->cost};
    op.op = om_arena_printf(p->arena, "%s", planned->op);
    op.device = om_arena_printf(p->arena, "%s", planned->device);
    p->out_of_memory |= !op.op || !op.device || !OM_APPEND(p->arena, &p->survey->plan, op);
}

static om_status plan_file(planner *p, om_runtime *runtime, om_graph *g, const char *path, om_error *error)
{
    om_file_runner *runner;
    OM_TRY(om_coreml_write(g, &(om_write_options){.target = p->survey->recipe.target}, path, error));
    OM_TRY(om_coreml_open(path, &p->file, error));
    om_status status = om_file_runner_open(runtime, path, &runner, error);
    if (status == OM_OK) {
        status = om_file_runner_plan(runner, note_placement, p, error);
        om_file_runner_close(runner);
    }
    om_coreml_close(p->file);
    return p->out_of_memory ? om_no_memory(error) : status;
}

static om_status plan_in_temporary_folder(om_job *job, planner *p, om_runtime *runtime, om_graph *g, om_error *error)
{
    const char *folder = getenv("TMPDIR");
    om_path path;
    om_stage stage;
    OM_TRY(om_path_format(&path, error, "%s/plan.%s", folder && *folder ? folder : "/tmp",
                          p->survey->recipe.target.format == OM_ML_PROGRAM ? "mlpackage" : "mlmodel"));
    OM_TRY(om_job_progress(job, "writing", 0, 0, error));
    OM_TRY(om_stage_begin(&stage, path.text, error));
    om_status status = plan_file(p, runtime, g, stage.path.text, error);
    om_stage_discard(&stage);
    return status;
}

om_status om_ask_for_plan(om_job *job, om_survey *survey, const om_part *part, om_graph *g, om_error *error)
{
    om_runtime *runtime;
    OM_TRY(om_runtime_create(&job->config->options, job->config->log, &runtime, error));
    om_status status = OM_OK;
    if (om_runtime_engine(runtime) == OM_ENGINE_COREML && part->ops > 0)
        status = plan_in_temporary_folder(job, &(planner){&job->arena, survey, part, NULL, false}, runtime, g, error);
    om_runtime_destroy(runtime);
    if (status == OM_OK || status == OM_INTERRUPTED || status == OM_NO_MEMORY)
        return status;
    om_warn(&job->config->log, "Core ML did not tell where the ops run: %s", error->message);
    return OM_OK;
}
