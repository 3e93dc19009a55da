#include "runtime/engines/file_runner.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cache/disk.h"
#include "runtime/engines/compute_units.h"
#include "runtime/services.h"

/* A function that is ready to run. */
typedef struct loaded_function {
    const om_interface *interface;
    om_device_model *model;

    /* The simulator keeps the executable for the latest shapes. */
    om_executable *executable;
    om_digest shapes;
    om_type *output_types;
} loaded_function;

struct om_file_runner {
    om_runtime *runtime;
    om_coreml_file *file;
    om_owner owner;
    pthread_mutex_t lock; /* for all below */

    loaded_function current;
    loaded_function previous; /* kept only if it takes turns with others */
    bool needs_values;
    om_stage stage; /* holds the compiled bundle */
};

static om_status check_rules(const om_file_runner *runner, om_error *error)
{
    om_error violation = {0};
    if (runner->runtime->engine != OM_ENGINE_SIMULATOR || om_coreml_check(runner->file, &violation) == OM_OK)
        return OM_OK;
    if (om_coreml_is_ours(runner->file))
        return om_error_set(error, violation.status, "%s", violation.message);
    om_warn(&runner->runtime->log, "%s", violation.message);
    return OM_OK;
}

/* At once, since the file may be another by the first call. */
static om_status compile(om_file_runner *runner, const char *path, om_error *error)
{
    om_path source;
    OM_TRY(om_absolute_path(path, &source, error));
    OM_TRY(om_stage_temporary(&runner->stage, "model.mlmodelc", error));
    om_unlock_if_descriptors_are_scarce(&runner->stage.lock);
    return om_device_compile(runner->runtime->device, source.text, runner->stage.path.text, error);
}

om_status om_file_runner_open(om_runtime *runtime, const char *path, om_file_runner **out, om_error *error)
{
    om_file_runner *runner = *out = malloc(sizeof *runner);
    if (!runner)
        return om_no_memory(error);
    *runner = (om_file_runner){
        .runtime = runtime, .owner = om_runtime_state_owner(runtime), .lock = PTHREAD_MUTEX_INITIALIZER};
    om_status status = om_coreml_open_snapshot(path, &runner->file, error);
    if (status == OM_OK)
        status = check_rules(runner, error);
    if (status == OM_OK && runtime->device)
        status = compile(runner, path, error);
    else if (status == OM_OK)
        om_coreml_digest_weights(runner->file, runtime->pool);
    if (status != OM_OK) {
        om_file_runner_close(runner);
        *out = NULL;
    }
    return status;
}

static void unload(loaded_function *function)
{
    om_executable_destroy(function->executable);
    free(function->output_types);
    om_device_release(function->model);
    *function = (loaded_function){0};
}

/* As a decoder's functions do, which have states or else a limit for their place in the cache. */
static bool takes_turns(const om_interface *function)
{
    bool has_limit = false;
    for (int i = 0; i < function->n_inputs; i++)
        has_limit |= function->inputs[i].below > 0;
    return function->n_states || has_limit;
}

static void turn_to(om_file_runner *runner, const om_interface *function)
{
    loaded_function left = runner->current;
    if (left.interface == function)
        return;
    if (runner->previous.interface != function)
        unload(&runner->previous);
    if (left.interface && !takes_turns(left.interface))
        unload(&left);
    runner->current = runner->previous;
    runner->current.interface = function;
    runner->previous = left;
}

void om_file_runner_close(om_file_runner *runner)
{
    om_runtime *runtime = runner ? runner->runtime : NULL;
    if (!runner || !om_runtime_enter_if_intact(runtime, &runner->owner))
        return;
    unload(&runner->current);
    unload(&runner->previous);
    om_stage_discard(&runner->stage);
    if (runner->file)
        om_coreml_close(runner->file);
    pthread_mutex_destroy(&runner->lock);
    free(runner);
    om_runtime_leave(runtime);
}

/* The bundle and the model stay the parent's. */
static om_status start_afresh(void *context, om_error *error)
{
    (void)error;
    om_file_runner *runner = context;
    runner->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    runner->current = runner->previous = (loaded_function){0};
    runner->stage = (om_stage){0};
    return OM_OK;
}

static om_status lock_runner(om_file_runner *runner, om_error *error)
{
    OM_TRY(om_runtime_enter_runner(runner->runtime, &runner->owner, start_afresh, runner, error));
    pthread_mutex_lock(&runner->lock);
    return OM_OK;
}

