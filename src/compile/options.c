#include "compile/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

enum { MAX_THREADS = 1024 };

typedef struct choice {
    const char *name;
    int value;
} choice;

/* One value on its way into one field. */
typedef struct setting {
    const choice *choices;
    const char *text; /* in the arena */
    void *field;
    om_arena *arena;
} setting;

/* Leaves the field alone if it fails. */
typedef om_status option_parser(const setting *s, om_error *error);

static om_status refuse(const setting *s, const char *valid, om_error *error)
{
    return om_error_set(error, OM_BAD_OPTION, "'%s' is not valid; use %s", s->text, valid);
}

static om_status find_choice(const setting *s, int *value, om_error *error)
{
    om_text valid = {0};
    for (const choice *c = s->choices; c->name; c++) {
        if (strcasecmp(c->name, s->text) == 0) {
            *value = c->value;
            om_text_free(&valid);
            return OM_OK;
        }
        om_text_printf(&valid, "%s%s", c == s->choices ? "" : c[1].name ? ", " : " or ", c->name);
    }
    om_status status = refuse(s, om_text_string(&valid), error);
    om_text_free(&valid);
    return status;
}

static om_status parse_enum(const setting *s, om_error *error)
{
    int value = 0;
    OM_TRY(find_choice(s, &value, error));
    memcpy(s->field, &value, sizeof value);
    return OM_OK;
}

static om_status parse_bool(const setting *s, om_error *error)
{
    int value = 0;
    OM_TRY(find_choice(s, &value, error));
    *(bool *)s->field = value;
    return OM_OK;
}

static om_status parse_path(const setting *s, om_error *error)
{
    (void)error;
    *(const char **)s->field = s->text;
    return OM_OK;
}

static om_status parse_threads(const setting *s, om_error *error)
{
    char *end = NULL;
    long count = strtol(s->text, &end, 10);
    if (end == s->text || *end || count < 0 || count > MAX_THREADS)
        return refuse(s, "a number from 1 to 1024, or 0 for all cores", error);
    *(int *)s->field = (int)count;
    return OM_OK;
}

/* Not strtod, whose decimal mark depends on the application's locale. NULL if there is no number. */
static const char *read_decimal(const char *text, double *number)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    double divisor = 1;
    for (*number = 0; isdigit((unsigned char)*text); text++)
        *number = *number * 10 + (*text - '0');
    if (*text == '.') {
        for (text++; isdigit((unsigned char)*text); text++) {
            *number = *number * 10 + (*text - '0');
            divisor *= 10;
        }
    }
    *number /= divisor;
    return text + strspn(text, " ");
}

static om_status parse_bytes(const setting *s, om_error *error)
{
    static const struct {
        const char *name;
        double bytes;
    } suffixes[] = {{"", 1},         {"B", 1},        {"K", 1e3},      {"M", 1e6},     {"G", 1e9},
                    {"T", 1e12},     {"KB", 1e3},     {"MB", 1e6},     {"GB", 1e9},    {"TB", 1e12},
                    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    double number = 0;
    const char *unit = read_decimal(s->text, &number);
    for (int i = 0; unit && i < OM_COUNT(suffixes); i++) {
        if (strcasecmp(unit, suffixes[i].name) == 0 && number * suffixes[i].bytes < 0x1p63) {
            *(uint64_t *)s->field = (uint64_t)(number * suffixes[i].bytes);
            return OM_OK;
        }
    }
    return refuse(s, "a number of bytes, or a size such as 500MB or 10GB", error);
}

bool om_add_name(om_arena *arena, om_names *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->at[i], name) == 0)
            return true;
    return OM_APPEND(arena, names, name);
}

bool om_is_listable(const char *name)
{
    return *name && !strpbrk(name, ",;") && *name != ' ' && name[strlen(name) - 1] != ' ';
}

static om_status parse_names(const setting *s, om_error *error)
{
    om_names names = {0};
    for (const char *rest = s->text; *(rest += strspn(rest, ",; "));) {
        size_t span = strcspn(rest, ",;");
        size_t length = span;
        while (rest[length - 1] == ' ')
            length--;
        const char *name = om_arena_string(s->arena, rest, length);
        if (!name || !OM_APPEND(s->arena, &names, name))
            return om_no_memory(error);
        rest += span;
    }
    *(om_names *)s->field = names;
    return OM_OK;
}

