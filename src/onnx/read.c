/* Reads a ModelProto: its opsets, functions and metadata, then its graph. */
#include "onnx/reader.h"

#include <limits.h>

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_VERSION = 5,
    MODEL_DOC = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_PROPERTY = 14,
    MODEL_FUNCTION = 25
};
enum { FUNCTION_NAME = 1, FUNCTION_OPSET = 9, FUNCTION_DOMAIN = 10, FUNCTION_OVERLOAD = 13 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2, PROPERTY_KEY = 1, PROPERTY_VALUE = 2 };

static void read_opsets(om_reader *r, om_bytes message, uint32_t field, om_map *opsets)
{
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);) {
        om_bytes domain = om_reader_domain(om_reader_field(r, om_wire_bytes(&w), OPSET_DOMAIN));
        int64_t version = 0;
        for (om_wire entry = om_wire_enter(&w); om_reader_seek(r, &entry, OPSET_VERSION);)
            version = om_wire_int(&entry);
        if (!domain.size && version > OM_NEWEST_OPSET)
            om_reader_fail(r, OM_UNSUPPORTED,
                           "the model uses opset %lld, and onemil knows opsets up to %d; export it for an older one",
                           (long long)version, OM_NEWEST_OPSET);
        else if (version < !domain.size || version > INT_MAX)
            om_reader_fail(r, OM_INVALID, "opset %lld of domain '%.*s' does not exist; export the model again",
                           (long long)version, OM_NAME(domain));
        else
            om_reader_got(r, om_map_put(&r->scratch, opsets, domain.data, domain.size, (int)version));
    }
}

static om_digest function_key(om_bytes domain, om_bytes name, om_bytes overload)
{
    const om_bytes parts[] = {om_reader_domain(domain), name, overload};
    om_digest key = {0};
    for (int i = 0; i < OM_COUNT(parts); i++) {
        key = om_digest_add(key, &parts[i].size, sizeof parts[i].size);
        key = om_digest_add(key, om_reader_chars(parts[i]), parts[i].size);
    }
    return key;
}

om_onnx_function *om_reader_function(om_reader *r, om_bytes domain, om_bytes name, om_bytes overload)
{
    if (!r->functions.count)
        return NULL;
    om_digest key = function_key(domain, name, overload);
    int index = om_map_get(&r->function_index, &key, sizeof key);
    return index < 0 ? NULL : &r->functions.at[index];
}

static void add_function(om_reader *r, om_bytes message)
{
    om_onnx_function function = {.message = message, .name = om_reader_field(r, message, FUNCTION_NAME)};
    om_bytes domain = om_reader_field(r, message, FUNCTION_DOMAIN);
    om_digest key = function_key(domain, function.name, om_reader_field(r, message, FUNCTION_OVERLOAD));
    read_opsets(r, message, FUNCTION_OPSET, &function.opsets);
    const om_digest *kept = om_arena_copy(&r->scratch, &key, sizeof key);
    om_reader_got(r, kept && OM_APPEND(&r->scratch, &r->functions, function) &&
                         om_map_put(&r->scratch, &r->function_index, kept, sizeof key, r->functions.count - 1));
}

static void add_property(om_reader *r, om_bytes message)
{
    om_onnx_property property;
    property.key = om_reader_string(r, NULL, om_reader_field(r, message, PROPERTY_KEY));
    property.value = om_reader_string(r, NULL, om_reader_field(r, message, PROPERTY_VALUE));
    om_reader_got(r, OM_APPEND(&r->model->arena, &r->model->properties, property));
}