static void unlock_runner(om_file_runner *runner)
{
    pthread_mutex_unlock(&runner->lock);
    om_runtime_leave(runner->runtime);
}

om_status om_file_runner_choose_function(om_file_runner *runner, const char *name, om_error *error)
{
    return om_coreml_choose_function(runner->file, name, error);
}

const om_coreml_file *om_file_runner_file(const om_file_runner *runner)
{
    return runner->file;
}

/* One call, in the features' own types. */
typedef struct call {
    const om_interface *interface;
    om_state *state;
    om_arena arena;
    om_binding *inputs;
    om_binding *outputs; /* their data is from malloc */
} call;

static om_status check_narrowing(const om_feature *feature, const om_tensor *input, om_error *error)
{
    om_dtype dtype = feature->type.dtype;
    if (!om_is_integer(input->type.dtype) || !om_is_integer(dtype))
        return OM_OK;
    for (int64_t i = 0, count = om_type_count(&input->type); i < count; i++) {
        double value = om_element_double(input, i);
        if (value < om_dtype_lowest(dtype) || value > om_dtype_highest(dtype))
            return om_error_set(error, OM_UNSUPPORTED, "input '%s' holds %.17g, which does not fit the file's %s",
                                feature->source_name, value, om_dtype_name(dtype));
    }
    return OM_OK;
}

static om_status check_limit(const om_feature *feature, const om_tensor *input, om_error *error)
{
    for (int64_t i = 0, count = feature->below ? om_type_count(&input->type) : 0; i < count; i++) {
        double value = om_element_double(input, i);
        if (!(value >= 0 && value < (double)feature->below))
            return om_error_set(error, OM_INVALID, "input '%s' is %.17g, but must be from 0 to %lld in this model%s",
                                feature->source_name, value, (long long)feature->below - 1,
                                value > 0 ? "; convert it again with more room" : "");
    }
    return OM_OK;
}

static om_status bind_input(call *c, const om_feature *feature, const om_tensor *input, om_binding *out,
                            om_error *error)
{
    OM_TRY(om_type_check(&input->type, error));
    OM_TRY(check_limit(feature, input, error));
    OM_TRY(check_narrowing(feature, input, error));
    *out = (om_binding){feature->name, *input, feature->kind};
    if (om_same_shape(&input->type, &feature->source_type) || feature->kind == OM_FEATURE_NUMBER)
        out->tensor.type = feature->type;
    out->tensor.type.dtype = feature->type.dtype;
    if (om_type_count(&out->tensor.type) != om_type_count(&input->type))
        return om_error_set(error, OM_INVALID, "the file's metadata does not match its input '%s'", feature->name);
    if (input->type.dtype == feature->type.dtype)
        return OM_OK;
    out->tensor.data = om_arena_alloc(&c->arena, om_type_bytes(&out->tensor.type), 1);
    if (!out->tensor.data)
        return om_no_memory(error);
    om_convert_elements(feature->type.dtype, out->tensor.data, input->type.dtype, input->data,
                        (size_t)om_type_count(&input->type));
    return OM_OK;
}

static om_status raise_into(om_file_runner *runner, call *c, om_graph *g, om_error *error)
{
    om_tensor *inputs = OM_NEW(&c->arena, om_tensor, c->interface->n_inputs);
    if (!inputs)
        return om_no_memory(error);
    for (int i = 0; i < c->interface->n_inputs; i++)
        inputs[i] = (om_tensor){c->inputs[i].tensor.type, runner->needs_values ? c->inputs[i].tensor.data : NULL};
    runner->needs_values |= om_coreml_raise(g, runner->file, c->interface, inputs) == OM_RAISE_NEEDS_VALUES;
    OM_TRY(om_graph_status(g, error));
    om_type *types = runner->current.output_types = calloc((size_t)g->outputs.count + 1, sizeof *types);
    if (!types)
        return om_no_memory(error);
    for (int i = 0; i < g->outputs.count; i++)
        types[i] = g->outputs.at[i].type;
    bool refuse_faults = runner->runtime->engine == OM_ENGINE_SIMULATOR && om_coreml_is_ours(runner->file);
    if (runner->runtime->engine == OM_ENGINE_SIMULATOR)
        om_imitate_units(runner->runtime, g);
    return om_runtime_executable(runner->runtime, g, refuse_faults, &runner->current.executable, error);
}