static om_status parse_scales(const setting *s, om_error *error)
{
    om_names pairs;
    om_scales scales = {0};
    OM_TRY(parse_names(&(setting){NULL, s->text, &pairs, s->arena}, error));
    for (int i = 0; i < pairs.count; i++) {
        char *equals = strrchr(pairs.at[i], '='), *end = NULL;
        long factor = equals ? strtol(equals + 1, &end, 10) : 0;
        int exponent = 1;
        while (exponent < OM_LARGEST_SCALE_EXPONENT && 1L << exponent != factor)
            exponent++;
        if (1L << exponent != factor || *end || equals == pairs.at[i])
            return refuse(s, "NODE=FACTOR, where the factor is a power of two from 2 to 32768", error);
        *equals = '\0';
        if (!OM_APPEND(s->arena, &scales, (om_scale){pairs.at[i], exponent}))
            return om_no_memory(error);
    }
    *(om_scales *)s->field = scales;
    return OM_OK;
}

static om_status parse_dims(const setting *s, om_error *error)
{
    om_dims dims = {0};
    OM_TRY(om_dims_parse(s->arena, s->text, &dims, error));
    *(om_dims *)s->field = dims;
    return OM_OK;
}

/* The default comes first. Those that can be asked for their names are in the order of their enums. */
static const choice flags[] = {{"0", 0}, {"1", 1}, {"false", 0}, {"true", 1}, {0}};
static const choice formats[] = {{"MLProgram", OM_ML_PROGRAM}, {"NeuralNetwork", OM_NEURAL_NETWORK}, {0}};
static const choice units[] = {{"ALL", OM_UNITS_ALL},
                               {"CPUOnly", OM_UNITS_CPU_ONLY},
                               {"CPUAndGPU", OM_UNITS_CPU_AND_GPU},
                               {"CPUAndNeuralEngine", OM_UNITS_CPU_AND_NEURAL_ENGINE},
                               {0}};
static const choice strategies[] = {{"Default", 0}, {"FastPrediction", 1}, {0}};
static const choice engines[] = {{"auto", OM_ENGINE_AUTO},
                                 {"coreml", OM_ENGINE_COREML},
                                 {"simulator", OM_ENGINE_SIMULATOR},
                                 {"host", OM_ENGINE_HOST},
                                 {0}};
static const choice precisions[] = {{"fp32", 0}, {"fp16", 1}, {0}};
static const choice overflows[] = {{"mend", 0}, {"leave", 1}, {0}};
static const choice targets[] = {{"auto", 0}, {"ios16", 16}, {"ios17", 17}, {"ios18", 18}, {0}};
static const choice warmups[] = {{"block", 0}, {"background", 1}, {0}};

#define FIELD(name) offsetof(om_options, name)

static const struct option {
    const char *name;
    size_t field;
    option_parser *parse;
    const choice *choices;
    bool shapes_programs;
} table[] = {
    {"ModelFormat", FIELD(format), parse_enum, formats, true},
    {"MLComputeUnits", FIELD(compute_units), parse_enum, units, false},
    {"RequireStaticInputShapes", FIELD(require_static_shapes), parse_bool, flags, false},
    {"EnableOnSubgraphs", FIELD(enable_on_subgraphs), parse_bool, flags, false},
    {"SpecializationStrategy", FIELD(fast_prediction), parse_bool, strategies, false},
    {"ProfileComputePlan", FIELD(profile_compute_plan), parse_bool, flags, false},
    {"AllowLowPrecisionAccumulationOnGPU", FIELD(low_precision_accumulation), parse_bool, flags, false},
    {"ModelCacheDirectory", FIELD(cache_folder), parse_path, NULL, false},
    {"CacheSizeLimit", FIELD(cache_limit), parse_bytes, NULL, false},
    {"Engine", FIELD(engine), parse_enum, engines, false},
    {"Strict", FIELD(strict), parse_bool, flags, false},
    {"Precision", FIELD(half_precision), parse_bool, precisions, true},
    {"KeepFp32", FIELD(keep_fp32), parse_names, NULL, true},
    {"ScaleFp16", FIELD(scales), parse_scales, NULL, true},
    {"Overflow", FIELD(leave_overflow), parse_bool, overflows, false},
    {"FuseAttention", FIELD(fuse_attention), parse_bool, flags, true},
    {"Target", FIELD(ios), parse_enum, targets, true},
    {"Dims", FIELD(dims), parse_dims, NULL, true},
    {"PadDims", FIELD(pad_dims), parse_names, NULL, true},
    {"Warmup", FIELD(background_warmup), parse_bool, warmups, false},
    {"Threads", FIELD(threads), parse_threads, NULL, false},
    {"ReportFile", FIELD(report_file), parse_path, NULL, false},
};

