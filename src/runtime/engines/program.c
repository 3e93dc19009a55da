#include "runtime/engines/program.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/engines/compute_units.h"
#include "runtime/engines/device_program.h"
#include "runtime/engines/simulator.h"

/* It is on the device or on the simulator, or on neither if the boundary gives every output. */
typedef struct loaded_file {
    om_device_program *device;
    bool half_precision; /* on the device */
    om_simulated_file simulated;
} loaded_file;

struct om_program {
    om_unit *unit;
    om_boundary boundary;
    loaded_file own;
    const loaded_file *loaded; /* its own, or that of the program that it is bound to */
    om_executable *executable; /* on the simulator, unless it is flexible */
    _Atomic om_check_policy next_check;
};

static om_status create(om_unit *unit, om_program **out, om_error *error)
{
    om_program *program = *out = calloc(1, sizeof *program);
    if (!program)
        return om_no_memory(error);
    program->unit = unit;
    program->loaded = &program->own;
    return OM_OK;
}

static om_status legalise(om_program *program, om_graph *g, const om_recipe *recipe, om_error *error)
{
    OM_TRY(om_boundary_watch_integers(&program->boundary, g, error));
    OM_TRY(om_compile_legalise(g, recipe, error));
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
        return om_simulator_open(unit, &package, notes, &program->own.simulated, error);
    program->own.half_precision = om_computes_in_half(unit, g, units);
    return om_device_program_open(unit, &package, units, notes, &program->own.device, error);
}

static om_status prepare_to_run(om_program *program, om_error *error)
{
    const om_simulated_file *simulated = &program->loaded->simulated;
    if (!simulated->file)
        return OM_OK;
    return om_simulator_prepare(program->unit, simulated, &program->boundary, &program->executable, error);
}

static om_status keep_if_sound(om_status status, om_program **program)
{
    if (status != OM_OK) {
        om_program_destroy(*program);
        *program = NULL;
    }
    return status;
}

om_status om_program_create(om_unit *unit, om_graph *g, const char *label, om_notes *notes, om_program **out,
                            om_error *error)
{
    OM_TRY(create(unit, out, error));
    om_status status = legalise(*out, g, &unit->recipe, error);
    if (status == OM_OK)
        status = load(*out, g, label, notes, error);
    if (status == OM_OK)
        status = prepare_to_run(*out, error);
    return keep_if_sound(status, out);
}

void om_program_destroy(om_program *program)
{
    if (!program)
        return;
    om_executable_destroy(program->executable);
    om_device_program_close(program->own.device);
    om_coreml_close(program->own.simulated.file);
    om_boundary_free(&program->boundary);
    free(program);
}

const om_boundary *om_program_boundary(const om_program *program)
{
    return &program->boundary;
}

static om_status predict(om_program *program, const om_frame *frame, const om_tensor *inputs, void *const *outputs,
                         om_host_reference reference, om_error *error)
{
    om_result_check check = {.boundary = &program->boundary,
                             .inputs = inputs,
                             .outputs = outputs,
                             .reference = reference,
                             .policy = atomic_exchange(&program->next_check, OM_CHECK_UNLESS_TRUSTED),
                             .half_precision = program->loaded->half_precision};
    om_status status = om_device_program_predict(program->loaded->device, frame, &check, error);
    om_result_check_free(&check);
    return status;
}

om_status om_program_run(om_program *program, const om_tensor *inputs, void *const *outputs,
                         om_host_reference reference, om_error *error)
{
    om_workspace_pool *workspaces = &program->unit->runtime->workspaces;
    void *memory = om_workspace_take(workspaces, program->boundary.frame_size);
    if (!memory)
        return om_no_memory(error);
    om_frame frame = om_boundary_enter(&program->boundary, inputs, outputs, memory);
    om_status status = OM_OK;
    if (program->loaded->device)
        status = predict(program, &frame, inputs, outputs, reference, error);
    else if (program->executable)
        status =
            om_executable_run(program->executable, (const void *const *)frame.input_data, frame.output_data, error);
    if (status == OM_OK)
        status = om_boundary_leave(&program->boundary, &frame, inputs, error);
    om_workspace_give(workspaces, memory);
    return status;
}

bool om_program_has_failed(const om_program *program)
{
    return program->loaded->device && om_device_program_has_failed(program->loaded->device);
}
