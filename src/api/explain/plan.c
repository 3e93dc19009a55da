/* Where Core ML itself says that a program's ops run. */
#include <stdlib.h>

#include "api/explain/survey.h"
#include "api/model.h"
#include "base/stage.h"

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
    om_placed_op op = {.node = om_node_of_part(p->part, om_coreml_source_node(p->file, planned->output)),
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
