#include "runtime/engines/program.h"

#include <stdlib.h>

#include "passes/passes.h"
#include "runtime/engines/compute_units.h"
#include "runtime/engines/device_program.h"
#include "runtime/engines/simulator.h"

/* It is on the device or on the simulator, or on neither if the boundary gives every output. */
struct om_program {
    om_unit *unit;
    const om_mend *mend;
    om_boundary boundary;
    om_padding padding; /* if it has a contract */
    om_device_program *device;
    bool half_precision; /* on the device */
    om_simulated_file simulated;
    om_executable *executable; /* on the simulator */
};

static om_status legalise(om_program *program, om_graph *g, om_error *error)
{
    om_unit *unit = program->unit;
    bool padded = program->padding.contract != NULL;
    if (!padded)
        OM_TRY(om_boundary_watch_integers(&program->boundary, g, error));
    om_recipe recipe = unit->recipe;
    recipe.keep_fp32 = program->mend->keep_fp32;
    om_compile_forms(g, &recipe);
    if (padded) { /* what the host computes has none of Core ML's limits, but the precision must see it */
        OM_TRY(om_padding_hoist(&program->padding, unit->runtime, g, error));
        OM_TRY(om_boundary_watch_integers(&program->boundary, g, error));
    }
    om_legalise(g, &unit->recipe.target);
    OM_TRY(om_graph_status(g, error));
    return om_boundary_init(&program->boundary, g, error);
}

static om_status load(om_program *program, om_graph *g, const char *label, om_notes *notes, om_error *error)
{
    om_unit *unit = program->unit;
    if (!program->boundary.n_output_features)
        return OM_OK;
    om_compute_units units = om_choose_compute_units(unit, g, notes);
    om_package package = om_package_of(unit, g, label);
    if (!unit->runtime->device)
        return om_simulator_open(unit, &package, notes, &program->simulated, error);
    program->half_precision = om_computes_in_half(unit, g, units);
    return om_device_program_open(unit, &package, units, notes, &program->device, error);
}

static om_status prepare_to_run(om_program *program, om_error *error)
{
    const om_simulated_file *simulated = &program->simulated;
    if (!simulated->file)
        return OM_OK;
    return om_simulator_prepare(program->unit, simulated, &program->boundary, &program->executable, error);
}

om_status om_program_create(om_unit *unit, om_graph *g, const om_contract *contract, const char *label, om_notes *notes,
                            om_program **out, om_error *error)
{
    om_program *program = calloc(1, sizeof *program);
    if (!program)
        return om_no_memory(error);
    program->unit = unit;
    program->mend = om_latest_mend(&unit->mends);
    program->padding.contract = contract;
    om_status status = legalise(program, g, error);
    if (status == OM_OK)
        status = load(program, g, label, notes, error);
    if (status == OM_OK)
        status = prepare_to_run(program, error);
    if (status != OM_OK)
        om_program_destroy(program);
    *out = status == OM_OK ? program : NULL;
    return status;
}

void om_program_destroy(om_program *program)
{
    if (!program)
        return;
    om_executable_destroy(program->executable);
    om_device_program_close(program->device);
    om_coreml_close(program->simulated.file);
    om_padding_free(&program->padding);
    om_boundary_free(&program->boundary);
    free(program);
}

static om_status run(om_program *program, om_result_check check, om_error *error)
{
    OM_TRY(om_boundary_check(&program->boundary, check.inputs, error));
    om_workspace_pool *workspaces = &program->unit->runtime->workspaces;
    void *memory = om_workspace_take(workspaces, program->boundary.frame_size);
    if (!memory)
        return om_no_memory(error);
    om_frame frame = om_boundary_enter(&program->boundary, check.inputs, check.outputs, memory);
    om_status status = OM_OK;
    if (program->device)
        status = om_device_program_predict(program->device, &frame, &check, error);
    else if (program->executable)
        status =
            om_executable_run(program->executable, (const void *const *)frame.input_data, frame.output_data, error);
    if (status == OM_OK)
        status = om_boundary_leave(&program->boundary, &frame, check.inputs, error);
    om_result_check_free(&check);
    om_workspace_give(workspaces, memory);
    return status;
}

om_status om_program_run(om_program *program, const om_tensor *inputs, void *const *outputs,
                         om_host_reference reference, om_error *error)
{
    om_result_check check = {&program->boundary, inputs, outputs, reference, .half_precision = program->half_precision};
    check.excuses_overflow = program->mend->watches && !program->mend->doubts_device;
    if (!program->padding.contract)
        return run(program, check, error);
    om_padded_call call = {&program->padding, &program->boundary, inputs, outputs,
                           .pool = &program->unit->runtime->workspaces};
    om_status status = om_padded_call_begin(&call, error);
    check.inputs = call.inputs;
    check.outputs = call.outputs;
    check.padded = &call;
    if (status == OM_OK)
        status = run(program, check, error);
    for (int i = 0; status == OM_OK && i < program->boundary.n_outputs; i++)
        om_padded_call_crop(&call, i);
    om_padded_call_end(&call);
    return status;
}

const om_mend *om_program_mend(const om_program *program)
{
    return program->mend;
}

const om_crops *om_program_crops(const om_program *program)
{
    return program->boundary.crops;
}

bool om_program_has_failed(const om_program *program)
{
    return program->device && om_device_program_has_failed(program->device);
}
