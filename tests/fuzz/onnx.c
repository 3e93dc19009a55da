/* An ONNX model, through reading, claiming, lowering, optimisation, legalisation, writing, reading back and execution.
 * The bits of its model_version choose the options, so that every input is also a plain model for the command. */
#include "api/config.h"
#include "api/fallbacks.h"
#include "compile/compile.h"
#include "harness.h"
#include "passes/passes.h"

enum {
    TARGET_BITS = 3, /* an index of `targets` */
    HALF_PRECISION = 1 << 2,
    COMPRESSED = 1 << 3,
    STANDALONE = 1 << 4,
    WILD_INPUTS = 1 << 5,
    JOBS = 1 << 6 /* explain and convert too */
};

static const char *const targets[][2] = {
    {"Target", "ios16"}, {"Target", "ios17"}, {"Target", "ios18"}, {"ModelFormat", "NeuralNetwork"}};

typedef struct trial {
    om_bytes input;
    om_onnx_model *model;
    om_config *config;
    om_arena arena;
    bool large; /* it has constants that would take long to write */
} trial;

static bool chose(const trial *t, int bit)
{
    return (t->model->version & bit) != 0;
}

static void configure(trial *t)
{
    om_error error;
    const char *const *target = targets[t->model->version & TARGET_BITS];
    t->config = fuzz_config();
    fuzz_require(om_config_set(t->config, target[0], target[1], &error), &error);
    if (chose(t, HALF_PRECISION))
        fuzz_require(om_config_set(t->config, "Precision", "fp16", &error), &error);
    if (chose(t, COMPRESSED))
        fuzz_require(om_config_set(t->config, "Weights", "int8", &error), &error);
}

/* What we wrote, we must be able to read. */
static bool read_back(trial *t, const char *path)
{
    om_error error;
    om_coreml_file *file = NULL;
    om_graph *g = NULL;
    fuzz_require(om_coreml_open(path, &file, &error), &error);
    fuzz_require(om_coreml_check(file, &error), &error);
    fuzz_require(om_graph_create(&g, &error), &error);
    const om_interface *interface = om_coreml_interface(file);
    om_tensor *inputs = OM_NEW(&t->arena, om_tensor, interface->n_inputs);
    for (int i = 0; i < interface->n_inputs; i++)
        inputs[i].type = interface->inputs[i].type;
    om_coreml_raise(g, file, om_coreml_interface(file), inputs);
    if (g->error.status == OM_INVALID)
        fuzz_finding("a file of ours does not raise", g->error.message);
    bool ran = fuzz_accepted(om_graph_status(g, &error), &error) && fuzz_execute(g, chose(t, WILD_INPUTS));
    om_graph_destroy(g);
    om_coreml_close(file);
    return ran;
}

static bool has_program(const om_graph *g)
{
    for (int i = 0; i < g->outputs.count; i++)
        if (g->outputs.at[i].route == OM_ROUTE_PROGRAM)
            return true;
    return false;
}

static bool emit(trial *t, om_graph *g)
{
    om_error error;
    om_recipe recipe = om_recipe_of(&t->config->options);
    recipe.compression.format = (om_weight_format){chose(t, COMPRESSED) ? 8 : 0, recipe.half_precision};
    recipe.target.standalone = chose(t, STANDALONE);
    if (!fuzz_accepted(om_compile_legalise(g, &recipe, &error), &error))
        return false;
    t->large = fuzz_size_of(g) == FUZZ_LARGE_CONSTANTS;
    if (t->large || !has_program(g))
        return !t->large;
    om_path path = fuzz_path("written");
    om_write_options options = {.target = recipe.target};
    return fuzz_accepted(om_coreml_write(g, &options, path.text, &error), &error) && read_back(t, path.text);
}

static bool compile(trial *t)
{
    om_error error;
    om_graph *g = NULL;
    om_tensor *known = NULL;
    if (!fuzz_inputs(&t->arena, t->model, chose(t, WILD_INPUTS), &known) ||
        !fuzz_accepted(om_compile_graph(t->model, known, &g, &error), &error))
        return false;
    t->large = fuzz_size_of(g) == FUZZ_LARGE_CONSTANTS;
    bool ran = fuzz_execute(g, chose(t, WILD_INPUTS));
    ran = !t->large && emit(t, g) && ran;
    om_graph_destroy(g);
    return ran;
}

/* Jobs take the model from a file, which may have a neighbour with external data. */
static om_path write_model(om_bytes input)
{
    fuzz_file("weights.bin", input);
    return fuzz_file("model.onnx", input);
}

static void do_jobs(trial *t, const char *path)
{
    om_error error;
    bool network = t->config->options.format == OM_NEURAL_NETWORK;
    om_path output = fuzz_path(network ? "model.mlmodel" : "model.mlpackage");
    fuzz_accepted(om_explain(path, t->config, NULL, &error), &error);
    if (chose(t, JOBS))
        fuzz_accepted(om_convert(path, output.text, t->config, NULL, &error), &error);
}

bool fuzz_onnx(om_bytes input)
{
    om_error error;
    trial t = {input};
    bool parsed = fuzz_accepted(om_onnx_parse(input.data, input.size, false, &t.model, &error), &error);
    if (!parsed && !fuzz_accepted(om_onnx_read(write_model(input).text, &t.model, &error), &error))
        return false;
    configure(&t);
    om_coverage coverage;
    om_status status =
        om_find_coverage(&t.arena, t.model, &t.config->options, (om_claim_options){0}, &coverage, &error);
    bool whole = fuzz_accepted(status, &error) && om_is_whole(&coverage);
    bool ran = whole && compile(&t);
    if (status == OM_OK && !t.large && (!whole || chose(&t, JOBS)))
        do_jobs(&t, parsed ? write_model(input).text : fuzz_path("model.onnx").text);
    om_arena_free(&t.arena);
    om_config_destroy(t.config);
    om_onnx_model_destroy(t.model);
    return ran;
}
