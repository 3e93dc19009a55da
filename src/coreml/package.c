/* Creates a .mlpackage folder, and finds the model in one. */
#include "coreml/package.h"

#include <stdio.h>
#include <string.h>

#include "base/confine.h"
#include "base/digest.h"
#include "base/json.h"

#define AUTHOR "com.apple.CoreML"
#define MANIFEST "Manifest.json"

typedef struct {
    char text[37];
} uuid;

/* Apple's identifiers are random version 4 UUIDs. Ours look the same, but follow from the content. */
static uuid identifier(om_digest model, const char *item)
{
    om_digest_text hex = om_digest_hex(om_digest_add_string(model, item));
    const char *h = hex.text;
    uuid id;
    (void)snprintf(id.text, sizeof id.text, "%.8s-%.4s-4%.3s-8%.3s-%.12s", h, h + 8, h + 13, h + 17, h + 20);
    for (char *c = id.text; *c; c++)
        if (*c >= 'a' && *c <= 'f')
            *c = (char)(*c - 'a' + 'A');
    return id;
}

static void put_item(om_text *json, om_digest model, const char *name, const char *description)
{
    om_text_printf(json,
                   "        \"%s\": {\n"
                   "            \"author\": \"" AUTHOR "\",\n"
                   "            \"description\": \"%s\",\n"
                   "            \"name\": \"%s\",\n"
                   "            \"path\": \"" AUTHOR "/%s\"\n"
                   "        }",
                   identifier(model, name).text, description, name, name);
}

static om_status write_manifest(const char *package, om_digest model, om_error *error)
{
    om_path path;
    OM_TRY(om_path_format(&path, error, "%s/" MANIFEST, package));
    om_text json = {0};
    om_text_puts(&json, "{\n    \"fileFormatVersion\": \"1.0.0\",\n    \"itemInfoEntries\": {\n");
    put_item(&json, model, "model.mlmodel", "CoreML Model Specification");
    om_text_puts(&json, ",\n");
    put_item(&json, model, "weights", "CoreML Model Weights");
    om_text_printf(&json, "\n    },\n    \"rootModelIdentifier\": \"%s\"\n}\n",
                   identifier(model, "model.mlmodel").text);
    om_status status = json.failed ? om_no_memory(error) : om_write_file(path.text, json.data, json.size, error);
    om_text_free(&json);
    return status;
}

om_status om_package_create(const char *path, om_bytes model, om_path *weight_file, om_error *error)
{
    om_path item;
    OM_TRY(om_path_format(&item, error, "%s/Data/" AUTHOR "/weights", path));
    OM_TRY(om_make_folders(item.text, error));
    OM_TRY(om_path_format(weight_file, error, "%s/weight.bin", item.text));
    OM_TRY(om_path_format(&item, error, "%s/Data/" AUTHOR "/model.mlmodel", path));
    OM_TRY(om_write_file(item.text, model.data, model.size, error));
    return write_manifest(path, om_digest_bytes(model.data, model.size), error);
}

static om_status find_root_item(const char *manifest_path, const om_json *manifest, om_path *model, om_error *error)
{
    const char *version = om_json_string(manifest, "fileFormatVersion");
    const char *root = om_json_string(manifest, "rootModelIdentifier");
    const om_json *items = om_json_get(manifest, "itemInfoEntries", OM_JSON_OBJECT);
    const char *item = root ? om_json_string(om_json_get(items, root, OM_JSON_OBJECT), "path") : NULL;
    if (version && strncmp(version, "1.", 2) != 0)
        return om_error_set(error, OM_UNSUPPORTED, "it has format version %s, and onemil reads version 1", version);
    if (!version || !item)
        return om_error_set(error, OM_INVALID, "it names no version or no root model; convert the model again");
    om_path relative;
    OM_TRY(om_path_format(&relative, error, "Data/%s", item));
    return om_confine(manifest_path, relative.text, model, error);
}

om_status om_package_find_model(const char *path, om_path *model, om_error *error)
{
    om_path file;
    OM_TRY(om_path_format(&file, error, "%s/" MANIFEST, path));
    if (!om_exists(file.text))
        return om_error_set(error, OM_INVALID, "this folder has no " MANIFEST ", so it is not a .mlpackage%s",
                            om_path_has_suffix(path, ".mlmodelc") ? "; give the package that it was compiled from"
                                                                  : "");
    om_mapping mapping;
    OM_TRY(om_map_file(file.text, &mapping, error));

    om_arena arena = {0};
    const om_json *manifest = NULL;
    om_status status = om_json_parse(&arena, (const char *)mapping.data, mapping.size, &manifest, error);
    if (status == OM_OK)
        status = find_root_item(file.text, manifest, model, error);
    if (status != OM_OK)
        om_error_prefix(error, MANIFEST);
    om_arena_free(&arena);
    om_unmap(&mapping);
    return status;
}

bool om_is_package(const char *path)
{
    om_path manifest;
    om_path data;
    return om_path_format(&manifest, NULL, "%s/" MANIFEST, path) == OM_OK && om_exists(manifest.text) &&
           om_path_format(&data, NULL, "%s/Data", path) == OM_OK && om_is_folder(data.text);
}

bool om_is_coreml_path(const char *path)
{
    return om_path_has_suffix(path, ".mlpackage") || om_path_has_suffix(path, ".mlmodel") ||
           om_path_has_suffix(path, ".mlmodelc") || om_is_package(path);
}
