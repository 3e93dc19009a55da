/* om_convert: an ONNX model to a Core ML file that stands alone. */
#include <math.h>
#include <string.h>

#include "api/app/app.h"
#include "api/convert/conversion.h"
#include "api/convert/precision.h"
#include "api/convert/swift.h"
#include "api/convert/weight_search.h"
#include "api/decode/source.h"
#include "api/fallbacks.h"
#include "api/format.h"
#include "api/model.h"
#include "api/run/dimensions.h"
#include "api/run/open_inputs.h"
#include "base/map.h"
#include "base/memo.h"
#include "base/stage.h"
#include "compile/overflow.h"
#include "passes/passes.h"

#define MOST_NEURAL_ENGINE_BYTES ((uint64_t)1 << 30)

typedef struct conversion {
    om_job *job;
    om_path output; /* without a trailing slash */
    om_options options;
    om_recipe recipe;
    om_memo memo; /* so that each weight is scanned once for all functions and trials */
    const om_onnx_model *onnx;
    om_signature signature;
    om_samples samples;
    om_tensor *inputs; /* as om_lower takes them */
    om_tensor *given;  /* the same, before the model has sized those that stayed open */
    om_coverage coverage;
    om_names open_inputs, failures;
    om_app app;
    om_decoder decoder; /* with --kv-cache */
    om_conversion conversion;
    bool expands_blocks;
    uint64_t weight_bytes;
    double noise;      /* that compression adds; NaN unless it was measured */
    om_error overflow; /* of an integer, if one is to be feared */
} conversion;

static void release_conversion(void *context)
{
    conversion *c = context;
    om_options_free(&c->options);
    om_memo_free(&c->memo);
}

/* The output's extension decides the format. */
static om_status choose_format(conversion *c, om_error *error)
{
    const char *output = c->job->other ? c->job->other : "";
    int length = (int)strnlen(output, sizeof c->output.text);
    while (length && output[length - 1] == '/')
        length--;
    OM_TRY(om_path_format(&c->output, error, "%.*s", length, output));
    bool package = om_path_has_suffix(output, ".mlpackage");
    if (!package && !om_path_has_suffix(output, ".mlmodel"))
        return om_error_set(error, OM_BAD_OPTION,
                            "the output '%s' must end in .mlpackage (an ML Program) or .mlmodel (a NeuralNetwork)",
                            output);
    om_format format = package ? OM_ML_PROGRAM : OM_NEURAL_NETWORK;
    const om_options *given = &c->job->config->options;
    if (om_options_given(given, "ModelFormat") && given->format != format)
        return om_error_set(error, OM_BAD_OPTION, "the format %s needs an output that ends in %s",
                            om_format_name(given->format), package ? ".mlmodel" : ".mlpackage");
    OM_TRY(om_options_merge(&c->options, given, error));
    OM_TRY(om_options_set(&c->options, "ModelFormat", om_format_name(format), error));
    OM_TRY(om_options_check(&c->options, error));
    c->recipe = om_recipe_of(&c->options);
    c->recipe.target.standalone = true;
    c->recipe.memo = &c->memo;
    return om_apply_weights_option(c->job->config, &c->recipe, error);
}

/* A package may be damaged, and a model may be of a kind that we do not run. */
static om_status check_replaceable(const char *path, om_error *error)
{
    om_path data;
    OM_TRY(om_path_format(&data, error, "%s/Data/com.apple.CoreML", path));
    if (om_is_package(path) && om_is_folder(data.text))
        return OM_OK;
    om_coreml_file *file = NULL;
    om_status status = om_is_folder(path) ? OM_INVALID : om_coreml_open(path, &file, error);
    om_coreml_close(file);
    if (status == OM_OK || status == OM_UNSUPPORTED)
        return OM_OK;
    if (status == OM_NO_MEMORY)
        return status;
    return om_error_set(error, OM_IO_ERROR,
                        "'%s' exists and is not a Core ML model, so --force does not replace it; move it away", path);
}

static om_status check_destination(const conversion *c, om_error *error)
{
    const char *path = c->output.text;
    om_path parent;
    OM_TRY(om_path_parent(path, &parent, error));
    if (!om_is_folder(parent.text))
        return om_error_set(error, OM_IO_ERROR, "cannot write '%s': there is no folder '%s'; create it first", path,
                            parent.text);
    if (!om_exists(path))
        return OM_OK;
    if (!c->job->config->force)
        return om_error_set(error, OM_IO_ERROR, "'%s' already exists; replace it with --force", path);
    return check_replaceable(path, error);
}

