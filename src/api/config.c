#include "api/config.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

enum { MAX_COUNT = 1000000 };

const char *om_version(void)
{
    return ONEMIL_VERSION;
}

const om_config *om_config_or_defaults(const om_config *config, om_config *defaults)
{
    if (config)
        return config;
    *defaults = (om_config){0};
    om_options_init(&defaults->options);
    return defaults;
}

om_status om_config_create(om_config **out, om_error *error)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return om_no_memory(error);
    om_options_init(&(*out)->options);
    om_status status = om_options_read_environment(&(*out)->options, error);
    (*out)->default_dims = om_options_given(&(*out)->options, "Dims");
    (*out)->default_keep_fp32 = om_options_given(&(*out)->options, "KeepFp32");
    (*out)->default_scales = om_options_given(&(*out)->options, "ScaleFp16");
    if (status != OM_OK) {
        om_config_destroy(*out);
        *out = NULL;
    }
    return status;
}

void om_config_destroy(om_config *config)
{
    if (!config)
        return;
    om_options_free(&config->options);
    om_arena_free(&config->arena);
    free(config);
}

void om_config_on_warning(om_config *config, om_warning_handler *handler, void *context)
{
    config->log = (om_log){handler, context};
}

void om_config_on_progress(om_config *config, om_progress_handler *handler, void *context)
{
    config->progress = handler;
    config->progress_context = context;
}

om_status om_apply_weights_option(const om_config *config, om_recipe *recipe, om_error *error)
{
    recipe->compression.format = config->weights;
    if (config->weights.bits != 4 || config->weights.palette)
        return OM_OK;
    recipe->target.ios = config->options.ios ? config->options.ios : OM_FIRST_IOS_WITH_BLOCKS;
    if (om_has_blocks(&recipe->target))
        return OM_OK;
    return om_error_set(error, OM_BAD_OPTION,
                        "--weights int4 needs an .mlpackage with --target ios18; --weights palette4 works everywhere");
}

bool om_parse_shape(const char *text, om_ints *lower, om_ints *upper)
{
    *lower = *upper = (om_ints){0};
    text += strspn(text, " [(");
    while (isdigit((unsigned char)*text)) {
        char *end;
        int64_t low = strtoll(text, &end, 10);
        int64_t high = *end == ':' && isdigit((unsigned char)end[1]) ? strtoll(end + 1, &end, 10) : low;
        if (high < low || (high > low && high > OM_MAX_ELEMENTS))
            return false;
        om_push(lower, low);
        om_push(upper, high);
        text = end + strspn(end, " ");
        if (*text && strchr("xX,", *text))
            text += 1 + strspn(text + 1, " ");
    }
    return !text[strspn(text, " ])")] && lower->count <= OM_MAX_RANK;
}

static bool parse_decimal(const char **text, double *out)
{
    const char *at = *text + (**text == '-' || **text == '+');
    double digits = 0, exponent = 0;
    bool any = false;
    for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        digits = digits * 10 + (*at - '0');
        exponent -= fraction;
        any = true;
    }
    if (*at == 'e' || *at == 'E') {
        char *end;
        exponent += (double)strtol(at + 1, &end, 10);
        any &= end != at + 1;
        at = end;
    }
    digits = exponent < 0 ? digits / pow(10, -exponent) : digits * pow(10, exponent);
    *out = **text == '-' ? -digits : digits;
    *text = at;
    return any;
}

bool om_parse_real(const char **text, double *out)
{
    double divisor = 1;
    if (!parse_decimal(text, out))
        return false;
    if (**text == '/') {
        ++*text;
        if (!parse_decimal(text, &divisor) || divisor == 0)
            return false;
    }
    *out /= divisor;
    return isfinite(*out);
}

/* A setter gets a copy of the value in the config's arena. It returns OM_BAD_OPTION if the value has the wrong form. */
typedef om_status setter(om_config *config, char *value);

static om_status assign(om_config *config, om_assignments *list, char *text, char *equals)
{
    if (!equals || equals == text)
        return OM_BAD_OPTION;
    *equals = '\0';
    return OM_APPEND(&config->arena, list, (om_assignment){text, equals + 1}) ? OM_OK : OM_NO_MEMORY;
}

static om_status add_shape(om_config *config, char *value)
{
    char *equals = strrchr(value, '=');
    om_ints lower, upper;
    return equals && om_parse_shape(equals + 1, &lower, &upper) ? assign(config, &config->shapes, value, equals)
                                                                : OM_BAD_OPTION;
}

static om_status add_input(om_config *config, char *value)
{
    return assign(config, &config->input_files, value, strchr(value, '='));
}

static om_status add_rename(om_config *config, char *value)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    char *equals = strrchr(value, '=');
    if (!equals || !equals[1] || isdigit((unsigned char)equals[1]) || equals[1 + strspn(equals + 1, letters)])
        return OM_BAD_OPTION;
    return assign(config, &config->renames, value, equals);
}

static om_status add_image(om_config *config, char *value)
{
    return OM_APPEND(&config->arena, &config->images, value) ? OM_OK : OM_NO_MEMORY;
}

