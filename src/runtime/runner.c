#include "runtime/runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "kernels/noise.h"
#include "lower/size_inputs.h"
#include "runtime/aliasing.h"
#include "runtime/cpu_calls.h"
#include "runtime/variants/variant_set.h"

struct om_runner {
    om_unit unit;
    om_variant_set *variants;

    bool has_cpu_fallback;
    om_cpu_calls cpu_calls;
    om_owner owner;
};

static void describe(void *context, om_text *out)
{
    om_runner *runner = context;
    om_unit *unit = &runner->unit;
    om_emit_string(out, "name", unit->name);
    om_emit_count(out, "nodes", unit->model->graph.n_nodes);
    om_emit_string(out, "format", om_format_name(unit->recipe.target.format));
    om_emit_string(out, "precision", unit->recipe.half_precision ? "fp16" : "fp32");
    char target[16];
    (void)snprintf(target, sizeof target, "ios%d", unit->recipe.target.ios);
    if (unit->recipe.target.format == OM_ML_PROGRAM)
        om_emit_string(out, "target", target);
    pthread_mutex_lock(&unit->lock);

    om_cpu_calls_describe(&runner->cpu_calls, out);
    om_variants_describe(runner->variants, out);
    pthread_mutex_unlock(&unit->lock);
}

/* False if the combination leaves something open. */
static bool bind_inputs(const om_unit *unit, int combination, om_tensor *inputs)
{
    for (int i = 0; i < unit->n_inputs; i++)
        if (unit->known[i] || unit->is_size[i] ||
            om_dims_bind(&unit->options->dims, combination, om_unit_input(unit, i), &inputs[i].type, NULL) != OM_OK)
            return false;
    return true;
}

static om_status compile_ahead(om_runner *runner, om_error *error)
{
    om_unit *unit = &runner->unit;
    om_tensor *inputs = OM_NEW(&unit->arena, om_tensor, unit->n_inputs);
    if (!inputs)
        return om_no_memory(error);
    bool in_background = unit->options->background_warmup && !unit->collected;
    int combinations = unit->single ? 1 : om_dims_combinations(&unit->options->dims);
    for (int i = 0; i < combinations && bind_inputs(unit, i, inputs); i++) {
        om_status status = om_variants_prepare(runner->variants, inputs, in_background, error);
        /* Inside a model, declared shapes may be wrong and a branch may never run, so the first call decides. */
        if (status == OM_INVALID && unit->single && !unit->options->strict)
            return OM_OK;
        if (runner->has_cpu_fallback && (status == OM_UNSUPPORTED || status == OM_NO_MEMORY || status == OM_INTERNAL)) {
            om_cpu_calls_add(&runner->cpu_calls, unit, 0, error);
            continue;
        }
        /* A range may hold sizes that the model does not take, its ends among them. */
        if (status != OM_INVALID || unit->single || !om_any_range(unit->options->dims.at, unit->options->dims.count))
            OM_TRY(status);
    }
    return OM_OK;
}

/* All that calls can change. */
static om_status create_state(void *context, om_error *error)
{
    om_runner *runner = context;
    runner->unit.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    OM_TRY(om_host_plans_create(runner->unit.runtime, runner->unit.model, &runner->unit.host_plans, error));
    OM_TRY(om_variants_create(&runner->unit, &runner->variants, error));

    runner->cpu_calls = (om_cpu_calls){0};
    return OM_OK;
}

static om_status enter(om_runner *runner, om_error *error)
{
    return om_runtime_enter_runner(runner->unit.runtime, &runner->owner, create_state, runner, error);
}

static om_status start(om_runner *runner, const om_precompiled *precompiled, om_error *error)
{
    om_unit *unit = &runner->unit;
    OM_TRY(om_options_check(unit->options, error));
    OM_TRY(create_state(runner, error));
    OM_TRY(om_report_join(&unit->runtime->report, describe, runner, error));
    runner->has_cpu_fallback = precompiled->has_cpu_fallback;
    unit->shipped = precompiled->shipped;
    unit->collected = precompiled->collect;
    om_status status = compile_ahead(runner, error);
    if (unit->collected) /* otherwise the worker may be reading it */
        unit->collected = NULL;
    om_report_changed(&unit->runtime->report);
    return status;
}

om_status om_runner_create_precompiled(om_runtime *runtime, const om_onnx_model *model, const char *name,
                                       const om_precompiled *precompiled, om_runner **out, om_error *error)
{
    om_runner *runner = *out = calloc(1, sizeof *runner);
    if (!runner)
        return om_no_memory(error);
    runner->owner = om_runtime_state_owner(runtime);
    const om_options *options = precompiled->options ? precompiled->options : &runtime->options;
    om_status status = om_unit_init(&runner->unit, runtime, options, model, name, error);
    if (status == OM_OK)
        status = start(runner, precompiled, error);
    if (status != OM_OK) {
        om_runner_destroy(runner);
        *out = NULL;
    }
    return status;
}