/* In a model that would split anyway, fixing values is no remedy, and most inputs decide some shape. */
static om_status note_deciding_input(conversion *c, const om_slot *slot, om_error *error)
{
    om_arena *arena = &c->job->arena;
    om_coverage with_values;
    OM_TRY(om_find_coverage(arena, c->onnx, &c->options, (om_claim_options){0}, &with_values, error));
    if (!om_is_whole(&with_values))
        return OM_OK;
    const char *why =
        om_arena_printf(arena, "the value of input '%s' decides a shape or a branch; fix it with --input %s=FILE",
                        slot->name, om_spell_for_shell(slot->name).text);
    return why && OM_APPEND(arena, &c->open_inputs, why) ? OM_OK : om_no_memory(error);
}

static bool has_own(const om_assignments *list, const om_slot *input)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->at[i].name, input->name) == 0)
            return true;
    return false;
}

/* The sizes in --dim are read with the rest of each declaration, and samples do not fix any. */
static om_status find_decoder(conversion *c, bool *built_in, om_error *error)
{
    om_job *job = c->job;
    for (int i = 0; i < c->signature.inputs.count; i++)
        if (!built_in[i] && !has_own(&job->config->shapes, &c->signature.inputs.at[i]))
            c->given[i].type.dtype = OM_NO_DTYPE;
    OM_TRY(om_decoder_find(&job->arena, c->onnx, &job->config->options.dims, c->given, &c->decoder, error));
    for (int i = 0; i < c->signature.inputs.count; i++) {
        c->inputs[i] = c->decoder.inputs[i].usual;
        built_in[i] = c->inputs[i].data != NULL;
    }
    return om_complete_prompt(&c->decoder, c->samples.at[0].inputs, error);
}

/* Sizes come from the options first, and from the sample where those say nothing. */
static om_status settle_inputs(conversion *c, om_error *error)
{
    om_job *job = c->job;
    om_slots slots = c->signature.inputs;
    bool *needed;
    OM_TRY(om_read_samples(job, &c->signature, false, &c->samples, error));
    const om_tensor *given = c->samples.at[0].inputs;
    om_tensor *sized;
    OM_TRY(om_job_tensors(job, slots.count, &sized, error));
    OM_TRY(om_size_inputs(job, slots, (om_sizing){0}, sized, error));
    OM_TRY(om_lowering_inputs(job, c->onnx, given, &c->inputs, &needed, error));
    bool *built_in = OM_NEW(&job->arena, bool, slots.count);
    if (!built_in)
        return om_no_memory(error);
    for (int i = 0; i < slots.count; i++) {
        om_tensor *input = &c->inputs[i];
        if (!has_own(&job->config->input_files, &slots.at[i]))
            input->data = NULL;
        built_in[i] = input->data != NULL;
        if (input->data)
            om_warn(&job->config->log, "the converted model holds the given value of input '%s', and ignores others",
                    slots.at[i].name);
        else if (sized[i].type.dtype)
            input->type = sized[i].type;
    }
    c->given = om_arena_copy(&job->arena, c->inputs, (size_t)slots.count * sizeof *c->inputs);
    if (!c->given)
        return om_no_memory(error);
    if (job->config->kv_cache)
        OM_TRY(find_decoder(c, built_in, error));
    for (int i = 0; i < slots.count; i++)
        if (!c->inputs[i].type.dtype && slots.at[i].type.dtype) {
            OM_TRY(om_settle_inputs(job, c->onnx, slots, c->inputs, error));
            break;
        }
    om_claim_options claim = {.standalone = true, .built_in = built_in};
    OM_TRY(om_find_coverage(&job->arena, c->onnx, &c->options, claim, &c->coverage, error));
    OM_TRY(om_explain_open_inputs(job, c->onnx, slots, c->inputs, &c->open_inputs, error));
    /* A model that is whole without a value that lowering could use selects between branches instead. */
    for (int i = 0; i < slots.count; i++)
        if (c->inputs[i].type.dtype && needed[i] && !built_in[i] && !om_is_whole(&c->coverage))
            OM_TRY(note_deciding_input(c, &slots.at[i], error));
    return OM_OK;
}

static void note_failure(void *context, int node, const om_error *error)
{
    conversion *c = context;
    const char *line = om_arena_printf(&c->job->arena, "%s", error->message);
    (void)node; /* the message names it */
    c->job->text.failed |= !line || !OM_APPEND(&c->job->arena, &c->failures, line);
}

