/* Opens and writes Core ML files, and hands each to its format. */
#include <stdlib.h>
#include <string.h>

#include "base/confine.h"
#include "coreml/detector.h"
#include "coreml/fields.h"
#include "coreml/format.h"
#include "coreml/package.h"

enum { FIRST_KIND_FIELD = 200, MAX_SPEC_VERSION = 1000, MAX_SIDE_FILES = 1024 };

/* The formats that we write, by om_format. */
static const om_format_def *const writers[] = {
    [OM_ML_PROGRAM] = &om_program_format, [OM_NEURAL_NETWORK] = &om_network_format};

/* The kinds of Model, by the field that holds them. Those without a format are listed to be refused by name. */
static const struct {
    uint32_t field;
    const char *name;
    const om_format_def *format;
} kinds[] = {
    {MODEL_PROGRAM, "mlProgram", &om_program_format},
    {MODEL_NETWORK, "neuralNetwork", &om_network_format},
    {303, "neuralNetworkRegressor", &om_network_format},
    {MODEL_CLASSIFIER, "neuralNetworkClassifier", &om_network_format},
    {200, "pipelineClassifier", NULL},
    {201, "pipelineRegressor", NULL},
    {MODEL_PIPELINE, "pipeline", NULL},
    {300, "glmRegressor", NULL},
    {301, "supportVectorRegressor", NULL},
    {302, "treeEnsembleRegressor", NULL},
    {304, "bayesianProbitRegressor", NULL},
    {400, "glmClassifier", NULL},
    {401, "supportVectorClassifier", NULL},
    {402, "treeEnsembleClassifier", NULL},
    {404, "kNearestNeighborsClassifier", NULL},
    {501, "itemSimilarityRecommender", NULL},
    {555, "customModel", NULL},
    {556, "linkedModel", NULL},
    {560, "classConfidenceThresholding", NULL},
    {600, "oneHotEncoder", NULL},
    {601, "imputer", NULL},
    {602, "featureVectorizer", NULL},
    {603, "dictVectorizer", NULL},
    {604, "scaler", NULL},
    {606, "categoricalMapping", NULL},
    {607, "normalizer", NULL},
    {609, "arrayFeatureExtractor", NULL},
    {MODEL_SUPPRESSION, "nonMaximumSuppression", NULL},
    {900, "identity", NULL},
    {2000, "textClassifier", NULL},
    {2001, "wordTagger", NULL},
    {2002, "visionFeaturePrint", NULL},
    {2003, "soundAnalysisPreprocessing", NULL},
    {2004, "gazetteer", NULL},
    {2005, "wordEmbedding", NULL},
    {2006, "audioFeaturePrint", NULL},
    {3000, "serializedModel", NULL},
};

om_status om_coreml_write(om_graph *g, const om_write_options *options, const char *path, om_error *error)
{
    const om_format_def *format = writers[options->target.format];
    om_interface interface;
    OM_TRY(om_describe_graph(g, options, "main", &interface, error));
    om_description description = {
        .n_functions = 1, .functions = &interface, .metadata = options->metadata, .ours = true};
    return format->write(g, options, &description, path, error);
}

static om_status find_format(uint32_t field, const om_format_def **out, om_error *error)
{
    const char *name = "unknown";
    for (int i = 0; i < OM_COUNT(kinds); i++) {
        if (kinds[i].field == field) {
            name = kinds[i].name;
            *out = kinds[i].format;
        }
    }
    return *out ? OM_OK
                : om_error_set(error, OM_UNSUPPORTED, "its model kind is '%s', which onemil does not run", name);
}

static om_status parse_model(om_coreml_file *file, om_bytes message, om_error *error);

static om_status parse_pipeline(om_coreml_file *file, om_bytes description, om_bytes pipeline, om_error *error)
{
    om_detector *detector = file->detector = OM_NEW(&file->arena, om_detector, 1);
    if (!detector)
        return om_no_memory(error);
    OM_TRY(om_detector_find_stages(pipeline, detector, error));
    OM_TRY(om_description_parse(&file->arena, description, &detector->pipeline, error));
    OM_TRY(parse_model(file, detector->network, error));
    return om_detector_parse(&file->arena, om_default_function(&file->description), detector, error);
}

static om_status parse_model(om_coreml_file *file, om_bytes message, om_error *error)
{
    if (message.size > OM_MAX_MODEL_BYTES)
        return om_error_set(error, OM_INVALID, "it is over 2 GiB, so it is not a Core ML model file");
    om_wire_fault fault = OM_WIRE_SOUND;
    om_bytes description = {0};
    om_wire body = {0};
    int64_t version = 0;
    for (om_wire w = om_wire_open(message, &fault); om_wire_next(&w);) {
        if (w.field == MODEL_VERSION)
            version = om_wire_int(&w);
        else if (w.field == MODEL_DESCRIPTION)
            description = om_wire_bytes(&w);
        else if (w.field >= FIRST_KIND_FIELD)
            body = w;
    }
    if (fault == OM_WIRE_TRUNCATED && description.size)
        return om_error_set(error, OM_INVALID, "the model file is cut short; copy or convert it again");
    if (fault != OM_WIRE_SOUND || body.type != OM_WIRE_BYTES || version < 1 || version > MAX_SPEC_VERSION)
        return om_error_set(error, OM_INVALID, "this is not a Core ML model; give a .mlpackage or a .mlmodel");

    if (body.field == MODEL_PIPELINE && !file->detector)
        return parse_pipeline(file, description, body.bytes, error);
    file->description.spec_version = (int)version;
    OM_TRY(find_format(body.field, &file->format, error));
    OM_TRY(om_description_parse(&file->arena, description, &file->description, error));
    for (int i = 0; i < file->description.n_functions; i++)
        if (file->description.functions[i].n_states && (body.field != MODEL_PROGRAM || file->detector))
            return om_error_set(error, OM_UNSUPPORTED, "it has a state, which onemil runs only in a lone ML Program");
    return file->format->parse(file, body.field, body.bytes, error);
}