static om_status add_image_output(om_config *config, char *value)
{
    return OM_APPEND(&config->arena, &config->image_outputs, value) ? OM_OK : OM_NO_MEMORY;
}

static om_status add_outputs(om_config *config, char *value)
{
    if (!*value)
        return OM_BAD_OPTION;
    return OM_APPEND(&config->arena, &config->outputs, value) ? OM_OK : OM_NO_MEMORY;
}

static om_status choose(const char *value, const char *off, const char *on, bool *out)
{
    if (strcasecmp(value, off) != 0 && strcasecmp(value, on) != 0)
        return OM_BAD_OPTION;
    *out = strcasecmp(value, on) == 0;
    return OM_OK;
}

static om_status set_weights(om_config *config, char *value)
{
    return om_parse_weight_format(value, &config->weights) ? OM_OK : OM_BAD_OPTION;
}

static om_status set_force(om_config *config, char *value)
{
    return choose(value, "0", "1", &config->force);
}

static om_status set_segmenter(om_config *config, char *value)
{
    return choose(value, "0", "1", &config->segmenter);
}

static om_status set_io_precision(om_config *config, char *value)
{
    bool half;
    OM_TRY(choose(value, "fp32", "fp16", &half));
    config->io_precision = half ? OM_F16 : OM_F32;
    return OM_OK;
}

static om_status keep_text(const char *value, const char **out)
{
    if (!*value)
        return OM_BAD_OPTION;
    *out = value;
    return OM_OK;
}

static om_status set_data(om_config *config, char *value)
{
    return keep_text(value, &config->data);
}

static om_status set_labels(om_config *config, char *value)
{
    return keep_text(value, &config->labels);
}

static om_status set_detector(om_config *config, char *value)
{
    return keep_text(value, &config->detector);
}

static om_status set_ort_library(om_config *config, char *value)
{
    return keep_text(value, &config->ort_library);
}

static om_status set_function(om_config *config, char *value)
{
    return keep_text(value, &config->function);
}

static bool is_positive(const char *value, double *out)
{
    return om_parse_real(&value, out) && !*value && *out > 0;
}

static om_status set_tolerance(om_config *config, char *value)
{
    double tolerance;
    if (!is_positive(value, &tolerance))
        return OM_BAD_OPTION;
    config->tolerance = tolerance;
    return OM_OK;
}

static om_status set_count(const char *value, int least, int *out)
{
    double count;
    if (!om_parse_real(&value, &count) || *value || count < least || count > MAX_COUNT || count != floor(count))
        return OM_BAD_OPTION;
    *out = (int)count;
    return OM_OK;
}

static om_status set_runs(om_config *config, char *value)
{
    return set_count(value, 1, &config->runs);
}

static om_status set_prompt_tokens(om_config *config, char *value)
{
    return set_count(value, 1, &config->prompt_tokens);
}

static om_status set_new_tokens(om_config *config, char *value)
{
    return set_count(value, 1, &config->new_tokens);
}

static om_status set_kv_cache(om_config *config, char *value)
{
    return set_count(value, 4, &config->kv_cache);
}

static om_status set_prefill(om_config *config, char *value)
{
    OM_TRY(set_count(value, 0, &config->prefill));
    config->has_prefill = true;
    return OM_OK;
}

static om_status set_decoder(om_config *config, char *value)
{
    for (int form = 0; om_decoder_forms[form]; form++) {
        if (strcmp(value, om_decoder_forms[form]) == 0) {
            config->decoder_form = (om_decoder_form)form;
            config->has_decoder_form = true;
            return OM_OK;
        }
    }
    return OM_BAD_OPTION;
}

static om_status add_to_list(om_config *config, const char *key, char separator, const char *value, om_error *error);

static om_status add_capacity(om_config *config, char *value)
{
    om_dims all = config->capacities;
    OM_TRY(om_dims_parse(&config->arena, value, &all, NULL));
    if (all.count != config->capacities.count + 1)
        return OM_BAD_OPTION;
    const om_dim_sizes *dim = &all.at[all.count - 1];
    if (dim->range || !om_smallest(dim))
        return OM_BAD_OPTION;
    const char *range = om_arena_printf(&config->arena, "%s=1:%lld", dim->name, (long long)om_largest(dim));
    OM_TRY(range ? add_to_list(config, "Dims", ';', range, NULL) : OM_NO_MEMORY);
    config->capacities = all;
    return OM_OK;
}

static om_status add_bound(om_config *config, char *value)
{
    char *equals = strrchr(value, '=');
    double most;
    if (!is_positive(equals ? equals + 1 : value, &most) || most > OM_MAX_EXACT_INTEGER || most != floor(most) ||
        equals == value)
        return OM_BAD_OPTION;
    if (equals)
        *equals = '\0';
    return OM_APPEND(&config->arena, &config->bounds, (om_onnx_bound){equals ? value : "", (int64_t)most})
               ? OM_OK
               : OM_NO_MEMORY;
}