/* Finds what else would stop the conversion once the obstacles that are known so far were gone. */
static om_status look_past_obstacles(conversion *c, om_error *error)
{
    om_graph *g;
    om_error failure;
    OM_TRY(om_graph_create(&g, error));
    OM_TRY(om_job_own_graph(c->job, g, error));
    om_lower_past_obstacles(g, c->onnx, c->inputs, c->coverage.partitioning.nodes, note_failure, c);
    OM_TRY(om_graph_status(g, error));
    om_recipe recipe = c->recipe;
    recipe.target.standalone = false; /* the ports are not the model's */
    om_optimise(g);
    om_compile_counts(g, NULL); /* a failure stays in the graph */
    if (om_compile_legalise(g, &recipe, &failure) == OM_UNSUPPORTED)
        note_failure(c, -1, &failure);
    return OM_OK;
}

/* Follows an OM_UNSUPPORTED, and keeps its message. */
static om_status list_obstacles(conversion *c, om_error *error)
{
    om_job *job = c->job;
    OM_TRY(look_past_obstacles(c, error));
    om_text_puts(&job->text,
                 c->open_inputs.count + c->coverage.fallbacks.count + c->failures.count ? "Obstacles\n" : "");
    om_emit_open(&job->json, NULL, '{');
    om_report_lines(job, "open_inputs", &c->open_inputs);
    om_report_fallbacks(job, c->onnx, &c->coverage);
    om_report_lines(job, "failures", &c->failures);
    om_emit_close(&job->json, '}');
    return OM_UNSUPPORTED;
}

static om_port *port_at(om_graph *g, int index)
{
    return index < g->inputs.count ? &g->inputs.at[index] : &g->outputs.at[index - g->inputs.count];
}

static om_status rename_port(om_graph *g, const om_assignment *rename, om_error *error)
{
    om_port *found = NULL;
    om_text names = {0};
    int count = g->inputs.count + g->outputs.count;
    for (int i = 0; i < count; i++) {
        om_port *port = port_at(g, i);
        if (port->feature && strcmp(port->feature, rename->value) == 0)
            return om_error_set(error, OM_BAD_OPTION, "--rename gives the name '%s' twice", rename->value);
        if (!found && strcmp(port->name, rename->name) == 0)
            found = port;
    }
    if (found) {
        found->feature = rename->value;
        return OM_OK;
    }
    for (int i = 0; i < count; i++)
        om_text_printf(&names, "%s'%s'", i ? ", " : "", port_at(g, i)->name);
    om_error_format(error, OM_BAD_OPTION, "--rename names '%s', which is no input or output; the model has %s",
                    rename->name, om_text_string(&names));
    om_text_free(&names);
    return OM_BAD_OPTION;
}

static om_status rename_ports(om_graph *g, const om_assignments *renames, om_error *error)
{
    for (int i = 0; i < renames->count; i++)
        OM_TRY(rename_port(g, &renames->at[i], error));
    for (int k = 0; k < renames->count; k++)
        for (int i = 0; i < g->inputs.count + g->outputs.count; i++) {
            const om_port *port = port_at(g, i);
            if (strcmp(port->name, renames->at[k].value) == 0 && !port->feature &&
                strcmp(port->name, renames->at[k].name) != 0)
                return om_error_set(error, OM_BAD_OPTION, "--rename cannot give the name '%s', which is taken",
                                    port->name);
        }
    return OM_OK;
}

static om_status prepare_graph(void *context, om_graph *g, om_error *error)
{
    conversion *c = context;
    c->expands_blocks |= om_expands_blocks(g, &c->conversion.family.recipe.target);
    const om_overflow_check *check = om_overflow_check_create(g, &g->arena, false);
    if (check && om_overflow_check_file(check, &c->overflow) == OM_NO_MEMORY)
        return om_no_memory(error);
    om_app_finish_outputs(&c->app, g);
    OM_TRY(om_graph_status(g, error));
    OM_TRY(rename_ports(g, &c->job->config->renames, error));
    om_app_adapt_ports(&c->app, g);
    return om_graph_status(g, error);
}

/* ONNX has no fields for these; "model_author" and "model_license" are the keys that its documentation suggests. */
static om_status carry_metadata(om_arena *arena, const om_onnx_model *onnx, om_model_metadata *out, om_error *error)
{
    om_property *properties = OM_NEW(arena, om_property, onnx->properties.count);
    const char *number = om_arena_printf(arena, "%lld", (long long)onnx->version);
    if (!properties || !number)
        return om_no_memory(error);
    for (int i = 0; i < onnx->properties.count; i++)
        properties[i] = (om_property){onnx->properties.at[i].key, onnx->properties.at[i].value};
    *out = (om_model_metadata){.description = *onnx->doc ? onnx->doc : om_find_property(onnx, "description"),
                               .author = om_find_property(onnx, "author"),
                               .version = onnx->version ? number : om_find_property(onnx, "version"),
                               .licence = om_find_property(onnx, "license"),
                               .properties = properties,
                               .n_properties = onnx->properties.count};
    return OM_OK;
}