static om_status load(om_coreml_file *file, const char *path, om_error *error)
{
    om_path *model = &file->model_path;
    OM_TRY(om_path_format(model, error, "%s", path));
    om_status status = om_is_folder(path) ? om_package_find_model(path, model, error) : OM_OK;
    if (status == OM_OK) {
        OM_TRY(file->map(model->text, &file->model, error));
        status = parse_model(file, (om_bytes){file->model.data, file->model.size}, error);
    }
    if (status != OM_OK)
        om_error_prefix(error, "%s", path);
    return status;
}

static om_status open_file(const char *path, om_file_mapper *map, om_coreml_file **out, om_error *error)
{
    *out = NULL;
    om_coreml_file *file = calloc(1, sizeof *file);
    if (!file)
        return om_no_memory(error);
    file->map = map;
    om_status status = load(file, path, error);
    if (status == OM_OK)
        *out = file;
    else
        om_coreml_close(file);
    return status;
}

om_status om_coreml_open(const char *path, om_coreml_file **out, om_error *error)
{
    return open_file(path, om_map_file, out, error);
}

om_status om_coreml_open_snapshot(const char *path, om_coreml_file **out, om_error *error)
{
    return open_file(path, om_map_snapshot, out, error);
}

void om_coreml_close(om_coreml_file *file)
{
    if (!file)
        return;
    if (file->body && file->format->close)
        file->format->close(file->body);
    for (int i = 0; i < file->side_files.count; i++)
        om_unmap(&file->side_files.at[i].mapping);
    om_unmap(&file->model);
    om_arena_free(&file->arena);
    free(file);
}

om_status om_coreml_side_file(om_coreml_file *file, om_bytes name, om_mapping *out, om_error *error)
{
    for (int i = 0; i < file->side_files.count; i++) {
        *out = file->side_files.at[i].mapping;
        if (om_bytes_equal(name, file->side_files.at[i].name))
            return OM_OK;
    }
    om_side_file side = {.name = om_arena_string(&file->arena, (const char *)name.data, name.size)};
    if (!side.name)
        return om_no_memory(error);
    if (strncmp(side.name, OM_MODEL_FOLDER, strlen(OM_MODEL_FOLDER)) != 0)
        return om_error_set(error, OM_INVALID, "weight file '%s' is outside the package", side.name);
    if (file->side_files.count == MAX_SIDE_FILES)
        return om_error_set(error, OM_UNSUPPORTED, "it has more than %d weight files", MAX_SIDE_FILES);

    om_path path;
    OM_TRY(om_confine(file->model_path.text, side.name + strlen(OM_MODEL_FOLDER), &path, error));
    OM_TRY(file->map(path.text, &side.mapping, error));
    if (!OM_APPEND(&file->arena, &file->side_files, side)) {
        om_unmap(&side.mapping);
        return om_no_memory(error);
    }
    *out = side.mapping;
    return OM_OK;
}

const om_interface *om_coreml_interface(const om_coreml_file *file)
{
    return om_default_function(file->detector ? &file->detector->pipeline : &file->description);
}

const om_interface *om_coreml_find_function(const om_coreml_file *file, const char *name)
{
    for (int i = 0; i < file->description.n_functions; i++)
        if (strcmp(file->description.functions[i].function, name) == 0)
            return &file->description.functions[i];
    return NULL;
}

om_status om_coreml_choose_function(om_coreml_file *file, const char *name, om_error *error)
{
    om_description *description = &file->description;
    const om_interface *found = om_coreml_find_function(file, name);
    if (found) {
        description->default_function = (int)(found - description->functions);
        file->function_chosen = true;
        return OM_OK;
    }
    om_text names = {0};
    for (int i = 0; i < description->n_functions; i++)
        om_text_printf(&names, "%s'%s'", i ? ", " : "", description->functions[i].function);
    om_error_format(error, OM_BAD_OPTION, "the model has no function '%s'; it has %s", name, om_text_string(&names));
    om_text_free(&names);
    return OM_BAD_OPTION;
}

bool om_coreml_has_functions(const om_coreml_file *file)
{
    return file->description.n_functions > 1;
}

bool om_coreml_is_ours(const om_coreml_file *file)
{
    return file->description.ours;
}

int om_coreml_source_node(const om_coreml_file *file, const char *value_name)
{
    return om_coreml_is_ours(file) && file->format->source_node ? file->format->source_node(file, value_name) : -1;
}

void om_coreml_visit_ops(const om_coreml_file *file, om_op_visitor *visit, void *context)
{
    file->format->visit_ops(file, visit, context);
}

static void check_file(om_checker *checker, const void *subject)
{
    const om_coreml_file *file = subject;
    om_check_features(checker, &file->description);
    file->format->check(checker, file);
}

om_status om_coreml_check(const om_coreml_file *file, om_error *error)
{
    return om_check_strictly(check_file, file, om_coreml_is_ours(file), error);
}

om_status om_coreml_violations(const om_coreml_file *file, om_violation_visitor *visit, void *context, om_error *error)
{
    om_checker checker = {.visit = visit, .context = context, .ours = om_coreml_is_ours(file)};
    check_file(&checker, file);
    return checker.out_of_memory ? om_no_memory(error) : OM_OK;
}
