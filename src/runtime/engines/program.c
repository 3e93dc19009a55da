#include "runtime/engines/program.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/compare.h"
#include "compile/merge.h"
#include "ir/build.h"
#include "runtime/engines/guard.h"

/* Wide enough for another order of summation or for half precision. The device's known faults are far coarser. */
static const om_tolerance single_tolerance = {.relative = 0.01, .outliers = 0.001};
static const om_tolerance half_tolerance = {.relative = 0.1, .outliers = 0.02};

/* A flexible program may be right at its default shape only, so the first result of this many shapes is compared. */
enum { DOUBTED_SHAPES = 3 };

/* It has a guard, or a file and its executable, or neither if the boundary gives every output. */
struct om_program {
    om_unit *unit;
    om_boundary boundary;
    om_guard *guard;
    om_tolerance tolerance;
    om_coreml_file *file;
    om_executable *executable;
    om_merge *merge; /* a flexible program has this, and no executable */
    atomic_int bindings;
    om_arena arena;
    bool shipped;        /* the file came with a precompiled model */
    bool bound;          /* the guard and the file are a flexible program's */
    atomic_bool doubted; /* its next result is to be compared */
};

/* Raises the file for the boundary's features. */
static om_status raise_file(const om_program *program, om_graph *g, om_error *error)
{
    const om_boundary *boundary = &program->boundary;
    const om_interface *interface = om_coreml_interface(program->file);
    if (interface->n_inputs != boundary->n_input_features || interface->n_outputs != boundary->n_output_features)
        return om_error_set(error, OM_INTERNAL, "the emitted file does not have the program's features");
    om_tensor *inputs = OM_GRAPH_NEW(g, om_tensor, boundary->n_input_features);
    for (int i = 0, feature = 0; inputs && i < boundary->n_inputs; i++)
        if (boundary->inputs[i].route == OM_ROUTE_PROGRAM)
            inputs[feature++].type = boundary->inputs[i].feature_type;
    if (inputs)
        om_coreml_raise(g, program->file, interface, inputs);
    for (int i = 0, feature = 0; !om_failed(g) && i < boundary->n_outputs; i++) {
        const om_crossing *c = &boundary->outputs[i];
        if (c->route != OM_ROUTE_PROGRAM)
            continue;
        om_port *port = &g->outputs.at[feature++];
        if (om_type_count(&port->type) != om_type_count(&c->feature_type))
            return om_error_set(error, OM_INTERNAL, "the emitted file gives output '%s' as %s, not %s", c->name,
                                om_type_spell(&port->type).text, om_type_spell(&c->feature_type).text);
        port->value = om_cast(g, port->value, c->feature_type.dtype);
        port->type = port->value->type;
    }
    return om_graph_status(g, error);
}

static om_status build_executable(om_program *program, om_error *error)
{
    om_graph *g = NULL;
    OM_TRY(om_graph_create(&g, error));
    om_status status = raise_file(program, g, error);
    if (status == OM_INTERNAL && program->shipped) {
        om_error_prefix(error,
                        "the precompiled program does not belong to this model, so compile the ONNX model again");
        status = error->status = OM_INVALID;
    }
    if (status == OM_OK)
        status = om_runtime_executable(program->unit->runtime, g, true, &program->executable, error);
    om_graph_destroy(g);
    return status;
}

static om_status simulate_file(om_program *program, const char *path, om_error *error)
{
    OM_TRY(om_coreml_open(path, &program->file, error));
    OM_TRY(om_coreml_check(program->file, error));
    om_coreml_digest_weights(program->file, program->unit->runtime->pool);
    return program->merge ? OM_OK : build_executable(program, error);
}

static om_status load_on_simulator(om_program *program, const om_package *package, om_notes *notes, om_error *error)
{
    om_entry entry;
    om_path file;
    program->shipped = om_archive_has(program->unit->shipped, package->key);
    om_status status = om_package_open(package, &entry, &file, error);
    if (status == OM_OK)
        status = simulate_file(program, file.text, error);
    if (status == OM_OK)
        status = om_unit_collect(program->unit, package->key, &entry, error);
    pthread_mutex_lock(&program->unit->lock);
    notes->cached = status == OM_OK && !entry.built;
    pthread_mutex_unlock(&program->unit->lock);
    om_entry_close(&entry);
    return status;
}

static om_compute_units choose_units(om_unit *unit, om_graph *g, om_notes *notes)
{
    om_compute_units units = unit->options->compute_units;
    if (unit->recipe.target.format == OM_NEURAL_NETWORK && units != OM_UNITS_CPU_ONLY && om_has_wide_integers(g)) {
        units = OM_UNITS_CPU_ONLY;
        om_unit_retreat(unit, notes, OM_RETREAT_HALF_INTEGERS,
                        "an integer may pass 2048, which a NeuralNetwork rounds on the GPU and the Neural Engine",
                        "using MLComputeUnits=CPUOnly; ModelFormat=MLProgram has no such limit");
    }
    pthread_mutex_lock(&unit->lock);
    notes->compute_units = om_compute_units_name(units);
    pthread_mutex_unlock(&unit->lock);
    return units;
}

static bool computes_in_half(const om_unit *unit, om_graph *g, om_compute_units units)
{
    bool half = units != OM_UNITS_CPU_ONLY &&
                (unit->recipe.target.format == OM_NEURAL_NETWORK || unit->options->low_precision_accumulation);
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++)
        half |= om_dtype_of(schedule.at[i]) == OM_F16;
    om_schedule_free(&schedule);
    return half;
}