static bool tell_progress(void *context, uint64_t done, uint64_t total)
{
    conversion *c = context;
    c->weight_bytes = total;
    return om_job_progress(c->job, "writing", done, total, NULL) == OM_OK;
}

static om_status choose_write_options(conversion *c, om_write_options *out, om_error *error)
{
    *out = (om_write_options){.progress = tell_progress, .context = c};
    OM_TRY(carry_metadata(&c->job->arena, c->onnx, &out->metadata, error));
    return om_app_describe(&c->app, out, error);
}

/* Beside --dim, --shape chooses the default. */
static om_status check_default_shape(const om_family *family, om_error *error)
{
    for (int k = 0; k < family->n_dims; k++)
        if (!om_is_open(&family->dims[k]) && !om_dim_has(&family->dims[k], family->usual.at[k]))
            return om_error_set(error, OM_BAD_OPTION,
                                "--dim lets '%s' vary, so --shape must give it one of those sizes, not %lld",
                                family->dims[k].name, (long long)family->usual.at[k]);
    return OM_OK;
}

static om_status compile(conversion *c, om_error *error)
{
    om_job *job = c->job;
    om_family family = {0};
    if (!c->decoder.model)
        OM_TRY(om_family_of_job(job, c->onnx, c->signature.inputs, c->given, &family, error));
    family.recipe = c->recipe;
    family.prepare = prepare_graph;
    family.context = c;
    if (c->app.task == OM_TASK_DETECT && family.n_dims)
        return om_error_set(error, OM_BAD_OPTION, "a detector has one size of picture, so give '%s' one size",
                            family.dims->name);
    OM_TRY(check_default_shape(&family, error));
    om_status status = c->decoder.model ? om_compile_decoder(job, &family, &c->decoder, &c->conversion, error)
                                        : om_conversion_compile(job, &family, &c->conversion, error);
    const om_error *obstacle = &c->conversion.obstacle; /* if it is the whole error, the list finds it by itself */
    if (status == OM_UNSUPPORTED && obstacle->status != OM_OK && strcmp(error->message, obstacle->message) != 0)
        note_failure(c, -1, error);
    OM_TRY(status);
    om_error narrowing;
    if (om_describe_narrowing(c->onnx, &c->coverage.partitioning, &narrowing))
        om_warn(&job->config->log, "%s", narrowing.message);
    if (c->overflow.status != OM_OK)
        om_warn(&job->config->log, "%s", c->overflow.message);
    if (c->expands_blocks)
        om_warn(&job->config->log, "weights that are quantised in blocks are stored as floats, which take several "
                                   "times the room; an .mlpackage with --target ios18 keeps them compressed");
    if (c->recipe.target.format == OM_NEURAL_NETWORK && om_has_wide_integers(c->conversion.graph))
        om_warn(&job->config->log,
                "the model may compute with integers above %d, which a NeuralNetwork gets wrong on the GPU and the "
                "Neural Engine; load it with computeUnits = .cpuOnly, or convert to .mlpackage",
                OM_MAX_HALF_INTEGER);
    return OM_OK;
}

static void report_choices(conversion *c)
{
    om_text *text = &c->job->text, *json = &c->job->json;
    const om_recipe *recipe = &c->conversion.family.recipe;
    om_say(text, "Wrote ", c->output.text, ": ");
    om_emit_string(json, "output", c->output.text);
    om_report_recipe(text, json, recipe);
    om_text_puts(text, "\n");
    if (c->job->config->weights.bits)
        om_report_weights(c->job, &recipe->compression, c->weight_bytes, c->noise);
    if (c->job->config->auto_precision)
        om_report_precision(c->job, recipe);
}

typedef struct cautions {
    om_job *job;
    om_map rules; /* those already told of */
} cautions;

static bool warn_once(void *context, const om_violation *violation)
{
    cautions *c = context;
    if (om_map_get_name(&c->rules, violation->rule) >= 0)
        return true;
    om_warn(&c->job->config->log, "%s", violation->message);
    return om_map_put_name(&c->job->arena, &c->rules, violation->rule, 0);
}

