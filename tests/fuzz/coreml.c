/* A Core ML file of either format, through reading, the rule checker, raising and execution. */
#include <string.h>

#include "coreml/coreml.h"
#include "harness.h"

#define MODEL_FOLDER "model.mlpackage/Data/com.apple.CoreML/"

/* The path to open: the package if the input has a manifest, else the model file. */
static om_path unpack(om_bytes input)
{
    om_bytes parts[2] = {0};
    om_wire_fault fault = OM_WIRE_SOUND;
    for (om_wire w = om_wire_open(input, &fault); om_wire_next(&w);)
        if (w.field == FUZZ_MANIFEST_FIELD || w.field == FUZZ_WEIGHTS_FIELD)
            parts[w.field == FUZZ_WEIGHTS_FIELD] = w.bytes;
    if (parts[1].data)
        fuzz_file(MODEL_FOLDER "weights/weight.bin", parts[1]);
    om_path model = fuzz_file(MODEL_FOLDER "model.mlmodel", input);
    if (!parts[0].data)
        return model;
    fuzz_file("model.mlpackage/Manifest.json", parts[0]);
    return fuzz_path("model.mlpackage");
}

static bool read_violation(void *context, const om_violation *violation)
{
    (void)context;
    if (!*violation->rule || !strlen(violation->message))
        fuzz_finding("a violation without its rule or message", violation->message);
    return true;
}

static const om_interface *program_of(const om_coreml_file *file)
{
    return om_coreml_detector_network(file) ? om_coreml_detector_network(file) : om_coreml_interface(file);
}

static bool raise_and_execute(const om_coreml_file *file, om_tensor *inputs, bool *needs_values)
{
    om_error error;
    om_graph *g = NULL;
    fuzz_require(om_graph_create(&g, &error), &error);
    *needs_values = om_coreml_raise(g, file, program_of(file), inputs) == OM_RAISE_NEEDS_VALUES;
    bool ran = fuzz_accepted(om_graph_status(g, &error), &error) && fuzz_execute(g, false);
    om_graph_destroy(g);
    return ran;
}

/* The same by the public interface, once the graph is known to be small. */
static void run_as_user(om_arena *arena, const char *path)
{
    om_error error;
    om_model *model = NULL;
    om_config *config = fuzz_config();
    bool ready = fuzz_accepted(om_model_open(path, config, &model, &error), &error);
    int n_inputs = ready ? om_model_input_count(model) : 0, n_outputs = ready ? om_model_output_count(model) : 0;
    om_tensor *tensors = OM_NEW(arena, om_tensor, n_inputs + n_outputs), *outputs = tensors + n_inputs;
    for (int i = 0; i < n_inputs && ready; i++) {
        tensors[i].type = om_model_input_type(model, i);
        ready = fuzz_is_small(&tensors[i].type);
        if (ready)
            fuzz_fill(arena, &tensors[i], false);
    }
    om_state *state = NULL;
    for (int i = 0; ready && i < om_model_state_count(model); i++) {
        om_type type = om_model_state_type(model, i);
        ready = fuzz_is_small(&type);
    }
    if (ready && fuzz_accepted(om_model_make_state(model, &state, &error), &error))
        fuzz_accepted(om_model_run_with_state(model, state, tensors, n_inputs, outputs, n_outputs, &error), &error);
    om_state_destroy(state);
    for (int i = 0; i < n_outputs; i++)
        om_tensor_free(&outputs[i]);
    om_model_close(model);
    om_config_destroy(config);
}

static bool run(om_arena *arena, const om_coreml_file *file)
{
    const om_interface *interface = program_of(file);
    om_tensor *inputs = OM_NEW(arena, om_tensor, interface->n_inputs);
    bool small = true, needs_values = false;
    for (int i = 0; i < interface->n_inputs; i++) {
        inputs[i].type = interface->inputs[i].type;
        small &= fuzz_is_small(&inputs[i].type);
    }
    bool ran = raise_and_execute(file, inputs, &needs_values);
    if (!needs_values || !small)
        return ran;
    for (int i = 0; i < interface->n_inputs; i++)
        fuzz_fill(arena, &inputs[i], false);
    return raise_and_execute(file, inputs, &needs_values);
}

bool fuzz_coreml(om_bytes input)
{
    om_error error;
    om_arena arena = {0};
    om_coreml_file *file = NULL;
    om_path path = unpack(input);
    if (!fuzz_accepted(om_coreml_open(path.text, &file, &error), &error))
        return false;
    fuzz_require(om_coreml_violations(file, read_violation, NULL, &error), &error);
    bool ran = run(&arena, file);
    if (ran)
        run_as_user(&arena, path.text);
    om_coreml_close(file);
    om_arena_free(&arena);
    return ran;
}