static om_status load(om_program *program, om_graph *g, const char *label, om_notes *notes, om_error *error)
{
    om_unit *unit = program->unit;
    OM_TRY(om_boundary_init(&program->boundary, g, error));
    if (!program->boundary.n_output_features)
        return OM_OK;
    om_compute_units units = choose_units(unit, g, notes);
    om_package package = om_package_of(unit, g, program->merge ? &program->merge->flexible : NULL, label);
    if (!unit->runtime->device)
        return load_on_simulator(program, &package, notes, error);
    program->tolerance = computes_in_half(unit, g, units) ? half_tolerance : single_tolerance;
    return om_guard_open(unit, &package, units, notes, &program->guard, error);
}

static om_status create(om_unit *unit, om_program **out, om_error *error)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return om_no_memory(error);
    (*out)->unit = unit;
    return OM_OK;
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
    *out = NULL;
    OM_TRY(om_compile_legalise(g, &unit->recipe, error));
    OM_TRY(create(unit, out, error));
    return keep_if_sound(load(*out, g, label, notes, error), out);
}

static om_status merge_and_load(om_program *program, om_family family, const char *label, om_notes *notes,
                                om_error *error)
{
    if (!om_family_has_range(&family))
        OM_TRY(om_family_list(&family, &program->arena, error));
    OM_TRY(om_merge_create(&family, NULL, &program->merge, error));
    return load(program, program->merge->flexible.template.graph, label, notes, error);
}

om_status om_program_merge(om_unit *unit, const om_family *family, const char *label, om_notes *notes, om_program **out,
                           om_error *error)
{
    OM_TRY(create(unit, out, error));
    return keep_if_sound(merge_and_load(*out, *family, label, notes, error), out);
}

om_status om_program_bind(om_program *flexible, om_graph *g, om_program **out, om_error *error)
{
    *out = NULL;
    OM_TRY(om_compile_legalise(g, &flexible->merge->family.recipe, error));
    OM_TRY(om_template_fits(&flexible->merge->flexible.template, g, error));
    OM_TRY(create(flexible->unit, out, error));
    om_program *program = *out;
    program->bound = true;
    program->doubted = flexible->bindings < DOUBTED_SHAPES && flexible->bindings++ < DOUBTED_SHAPES;
    program->guard = flexible->guard;
    program->tolerance = flexible->tolerance;
    program->file = flexible->file;
    program->shipped = flexible->shipped;
    om_status status = om_boundary_init(&program->boundary, g, error);
    if (status == OM_OK && program->file)
        status = build_executable(program, error);
    return keep_if_sound(status, out);
}

void om_program_destroy(om_program *program)
{
    if (!program)
        return;
    if (!program->bound)
        om_guard_close(program->guard);
    if (program->executable)
        om_executable_destroy(program->executable);
    if (!program->bound)
        om_coreml_close(program->file);
    om_merge_destroy(program->merge);
    om_arena_free(&program->arena);
    om_boundary_free(&program->boundary);
    free(program);
}

const om_boundary *om_program_boundary(const om_program *program)
{
    return &program->boundary;
}

typedef struct call {
    const om_program *program;
    const om_tensor *inputs;
    void *const *outputs;
    om_frame frame;
    om_host_oracle reference;
    om_tensor *wanted; /* once solved */
} call;

static om_status solve(void *context, om_error *error)
{
    call *c = context;
    if (c->wanted)
        return OM_OK;
    c->wanted = calloc((size_t)c->program->boundary.n_outputs, sizeof *c->wanted);
    if (!c->wanted)
        return om_no_memory(error);
    OM_TRY(c->reference.run(c->reference.context, c->inputs, om_outputs_into(c->wanted), error));
    for (int i = 0; i < c->program->boundary.n_outputs; i++)
        OM_TRY(om_boundary_check_output(&c->program->boundary.outputs[i], c->wanted[i].data, error));
    return OM_OK;
}

static om_status compare(void *context, om_error *error)
{
    call *c = context;
    const om_boundary *boundary = &c->program->boundary;
    om_boundary_leave(boundary, &c->frame, c->inputs, c->outputs);
    om_status status = OM_OK;
    for (int i = 0; i < boundary->n_outputs && status == OM_OK; i++) {
        om_tensor got = {boundary->outputs[i].type, c->outputs[i]};
        status = om_compare_result(boundary->outputs[i].name, &got, &c->wanted[i], c->program->tolerance, error);
    }
    if (status != OM_OK)
        om_error_prefix(error, "Core ML's first result is not the host's");
    return status;
}

om_status om_program_run(om_program *program, const om_tensor *inputs, void *const *outputs, om_host_oracle reference,
                         om_error *error)
{
    om_workspace *workspace = &program->unit->runtime->workspace;
    void *memory = om_workspace_take(workspace, program->boundary.frame_size);
    if (!memory)
        return om_no_memory(error);
    call c = {program,   inputs, outputs, om_boundary_enter(&program->boundary, inputs, outputs, memory),
              reference, NULL};
    om_status status = OM_OK;
    if (program->guard)
        status = om_guard_predict(program->guard, &c.frame,
                                  &(om_judge){solve, compare, &c, atomic_exchange(&program->doubted, false)}, error);
    else if (program->executable)
        status =
            om_executable_run(program->executable, (const void *const *)c.frame.input_data, c.frame.output_data, error);
    if (status == OM_OK)
        om_boundary_leave(&program->boundary, &c.frame, inputs, outputs);
    /* The simulator checks every int32 on the way. Of a NeuralNetwork's integers, and a device's, only these are seen.
     */
    for (int i = 0; i < program->boundary.n_outputs && status == OM_OK; i++)
        status = om_boundary_check_output(&program->boundary.outputs[i], outputs[i], error);
    om_tensors_free(c.wanted, program->boundary.n_outputs);
    om_workspace_give(workspace, memory);
    return status;
}

bool om_program_is_lost(const om_program *program)
{
    return program->guard && om_guard_is_lost(program->guard);
}