om_status om_runner_create(om_runtime *runtime, const om_onnx_model *model, const char *name, om_runner **out,
                           om_error *error)
{
    return om_runner_create_precompiled(runtime, model, name, &(om_precompiled){0}, out, error);
}

void om_runner_destroy(om_runner *runner)
{
    om_runtime *runtime = runner ? runner->unit.runtime : NULL;
    if (!runner || !om_runtime_enter_if_intact(runtime, &runner->owner))
        return;
    if (runner->variants)
        om_variants_stop(runner->variants);
    om_report_leave(&runtime->report, runner);
    om_variants_destroy(runner->variants);

    om_unit_free(&runner->unit);
    free(runner);
    om_runtime_leave(runtime);
}

static om_status check_input(const om_onnx_value *declared, const om_tensor *input, bool needs_data, om_error *error)
{
    OM_TRY(om_type_check(&input->type, error));
    om_dtype dtype = om_onnx_dtype(declared->elem_type);
    if (dtype != OM_NO_DTYPE && dtype != input->type.dtype)
        return om_error_set(error, OM_INVALID, "it is %s, but the model takes %s; convert it",
                            om_dtype_name(input->type.dtype), om_dtype_name(dtype));
    if (needs_data && !input->data && om_type_count(&input->type))
        return om_error_set(error, OM_INVALID, "it has no data");
    return OM_OK;
}

/* If the unit has sizes among its inputs, `passed` gets what the variants are to see. */
static om_status check_inputs(const om_unit *unit, const om_tensor *inputs, bool need_data, om_tensor *passed,
                              om_error *error)
{
    for (int i = 0; i < unit->n_inputs; i++) {
        om_status status =
            check_input(om_unit_input(unit, i), &inputs[i], need_data || unit->known[i] || unit->is_size[i], error);
        if (status == OM_OK && passed && unit->is_size[i])
            status = om_size_as_shape(&inputs[i], &passed[i], error);
        else if (passed)
            passed[i] = inputs[i];
        if (status != OM_OK) {
            om_error_prefix(error, "input '%s'", om_unit_input(unit, i)->name);
            return status;
        }
    }
    return OM_OK;
}

static om_status run(om_runner *runner, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    OM_TRY(om_cpu_calls_recall(&runner->cpu_calls, &runner->unit, inputs, error));
    om_renew_noise();
    om_unaliased_outputs unaliased;
    OM_TRY(om_unaliased_begin(&unaliased, &runner->unit, inputs, outputs, error));
    om_status status = om_variants_run(runner->variants, inputs, om_unaliased_allocator(&unaliased), error);
    om_unaliased_end(&unaliased, status);
    if (status == OM_UNSUPPORTED && runner->has_cpu_fallback)
        om_cpu_calls_remember(&runner->cpu_calls, &runner->unit, inputs, error);
    om_report_called(&runner->unit.runtime->report);
    return status;
}

/* Without outputs it only prepares. */
static om_status serve(om_runner *runner, const om_tensor *inputs, const om_outputs *outputs, om_error *error)
{
    om_unit *unit = &runner->unit;
    OM_TRY(enter(runner, error));
    om_tensor *passed =
        unit->has_sizes ? om_workspace_take(&unit->runtime->workspaces, (size_t)unit->n_inputs * sizeof *passed) : NULL;
    om_status status =
        unit->has_sizes && !passed ? om_no_memory(error) : check_inputs(unit, inputs, outputs != NULL, passed, error);
    inputs = passed ? passed : inputs;
    if (status == OM_OK)
        status = outputs ? run(runner, inputs, *outputs, error)
                         : om_variants_prepare(runner->variants, inputs, false, error);
    om_workspace_give(&unit->runtime->workspaces, passed);
    om_runtime_leave(unit->runtime);
    return status;
}

om_status om_runner_prepare(om_runner *runner, const om_tensor *inputs, om_error *error)
{
    return serve(runner, inputs, NULL, error);
}

om_status om_runner_run(om_runner *runner, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    return serve(runner, inputs, &outputs, error);
}

void om_runner_count_cpu_call(om_runner *runner, const om_error *cause)
{
    if (enter(runner, NULL) != OM_OK)
        return;
    om_cpu_calls_add(&runner->cpu_calls, &runner->unit, 1, cause);
    om_report_called(&runner->unit.runtime->report);
    om_runtime_leave(runner->unit.runtime);
}

om_engine om_runner_last_engine(om_runner *runner)
{
    return runner->variants ? om_variants_last_engine(runner->variants) : runner->unit.runtime->engine;
}