static void read_model(om_reader *r, om_bytes file)
{
    om_onnx_model *model = r->model;
    int64_t ir_version = 0;
    for (om_wire w = om_reader_open(r, file); om_wire_next(&w);) {
        if (w.field == MODEL_IR_VERSION)
            ir_version = om_wire_int(&w);
        else if (w.field == MODEL_PRODUCER)
            model->producer = om_reader_string(r, NULL, om_wire_bytes(&w));
        else if (w.field == MODEL_VERSION)
            model->version = om_wire_int(&w);
        else if (w.field == MODEL_DOC)
            model->doc = om_reader_string(r, NULL, om_wire_bytes(&w));
        else if (w.field == MODEL_PROPERTY)
            add_property(r, om_wire_bytes(&w));
        else if (w.field == MODEL_FUNCTION)
            add_function(r, om_wire_bytes(&w));
    }
    read_opsets(r, file, MODEL_OPSET, &r->opsets);
    /* Opsets came with IR version 3. They follow the graph, so a file that ends just there is still valid protobuf. */
    if (!r->opsets.count && ir_version >= 3)
        om_reader_fail(r, OM_INVALID, "the model names no opset, so it may be truncated; download or export it again");
    else if (!r->opsets.count)
        om_reader_got(r, om_map_put(&r->scratch, &r->opsets, "", 0, 1));

    om_name_scope names = {0};
    om_read_graph(r, &names, om_reader_field(r, file, MODEL_GRAPH), &model->graph);
    if (!model->graph.n_outputs)
        om_reader_fail(r, OM_INVALID, "the graph has no outputs; export the model again");
}

/* Passes a file whose top-level fields are whole and include a graph, and says what any other is. */
static om_status check_outline(om_bytes file, om_error *error)
{
    om_wire_fault fault = OM_WIRE_SOUND;
    bool has_graph = false, starts_well = file.size && file.data[0] == MODEL_IR_VERSION << 3;
    for (om_wire w = om_wire_open(file, &fault); om_wire_next(&w);)
        has_graph |= w.field == MODEL_GRAPH && w.type == OM_WIRE_BYTES;
    if (has_graph && fault == OM_WIRE_SOUND)
        return OM_OK;

    const char *verdict = om_identify_file(file);
    if (verdict)
        return om_error_set(error, OM_INVALID, "not an ONNX model: the file is %s", verdict);
    if (!starts_well)
        return om_error_set(error, OM_INVALID, "not an ONNX model, nor any kind of file that onemil can name");
    if (fault == OM_WIRE_MALFORMED)
        return om_error_set(error, OM_INVALID, "the file is damaged or incomplete; download or export it again");
    return om_error_set(error, OM_INVALID,
                        "the file is truncated: it ends after %zu bytes, before the model does; download it again",
                        file.size);
}

static om_status fill_model(om_reader r, om_bytes file, om_error *error)
{
    OM_TRY(check_outline(file, error));
    read_model(&r, file);
    om_arena_free(&r.scratch);
    return om_reader_status(&r, error);
}

static om_status fill_from_file(om_onnx_model *model, const char *path, om_file_mapper *map, om_error *error)
{
    if (om_is_folder(path))
        return om_error_set(error, OM_INVALID, "'%s' is a folder, not an ONNX model; name the .onnx file", path);
    om_mapping file;
    om_reader r = {.model = model, .path = path, .map = map, .mapped = true};
    OM_TRY(om_reader_map(&r, path, &file, error));
    om_status status = fill_model(r, (om_bytes){file.data, file.size}, error);
    if (status == OM_OK)
        om_release_pages(file.data, file.size);
    else
        om_error_prefix(error, "%s", path);
    return status;
}

static om_status keep_if_read(om_status status, om_onnx_model **model)
{
    if (status != OM_OK) {
        om_onnx_model_destroy(*model);
        *model = NULL;
    }
    return status;
}

om_status om_onnx_read(const char *path, om_onnx_model **out, om_error *error)
{
    OM_TRY(om_onnx_model_create(out, error));
    return keep_if_read(fill_from_file(*out, path, om_map_file, error), out);
}

om_status om_onnx_read_snapshot(const char *path, om_onnx_model **out, om_error *error)
{
    OM_TRY(om_onnx_model_create(out, error));
    return keep_if_read(fill_from_file(*out, path, om_map_snapshot, error), out);
}

om_status om_onnx_check_sources(const om_onnx_model *model, om_error *error)
{
    for (int i = 0; i < model->sources.count; i++)
        if (om_was_rewritten(&model->sources.at[i]))
            return om_error_set(error, OM_IO_ERROR,
                                "'%s' changed while it was being read; try again once it is written",
                                model->sources.at[i].path);
    return OM_OK;
}

om_status om_onnx_parse(const void *data, size_t size, bool mapped, om_onnx_model **out, om_error *error)
{
    OM_TRY(om_onnx_model_create(out, error));
    return keep_if_read(fill_model((om_reader){.model = *out, .mapped = mapped}, (om_bytes){data, size}, error), out);
}