/* From the file itself, so that what is printed is what was written. */
static om_status report(conversion *c, const char *written, om_error *error)
{
    om_job *job = c->job;
    om_coreml_file *file;
    om_signature signature;
    OM_TRY(om_job_open_coreml(job, written, &file, error));
    OM_TRY(om_coreml_check(file, error));
    OM_TRY(om_coreml_violations(file, warn_once, &(cautions){.job = job}, error));
    const char *function = om_conversion_function(&c->conversion);
    if (function)
        OM_TRY(om_coreml_choose_function(file, function, error));
    OM_TRY(om_signature_of_file(&job->arena, file, &signature, error));
    om_emit_open(&job->json, NULL, '{');
    report_choices(c);
    om_app_report(&c->app);
    if (c->decoder.model) {
        om_decoder_report(job, &c->conversion, c->output.text);
    } else {
        om_conversion_report(job, &c->conversion);
        om_print_swift_interface(&job->text, c->output.text, function,
                                 om_conversion_avoids_neural_engine(&c->conversion), &signature);
    }
    if (c->weight_bytes > MOST_NEURAL_ENGINE_BYTES)
        om_warn(&job->config->log,
                "the weights take %s, and the Neural Engine is reported to load no more than 1 GiB; %s"
                "compress them with --weights palette6 or palette4, or cut the model with --outputs",
                om_spell_bytes(c->weight_bytes).text, c->recipe.half_precision ? "" : "use --precision fp16, ");
    om_emit_signature(&job->json, &signature);
    om_emit_close(&job->json, '}');
    return om_job_check_report(job, error);
}

/* Nothing can fail after the rename. */
static om_status publish(conversion *c, const om_write_options *options, om_error *error)
{
    om_stage stage;
    OM_TRY(om_job_progress(c->job, "writing", 0, 0, error));
    OM_TRY(om_stage_begin(&stage, c->output.text, error));
    om_status status = om_conversion_write(&c->conversion, *options, stage.path.text, error);
    if (status == OM_OK)
        status = report(c, stage.path.text, error);
    if (status == OM_OK)
        status = om_job_progress(c->job, "writing", 1, 1, error);
    if (status == OM_OK)
        status = om_onnx_check_sources(c->onnx, error);
    if (status == OM_OK)
        status = om_stage_publish(&stage, c->job->config->force, error);
    om_stage_discard(&stage);
    if (status != OM_OK) { /* the report tells of a file that is not there */
        om_text_free(&c->job->text);
        om_text_free(&c->job->json);
    }
    return status;
}

static om_status write_if_whole(conversion *c, om_error *error)
{
    OM_TRY(om_require_whole(c->onnx, &c->coverage, error));
    if (c->open_inputs.count)
        return om_error_set(error, OM_UNSUPPORTED, "a Core ML model declares its sizes, but %s", c->open_inputs.at[0]);
    OM_TRY(om_app_init(c->job, c->onnx, &c->signature, c->inputs, c->recipe.target.format, &c->app, error));
    if (c->job->config->auto_precision)
        OM_TRY(om_search_precision(c->job, c->onnx, c->signature.inputs, &c->samples, &c->recipe, error));
    c->noise = NAN;
    if (c->job->config->weights.bits && c->job->config->tolerance > 0)
        OM_TRY(om_search_weights(c->job, &c->app, c->onnx, c->signature.inputs, &c->samples, &c->recipe, &c->noise,
                                 error));
    OM_TRY(compile(c, error));
    om_write_options options;
    OM_TRY(choose_write_options(c, &options, error));
    return publish(c, &options, error);
}

static om_status convert(om_job *job, om_error *error)
{
    conversion *c = OM_NEW(&job->arena, conversion, 1);
    if (!c)
        return om_no_memory(error);
    c->job = job;
    c->memo = (om_memo){PTHREAD_MUTEX_INITIALIZER};
    om_options_init(&c->options);
    OM_TRY(om_job_own(job, release_conversion, c, error));
    OM_TRY(choose_format(c, error));
    if (!job->config->kv_cache && (job->config->has_prefill || job->config->has_decoder_form))
        return om_error_set(error, OM_BAD_OPTION,
                            "--prefill and --decoder need --kv-cache N, the number of tokens to make room for");
    OM_TRY(om_job_read_onnx(job, &c->onnx, error));
    OM_TRY(check_destination(c, error));
    OM_TRY(om_signature_of_onnx(&job->arena, c->onnx, &c->signature, error));
    OM_TRY(settle_inputs(c, error));
    om_status status = write_if_whole(c, error);
    return status == OM_UNSUPPORTED && !(c->decoder.model && om_is_whole(&c->coverage)) ? list_obstacles(c, error)
                                                                                        : status;
}

om_status om_convert(const char *model, const char *output, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(convert, model, output, config, out, error);
}