_Static_assert(OM_COUNT(table) == OM_OPTION_COUNT, "OM_OPTION_COUNT counts the rows");
_Static_assert(sizeof(om_engine) == sizeof(int), "parse_enum stores an int");

void om_options_init(om_options *options)
{
    *options = (om_options){.cache_folder = "", .cache_limit = UINT64_C(10000000000), .report_file = ""};
}

void om_options_free(om_options *options)
{
    om_arena_free(&options->arena);
    om_options_init(options);
}

static int find_option(const char *name)
{
    for (int i = 0; i < OM_OPTION_COUNT; i++)
        if (strcasecmp(table[i].name, name) == 0)
            return i;
    return -1;
}

static om_status refuse_name(const char *name, om_error *error)
{
    om_text valid = {0};
    for (int i = 0; i < OM_OPTION_COUNT; i++)
        om_text_printf(&valid, "%s%s", i ? ", " : "", table[i].name);
    om_error_format(error, OM_BAD_OPTION, "there is no option '%.200s'; the options are %s", name,
                    om_text_string(&valid));
    om_text_free(&valid);
    return OM_BAD_OPTION;
}

om_status om_options_set(om_options *options, const char *name, const char *value, om_error *error)
{
    int index = find_option(name);
    if (index < 0)
        return refuse_name(name, error);
    const struct option *option = &table[index];
    setting s = {option->choices, om_arena_string(&options->arena, value, strlen(value)),
                 (char *)options + option->field, &options->arena};
    if (!s.text)
        return om_no_memory(error);
    om_status status = option->parse(&s, error);
    if (status == OM_OK)
        options->given[index] = s.text;
    else
        om_error_prefix(error, "option %s", option->name);
    return status;
}

/* Copies the next word into `word`, without its quotes, and gives what follows it; NULL if a quote is left open. */
static const char *read_word(const char *text, char *word)
{
    char quote = 0;
    for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
        if (quote ? *text == quote : *text == '"' || *text == '\'')
            quote = quote ? 0 : *text;
        else
            *word++ = *text;
    }
    *word = '\0';
    return quote ? NULL : text;
}

static om_status set_pairs(om_options *options, const char *text, om_error *error)
{
    char *word = om_arena_alloc(&options->arena, strlen(text) + 1, 1);
    if (!word)
        return om_no_memory(error);
    while (*(text += strspn(text, " \t\n\v\f\r"))) {
        if (!(text = read_word(text, word)))
            return om_error_set(error, OM_BAD_OPTION, "a quote is not closed");
        char *equals = strchr(word, '=');
        if (!equals)
            return om_error_set(error, OM_BAD_OPTION,
                                "'%.200s' is not Name=Value; put a value that has spaces in quotes", word);
        *equals = '\0';
        OM_TRY(om_options_set(options, word, equals + 1, error));
    }
    return OM_OK;
}

om_status om_options_read_environment(om_options *options, om_error *error)
{
    const char *text = getenv("ONEMIL_OPTIONS");
    om_status status = text ? set_pairs(options, text, error) : OM_OK;
    if (status != OM_OK)
        om_error_prefix(error, "ONEMIL_OPTIONS");
    return status;
}

om_status om_options_merge(om_options *options, const om_options *from, om_error *error)
{
    for (int i = 0; i < OM_OPTION_COUNT; i++)
        if (from->given[i])
            OM_TRY(om_options_set(options, table[i].name, from->given[i], error));
    return OM_OK;
}

om_status om_options_check(const om_options *options, om_error *error)
{
    for (int i = 0; i < options->pad_dims.count; i++) {
        const char *name = options->pad_dims.at[i];
        const om_dim_sizes *dim = om_dims_find(&options->dims, name);
        if (!dim || dim->range)
            return om_error_set(
                error, OM_BAD_OPTION,
                "option PadDims: '%s' has no list of sizes to be padded to; give one, as Dims=%s=64,128", name, name);
    }
    return OM_OK;
}

const char *om_options_given(const om_options *options, const char *name)
{
    int index = find_option(name);
    return index < 0 ? NULL : options->given[index];
}

const char *om_option_name(int index)
{
    return table[index].name;
}

bool om_option_shapes_programs(int index)
{
    return table[index].shapes_programs;
}

const char *om_engine_name(om_engine engine)
{
    return engines[engine].name;
}

const char *om_format_name(om_format format)
{
    return formats[format].name;
}

const char *om_compute_units_name(om_compute_units compute_units)
{
    return units[compute_units].name;
}
