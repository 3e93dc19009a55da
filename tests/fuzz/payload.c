/* The payload of an EPContext node, through reading, unpacking the programs that it ships, and a call.
 * No mutation would get past the checksum, so the input is the message alone, and gets its envelope here. */
#include <stdlib.h>
#include <string.h>

#include "api/config.h"
#include "compile/compile.h"
#include "harness.h"
#include "runtime/payload.h"
#include "runtime/runner.h"

static om_bytes seal(om_arena *arena, om_bytes message)
{
    static const uint8_t header[] = {'o', 'n', 'e', 'm', 'i', 'l', 'c', 'x', 1, 0, 0, 0};
    size_t size = sizeof header + message.size;
    uint8_t *sealed = om_arena_alloc(arena, size + sizeof(om_digest), 1);
    memcpy(sealed, header, sizeof header);
    if (message.size)
        memcpy(sealed + sizeof header, message.data, message.size);
    om_digest checksum = om_digest_bytes(sealed, size);
    memcpy(sealed + size, &checksum, sizeof checksum);
    return (om_bytes){sealed, size + sizeof checksum};
}

/* The runner also compiles for the sizes in Dims, and pads up to them. */
static bool has_small_dims(const om_dims *dims)
{
    enum { LARGEST_SIZE = 16 };
    for (int i = 0; i < dims->count; i++)
        if (dims->at[i].sizes[dims->at[i].count - 1] > LARGEST_SIZE)
            return false;
    return true;
}

static om_tensor *small_inputs(om_arena *arena, const om_onnx_model *model, const om_options *options)
{
    om_error error;
    om_graph *g = NULL;
    om_tensor *known = NULL;
    om_tensor *inputs = has_small_dims(&options->dims) ? fuzz_inputs(arena, model, false, &known) : NULL;
    if (!inputs || !fuzz_accepted(om_compile_graph(model, known, &g, &error), &error))
        return NULL;
    bool small = fuzz_size_of(g) == FUZZ_SMALL;
    om_graph_destroy(g);
    return small ? inputs : NULL;
}

static bool run(om_arena *arena, const om_onnx_model *model, const om_options *options, const om_archive *archive)
{
    om_error error;
    om_runtime *runtime = NULL;
    om_runner *runner = NULL;
    om_precompiled precompiled = {.options = options, .shipped = archive};
    om_tensor *inputs = small_inputs(arena, model, options);
    om_tensor *outputs = OM_NEW(arena, om_tensor, model->graph.n_outputs);
    bool ran =
        inputs && fuzz_accepted(om_runtime_create(options, (om_log){0}, &runtime, &error), &error) &&
        fuzz_accepted(om_runner_create_precompiled(runtime, model, "fuzz", &precompiled, &runner, &error), &error) &&
        fuzz_accepted(om_runner_run(runner, inputs, om_outputs_into(outputs), &error), &error);
    for (int i = 0; i < model->graph.n_outputs; i++)
        free(outputs[i].data);
    om_runner_destroy(runner);
    om_runtime_destroy(runtime);
    return ran;
}

static bool read_and_run(om_arena *arena, om_bytes payload)
{
    om_error error;
    om_archive archive = {0};
    om_onnx_model *model = NULL;
    om_config *config = fuzz_config();
    fuzz_require(om_config_set(config, "Strict", "1", &error), &error);
    bool ran = fuzz_accepted(om_payload_read(payload, false, &model, &config->options, &archive, &error), &error) &&
               run(arena, model, &config->options, &archive);
    om_onnx_model_destroy(model);
    om_archive_free(&archive);
    om_config_destroy(config);
    return ran;
}

bool fuzz_payload(om_bytes input)
{
    om_arena arena = {0};
    bool has_envelope = input.size && input.data[0] == 'o';
    bool ran = read_and_run(&arena, has_envelope ? input : seal(&arena, input));
    om_arena_free(&arena);
    return ran;
}