/* The executable for the earlier shapes goes last, so that the new one finds the weights prepared. */
static om_status build_executable(om_file_runner *runner, call *c, om_digest shapes, om_error *error)
{
    om_graph *g = NULL;
    OM_TRY(om_graph_create(&g, error));
    loaded_function earlier = runner->current;
    runner->current = (loaded_function){.interface = c->interface, .shapes = shapes};
    om_status status = raise_into(runner, c, g, error);
    om_graph_destroy(g);
    unload(&earlier);
    return status;
}

static om_status prepare_simulator(om_file_runner *runner, call *c, om_error *error)
{
    turn_to(runner, c->interface);
    om_digest shapes = {0};
    for (int i = 0; i < c->interface->n_inputs; i++)
        shapes = om_digest_add_string(shapes, om_type_spell(&c->inputs[i].tensor.type).text);
    bool with_values = runner->needs_values;
    if (runner->current.executable && !with_values && om_digest_equal(shapes, runner->current.shapes))
        return OM_OK;
    om_status status = build_executable(runner, c, shapes, error);
    return runner->needs_values && !with_values ? build_executable(runner, c, shapes, error) : status;
}

static om_status simulate(om_file_runner *runner, call *c, om_error *error)
{
    OM_TRY(prepare_simulator(runner, c, error));
    const void **inputs = OM_NEW(&c->arena, const void *, c->interface->n_inputs + c->interface->n_states);
    void **outputs = OM_NEW(&c->arena, void *, c->interface->n_outputs + c->interface->n_states);
    if (!inputs || !outputs)
        return om_no_memory(error);
    for (int i = 0; i < c->interface->n_inputs; i++)
        inputs[i] = c->inputs[i].tensor.data;
    for (int i = 0; i < c->interface->n_outputs; i++) {
        OM_TRY(om_tensor_alloc(&runner->current.output_types[i], &c->outputs[i].tensor, error));
        outputs[i] = c->outputs[i].tensor.data;
    }
    for (int i = 0; i < c->interface->n_states; i++)
        inputs[c->interface->n_inputs + i] = outputs[c->interface->n_outputs + i] =
            om_state_find(c->state, c->interface->states[i].name)->tensor.data;
    return om_executable_run(runner->current.executable, inputs, outputs, error);
}

typedef struct traits {
    bool half_precision, computes_sizes;
} traits;

static void note_traits(void *context, const char *type, bool half)
{
    traits *t = context;
    t->half_precision |= half;
    t->computes_sizes |= strcmp(type, "shape") == 0;
}

/* A program that computes sizes cannot use the Neural Engine, and has failed to load where that was allowed. */
static void suit_flexible_program(const om_file_runner *runner, om_device_options *options)
{
    traits t = {0};
    om_coreml_visit_ops(runner->file, note_traits, &t);
    if (t.computes_sizes && !om_options_given(&runner->runtime->options, "MLComputeUnits"))
        options->compute_units = OM_UNITS_CPU_AND_GPU;
    options->reshapes = om_choose_reshape_hint(options->compute_units, t.half_precision && !t.computes_sizes);
}

/* A detector's first inputs are its network's. */
static om_status simulate_detector(om_file_runner *runner, call *c, const om_interface *network, om_error *error)
{
    int n_inputs = c->interface->n_inputs;
    call first = {
        .interface = network, .inputs = c->inputs, .outputs = OM_NEW(&c->arena, om_binding, network->n_outputs)};
    om_tensor *inputs = OM_NEW(&c->arena, om_tensor, n_inputs + network->n_outputs), kept[2] = {0};
    if (!first.outputs || !inputs)
        return om_no_memory(error);
    om_tensor *found = inputs + n_inputs;
    om_status status = simulate(runner, &first, error);
    for (int i = 0; i < n_inputs + network->n_outputs; i++)
        inputs[i] = i < n_inputs ? c->inputs[i].tensor : first.outputs[i - n_inputs].tensor;
    if (status == OM_OK)
        status = om_coreml_suppress(runner->file, inputs, found, kept, error);
    for (int i = 0; i < OM_COUNT(kept); i++)
        c->outputs[i].tensor = kept[i];
    for (int i = 0; i < network->n_outputs; i++)
        free(found[i].data);
    om_arena_free(&first.arena);
    return status;
}

/* Systems before iOS 18 cannot be told a function. */
static om_device_options device_options(const om_file_runner *runner, const om_interface *function)
{
    om_device_options options = om_runtime_device_options(runner->runtime);
    options.function = om_coreml_has_functions(runner->file) ? function->function : NULL;
    bool flexible = false;
    for (int i = 0; i < function->n_inputs; i++)
        flexible |= function->inputs[i].flexible;
    if (flexible)
        suit_flexible_program(runner, &options);
    return options;
}