static const struct job_option {
    const char *key;
    setter *set;
    const char *form;
} job_options[] = {
    {"Shape", add_shape, "an input and its sizes, such as image=1x3x224x224 or, with ranges, x=1:6x3x48x32:320"},
    {"Capacity", add_capacity, "NAME=N or NAME=A,B,C, once for a dimension that Dims does not name"},
    {"KvCache", set_kv_cache, "a number of tokens, from 4 to 1000000"},
    {"Prefill", set_prefill, "a number of tokens, or 0 for no such function"},
    {"Decoder", set_decoder, "state, stateless or swift-transformers"},
    {"Bound", add_bound, "a whole number from 1 to 16777216, or NODE=N for one node"},
    {"PromptTokens", set_prompt_tokens, "a number of tokens, from 1 to 1000000"},
    {"NewTokens", set_new_tokens, "a number of tokens, from 1 to 1000000"},
    {"Input", add_input, "an input and its file, such as image=cat.npy"},
    {"Data", set_data, "a folder"},
    {"Rename", add_rename, "OLD=NEW, where NEW has only letters, digits and '_' and starts with no digit"},
    {"Image", add_image, "an input"},
    {"ImageOutput", add_image_output, "an output"},
    {"Labels", set_labels, "a file"},
    {"Detector", set_detector, "yolo, or the outputs with the boxes and the scores"},
    {"Segmenter", set_segmenter, "0 or 1"},
    {"IoPrecision", set_io_precision, "fp32 or fp16"},
    {"Outputs", add_outputs, "names of values, with commas between them"},
    {"Weights", set_weights, "float, int8, int4, palette8, palette6 or palette4"},
    {"Force", set_force, "0 or 1"},
    {"Function", set_function, "the name of a function"},
    {"OrtLibrary", set_ort_library, "the path of ONNX Runtime's shared library"},
    {"Tolerance", set_tolerance, "a number above 0, such as 0.01"},
    {"Runs", set_runs, "a whole number from 1 to 1000000"},
};

static om_status set_job_option(om_config *config, const struct job_option *option, const char *value, om_error *error)
{
    char *copy = om_arena_string(&config->arena, value, strlen(value));
    om_status status = copy ? option->set(config, copy) : OM_NO_MEMORY;
    if (status == OM_BAD_OPTION)
        return om_error_set(error, status, "%s cannot be '%s'; it takes %s", option->key, value, option->form);
    return status == OM_OK ? OM_OK : om_no_memory(error);
}

static om_status add_to_list(om_config *config, const char *key, char separator, const char *value, om_error *error)
{
    const char *earlier = om_options_given(&config->options, key);
    if (earlier == config->default_dims || earlier == config->default_keep_fp32 || earlier == config->default_scales)
        earlier = NULL;
    const char *all = earlier ? om_arena_printf(&config->arena, "%s%c%s", earlier, separator, value) : value;
    return all ? om_options_set(&config->options, key, all, error) : om_no_memory(error);
}

static om_status set_precision(om_config *config, const char *value, om_error *error)
{
    bool automatic = strcasecmp(value, "auto") == 0;
    om_status status = om_options_set(&config->options, "Precision", automatic ? "fp16" : value, error);
    if (status == OM_BAD_OPTION)
        return om_error_set(error, status, "Precision cannot be '%s'; it takes fp32, fp16 or, to convert, auto", value);
    if (status == OM_OK)
        config->auto_precision = automatic;
    return status;
}

static om_status refuse_key(const char *key, om_error *error)
{
    om_text valid = {0};
    for (int i = 0; i < OM_OPTION_COUNT; i++)
        om_text_printf(&valid, "%s%s", i ? ", " : "", om_option_name(i));
    for (int i = 0; i < OM_COUNT(job_options); i++)
        om_text_printf(&valid, ", %s", job_options[i].key);
    om_error_format(error, OM_BAD_OPTION, "there is no option '%.100s'; the options are %s", key,
                    om_text_string(&valid));
    om_text_free(&valid);
    return OM_BAD_OPTION;
}

om_status om_config_set(om_config *config, const char *key, const char *value, om_error *error)
{
    if (!config || !key || !value)
        return om_error_set(error, OM_BAD_OPTION, "om_config_set needs a config, a key and a value");
    for (int i = 0; i < OM_COUNT(job_options); i++)
        if (strcasecmp(key, job_options[i].key) == 0)
            return set_job_option(config, &job_options[i], value, error);
    if (strcasecmp(key, "Dims") == 0)
        return add_to_list(config, key, ';', value, error);
    if (strcasecmp(key, "KeepFp32") == 0 || strcasecmp(key, "ScaleFp16") == 0)
        return add_to_list(config, key, ',', value, error);
    if (strcasecmp(key, "Precision") == 0)
        return set_precision(config, value, error);
    for (int i = 0; i < OM_OPTION_COUNT; i++)
        if (strcasecmp(key, om_option_name(i)) == 0)
            return om_options_set(&config->options, key, value, error);
    return refuse_key(key, error);
}