static om_status load_on_device(om_file_runner *runner, const om_interface *function, om_error *error)
{
    turn_to(runner, function);
    if (runner->current.model)
        return OM_OK;
    om_device *device = runner->runtime->device;
    om_device_options options = device_options(runner, function);
    return om_device_load(device, runner->stage.path.text, &options, &runner->current.model, error);
}

static om_status predict(om_file_runner *runner, call *c, om_error *error)
{
    const om_interface *interface = c->interface;
    OM_TRY(load_on_device(runner, interface, error));
    return om_device_predict(runner->current.model, c->state ? c->state->device : NULL, c->inputs, interface->n_inputs,
                             c->outputs, interface->n_outputs, error);
}

static om_status hand_back(const call *c, int index, om_outputs outputs, om_error *error)
{
    const om_feature *feature = &c->interface->outputs[index];
    const om_tensor *result = &c->outputs[index].tensor;
    int64_t count = om_type_count(&result->type);
    om_type type =
        !feature->flexible && count == om_type_count(&feature->source_type) ? feature->source_type : result->type;
    type.dtype = feature->source_type.dtype;
    void *data = NULL;
    OM_TRY(outputs.allocate(outputs.context, index, &type, &data, error));
    om_convert_elements(type.dtype, data, result->type.dtype, result->data, (size_t)count);
    return OM_OK;
}

static om_status compute(om_file_runner *runner, call *c, om_error *error)
{
    bool on_device = runner->runtime->device != NULL;
    const om_interface *network = om_coreml_detector_network(runner->file);
    OM_TRY(om_state_check(c->state, c->interface, on_device, error));
    if (c->state)
        pthread_mutex_lock(&c->state->lock);
    om_status status = on_device ? predict(runner, c, error)
                       : network ? simulate_detector(runner, c, network, error)
                                 : simulate(runner, c, error);
    if (c->state)
        pthread_mutex_unlock(&c->state->lock);
    return status;
}

static om_status run(om_file_runner *runner, call *c, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    const om_interface *interface = c->interface;
    for (int i = 0; i < interface->n_inputs; i++)
        OM_TRY(bind_input(c, &interface->inputs[i], &inputs[i], &c->inputs[i], error));
    for (int i = 0; i < interface->n_outputs; i++)
        c->outputs[i] =
            (om_binding){interface->outputs[i].name, .kind = interface->outputs[i].kind, .classifier = interface};
    OM_TRY(lock_runner(runner, error));
    om_status status = compute(runner, c, error);
    unlock_runner(runner);
    for (int i = 0; i < interface->n_outputs && status == OM_OK; i++)
        status = hand_back(c, i, outputs, error);
    return status;
}

om_status om_file_runner_make_state(om_file_runner *runner, om_state **out, om_error *error)
{
    const om_interface *function = om_coreml_interface(runner->file);
    *out = NULL;
    OM_TRY(lock_runner(runner, error));
    bool on_device = runner->runtime->device && function->n_states;
    om_status status = on_device ? load_on_device(runner, function, error) : OM_OK;
    if (status == OM_OK)
        status = om_state_create(function, on_device ? runner->current.model : NULL, out, error);
    unlock_runner(runner);
    return status;
}

om_status om_file_runner_run(om_file_runner *runner, const om_interface *function, om_state *state,
                             const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    call c = {.interface = function, .state = state};
    c.inputs = OM_NEW(&c.arena, om_binding, c.interface->n_inputs);
    c.outputs = OM_NEW(&c.arena, om_binding, c.interface->n_outputs);
    om_status status = c.inputs && c.outputs ? run(runner, &c, inputs, outputs, error) : om_no_memory(error);
    for (int i = 0; c.outputs && i < c.interface->n_outputs; i++)
        free(c.outputs[i].tensor.data);
    om_arena_free(&c.arena);
    return status;
}

om_status om_file_runner_plan(om_file_runner *runner, om_plan_visitor *visit, void *context, om_error *error)
{
    if (!runner->runtime->device)
        return om_error_set(error, OM_UNSUPPORTED, "only the engine 'coreml' has a compute plan");
    const om_interface *function = om_coreml_interface(runner->file);
    om_device_options options = device_options(runner, function);
    OM_TRY(lock_runner(runner, error));
    om_status status = load_on_device(runner, function, error);
    if (status == OM_OK)
        status = om_device_plan(runner->runtime->device, runner->stage.path.text, &options, visit, context, error);
    unlock_runner(runner);
    return status;
}
