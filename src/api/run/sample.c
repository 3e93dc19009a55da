/* Reads samples from files, and sizes the inputs that no file gives. */
#include "api/run/sample.h"

#include <stdlib.h>
#include <string.h>

#include "api/format.h"
#include "api/run/picture.h"
#include "coreml/description.h"
#include "lower/lower.h"

enum { GUESSED_LENGTH = 16, GUESSED_IMAGE_SIDE = 64 };

/* Whether the folder has a file STEM_INDEX of a kind that can be read. */
static bool find_numbered(const char *folder, const char *stem, int index, om_path *out)
{
    static const char *const extensions[] = {"npy", "pb", "png", "jpg", "jpeg"};
    for (int i = 0; folder && i < OM_COUNT(extensions); i++)
        if (om_path_format(out, NULL, "%s/%s_%d.%s", folder, stem, index, extensions[i]) == OM_OK &&
            om_exists(out->text))
            return true;
    return false;
}

/* Whether the folder has files that only the model before its cut has numbers for. */
static bool is_for_uncut_model(const char *folder, const om_signature *signature)
{
    om_path path;
    bool found = false;
    for (int i = signature->inputs.count; i < signature->uncut_inputs.count; i++)
        found |= find_numbered(folder, "input", i, &path);
    for (int i = signature->outputs.count; i < signature->uncut_outputs.count; i++)
        found |= find_numbered(folder, "output", i, &path);
    return found;
}

/* The options, or else the model, give the size. A file's input that takes several keeps the picture's if it can. */
static om_status read_picture(om_job *job, om_slots slots, int index, const char *path, om_tensor *out, om_error *error)
{
    const om_slot *slot = &slots.at[index];
    om_images images;
    om_tensor *sized;
    OM_TRY(om_parse_images(job, slots, NULL, &images, error));
    OM_TRY(om_job_tensors(job, slots.count, &sized, error));
    OM_TRY(om_size_inputs(job, slots, (om_sizing){.largest = true}, sized, error));
    om_image plain = {slot->name, om_slot_is_image(slot) ? slot->feature->kind : OM_FEATURE_RGB, .scale = {1, 1, 1}};
    const om_image *image = om_slot_is_image(slot) ? &plain : om_find_image(images, slot->name);
    if (!image)
        return om_error_set(error, OM_BAD_OPTION,
                            "'%s' is a picture; say how its pixels are scaled, as with --image %s:scale=1/255", path,
                            om_spell_for_shell(slot->name).text);
    const om_type *type = sized[index].type.dtype ? &sized[index].type : &slot->type;
    OM_TRY(om_read_picture(path, image, type->rank == 4 ? type->dim[2] : -1, type->rank == 4 ? type->dim[3] : -1, out,
                           error));
    if (!slot->feature || !slot->feature->flexible || slot->feature->type.rank != 4 ||
        om_feature_takes(slot->feature, om_type_shape(&out->type)))
        return OM_OK;
    om_tensor_free(out);
    return om_read_picture(path, image, slot->feature->type.dim[2], slot->feature->type.dim[3], out, error);
}

static om_status read_input(om_job *job, om_slots slots, int index, const char *path, om_tensor *out, om_error *error)
{
    const om_slot *slot = &slots.at[index];
    om_tensor saved;
    om_tensor fitted;
    om_status status = om_is_picture(path) ? read_picture(job, slots, index, path, &saved, error)
                                           : om_tensor_read(path, &saved, error);
    if (status != OM_OK) {
        om_error_prefix(error, "input '%s'", slot->name);
        return status;
    }
    status = om_fit_input(slot, &saved, &fitted, error);
    if (status == OM_OK)
        *out = fitted;
    else
        om_error_prefix(error, "%s", path);
    if (out->data != saved.data)
        om_tensor_free(&saved);
    return status;
}

/* `numbered` has the inputs that the folder's files count, and all of `slots` among them. */
static om_status read_inputs(om_job *job, om_slots slots, om_slots numbered, om_sample *sample, om_error *error)
{
    const om_assignments *files = &job->config->input_files;
    OM_TRY(om_job_tensors(job, slots.count, &sample->inputs, error));
    for (int i = 0, index; i < files->count; i++) {
        OM_TRY(om_find_input(slots, files->at[i].name, "--input", &index, error));
        if (sample->inputs[index].type.dtype)
            return om_error_set(error, OM_BAD_OPTION, "--input names '%s' twice", files->at[i].name);
        OM_TRY(read_input(job, slots, index, files->at[i].value, &sample->inputs[index], error));
    }
    om_path path;
    if (sample->is_picture && slots.count && !sample->inputs->type.dtype)
        OM_TRY(read_input(job, slots, 0, sample->folder, sample->inputs, error));
    for (int i = 0; sample->folder && i < slots.count; i++)
        if (!sample->inputs[i].type.dtype &&
            find_numbered(sample->folder, "input", om_slot_index(numbered, slots.at[i].name), &path))
            OM_TRY(read_input(job, slots, i, path.text, &sample->inputs[i], error));
    return sample->folder ? om_require_inputs(slots, sample, error) : OM_OK;
}

static om_status read_expected(om_job *job, om_slots slots, om_sample *sample, om_error *error)
{
    om_path path;
    /* Stored outputs belong to the stored inputs. */
    if (job->config->input_files.count || !find_numbered(sample->folder, "output", 0, &path))
        return OM_OK;
    OM_TRY(om_job_tensors(job, slots.count, &sample->expected, error));
    for (int i = 0; i < slots.count; i++) {
        if (!find_numbered(sample->folder, "output", i, &path))
            return om_error_set(error, OM_INVALID,
                                "'%s' has no output_%d.npy or .pb for output '%s'; store all or none", sample->folder,
                                i, slots.at[i].name);
        OM_TRY(om_tensor_read(path.text, &sample->expected[i], error));
    }
    return OM_OK;
}

typedef struct listing {
    om_arena *arena;
    om_samples *samples;
} listing;

/* A name that begins with a dot is hidden, and often the metadata that macOS keeps beside a picture. */
static om_status add_picture(void *context, const char *path, const char *name, om_error *error)
{
    const listing *list = context;
    if (*name == '.' || !om_is_picture(name))
        return OM_OK;
    om_sample sample = {.folder = om_arena_printf(list->arena, "%s", path), .is_picture = true};
    return sample.folder && OM_APPEND(list->arena, list->samples, sample) ? OM_OK : om_no_memory(error);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const om_sample *)left)->folder, ((const om_sample *)right)->folder);
}

static om_status list_folders(om_job *job, om_samples *out, om_error *error)
{
    const char *data = job->config->data;
    om_path path;
    if (data && !om_is_folder(data))
        return om_error_set(error, OM_INVALID,
                            "--data needs a folder of pictures or of input_K.npy or .pb files, and '%s' is %s", data,
                            om_exists(data) ? "a file; give that with --input NAME=FILE" : "missing");
    for (bool more = data && !find_numbered(data, "input", 0, &path); more;) {
        const char *folder = om_arena_printf(&job->arena, "%s/test_data_set_%d", data, out->count);
        more = folder && om_is_folder(folder);
        if (!folder || (more && !OM_APPEND(&job->arena, out, (om_sample){.folder = folder})))
            return om_no_memory(error);
    }
    if (data && !out->count && !find_numbered(data, "input", 0, &path)) {
        OM_TRY(om_list_folder(data, add_picture, &(listing){&job->arena, out}, error));
        if (out->count)
            qsort(out->at, (size_t)out->count, sizeof *out->at, by_path);
    }
    return out->count || OM_APPEND(&job->arena, out, (om_sample){.folder = data}) ? OM_OK : om_no_memory(error);
}

om_status om_read_samples(om_job *job, const om_signature *signature, bool with_outputs, om_samples *out,
                          om_error *error)
{
    *out = (om_samples){0};
    OM_TRY(list_folders(job, out, error));
    for (int i = 0; i < out->count; i++) {
        bool uncut = is_for_uncut_model(out->at[i].folder, signature);
        OM_TRY(read_inputs(job, signature->inputs, uncut ? signature->uncut_inputs : signature->inputs, &out->at[i],
                           error));
        if (with_outputs && !uncut)
            OM_TRY(read_expected(job, signature->outputs, &out->at[i], error));
    }
    return OM_OK;
}

const char *om_how_to_give_samples(const om_config *config)
{
    return config->kv_cache ? "give the tokens of a prompt with --input NAME=FILE" : "give them with --data DIR";
}

om_status om_require_inputs(om_slots inputs, const om_sample *sample, om_error *error)
{
    for (int i = 0; i < inputs.count; i++) {
        const om_slot *slot = &inputs.at[i];
        if (!sample->inputs[i].type.dtype && !slot->dropped && !om_slot_is_optional(slot))
            return om_error_set(error, OM_INVALID,
                                "input '%.200s' (%s) is missing; give it with --input %.200s=FILE, or as input_%d.npy "
                                "or .pb in %s",
                                slot->name, om_spell_open_type(&slot->type, slot->dim_names).text,
                                om_spell_for_shell(slot->name).text, i,
                                sample->folder ? sample->folder : "a --data folder");
    }
    return OM_OK;
}

static om_status apply_shape(om_slots inputs, const om_assignment *given, bool largest, om_tensor *tensors,
                             om_error *error)
{
    int index;
    om_ints shape, upper;
    OM_TRY(om_find_input(inputs, given->name, "--shape", &index, error));
    om_parse_shape(given->value, &shape, &upper);
    for (int axis = 0; axis < shape.count; axis++) {
        const om_type *own = &tensors[index].type;
        int64_t size = own->dtype && axis < own->rank ? own->dim[axis] : largest ? upper.at[axis] : 0;
        shape.at[axis] = OM_MIN(OM_MAX(size, shape.at[axis]), upper.at[axis]);
    }
    const om_slot *slot = &inputs.at[index];
    om_type type = om_type_make(slot->type.dtype, shape);
    const om_type *earlier = tensors[index].type.dtype ? &tensors[index].type : NULL;
    if (earlier ? !om_same_shape(earlier, &type) : !om_slot_takes(slot, &type))
        return om_error_set(error, OM_BAD_OPTION, "--shape gives input '%s' the shape %s, but it is %s", slot->name,
                            om_ints_spell(shape).text,
                            om_spell_open_type(earlier ? earlier : &slot->type, slot->dim_names).text);
    tensors[index].type = type;
    return OM_OK;
}

static const char *dim_name(const om_slot *slot, int axis)
{
    return slot->dim_names ? slot->dim_names[axis] : "";
}

/* The size that a typed input gives the dimension of that name, or -1. */
static int64_t shared_size(om_slots inputs, const om_tensor *tensors, const char *name)
{
    for (int i = 0; *name && i < inputs.count; i++)
        for (int axis = 0; tensors[i].type.dtype && axis < inputs.at[i].type.rank; axis++)
            if (strcmp(dim_name(&inputs.at[i], axis), name) == 0)
                return tensors[i].type.dim[axis];
    return -1;
}

static int64_t guess_size(const om_slot *slot, int axis)
{
    const char *name = dim_name(slot, axis);
    if (strcasestr(name, "batch") || (axis == 0 && slot->type.rank > 1 && !strcasestr(name, "seq")))
        return 1;
    if (strcasestr(name, "past") && !strchr(name, '+'))
        return 0; /* a decoder's first step, where the mask is as long as the tokens */
    if (slot->type.rank == 4 && axis == 1 && om_is_float(slot->type.dtype))
        return 3;
    return slot->type.rank == 4 && axis > 1 && !strcasestr(name, "seq") ? GUESSED_IMAGE_SIDE : GUESSED_LENGTH;
}

/* A range's default is its smallest size, often 1, and a capacity's leaves no padding. Doubling keeps multiples. */
static int64_t other_size(const om_slot *converted, int axis, int64_t guess)
{
    int64_t usual = converted->usual->dim[axis];
    if (converted->true_sizes)
        return (usual + 1) / 2;
    const om_feature *feature = converted->feature;
    if (feature && feature->n_shapes && feature->type.rank == converted->type.rank)
        return feature->shapes[feature->n_shapes - 1].at[axis];
    int64_t upper = feature && feature->upper.count == converted->type.rank ? feature->upper.at[axis] : -1;
    int64_t size = OM_MAX(2 * usual, guess);
    return upper < 0 ? size : OM_MIN(size, upper);
}

static om_type size_input(const om_job *job, om_slots inputs, const om_slot *slot, om_sizing sizing,
                          const om_tensor *tensors)
{
    int index = om_slot_index(sizing.defaults, slot->name);
    const om_slot *converted = index < 0 ? NULL : &sizing.defaults.at[index];
    const om_type *fallback = !converted ? NULL : converted->usual ? converted->usual : &converted->type;
    om_type type = slot->type.rank < 0 && fallback ? *fallback : slot->type;
    bool open = type.rank < 0;
    for (int axis = 0; axis < type.rank; axis++) {
        const om_dim_sizes *given =
            om_dims_find_axis(&job->config->options.dims, slot->name, axis, dim_name(slot, axis));
        int64_t *size = &type.dim[axis];
        if (*size < 0)
            *size = shared_size(inputs, tensors, dim_name(slot, axis));
        if (*size < 0 && given)
            *size = given->sizes[sizing.largest ? given->count - 1 : 0];
        if (*size < 0 && sizing.varies && converted && converted->usual && converted->type.rank == type.rank &&
            converted->type.dim[axis] < 0)
            *size = other_size(converted, axis, guess_size(slot, axis));
        if (*size < 0 && fallback && fallback->rank == type.rank)
            *size = fallback->dim[axis];
        if (*size < 0 && sizing.guess)
            *size = guess_size(slot, axis);
        open |= *size < 0;
    }
    return open ? (om_type){0} : type;
}

om_status om_size_inputs(om_job *job, om_slots inputs, om_sizing sizing, om_tensor *tensors, om_error *error)
{
    for (int i = 0; i < job->config->shapes.count; i++)
        OM_TRY(apply_shape(inputs, &job->config->shapes.at[i], sizing.largest, tensors, error));
    for (int i = 0; i < inputs.count; i++) {
        if (!tensors[i].type.dtype)
            tensors[i].type = size_input(job, inputs, &inputs.at[i], sizing, tensors);
        om_status status = tensors[i].type.dtype ? om_type_check(&tensors[i].type, error) : OM_OK;
        if (status != OM_OK) {
            om_error_prefix(error, "input '%s'", inputs.at[i].name);
            return status;
        }
    }
    return OM_OK;
}

om_status om_lowering_inputs(om_job *job, const om_onnx_model *model, const om_tensor *tensors, om_tensor **out,
                             bool **needed, om_error *error)
{
    int count = model->graph.n_inputs;
    *needed = OM_NEW(&job->arena, bool, count);
    *out = OM_NEW(&job->arena, om_tensor, count);
    if (!*needed || !*out)
        return om_no_memory(error);
    OM_TRY(om_find_known_inputs(model, *needed, error));
    for (int i = 0; i < count; i++)
        (*out)[i] = (om_tensor){tensors[i].type, (*needed)[i] ? tensors[i].data : NULL};
    return OM_OK;
}

void om_report_inputs(om_job *job, om_slots inputs, const om_tensor *tensors)
{
    enum { SHOWN_INPUTS = 4 };
    om_emit_open(&job->json, "inputs", '[');
    for (int i = 0; i < inputs.count; i++) {
        om_emit_open(&job->json, NULL, '{');
        om_emit_string(&job->json, "name", inputs.at[i].name);
        om_emit_type(&job->json, &tensors[i].type);
        om_emit_close(&job->json, '}');
        if (i < SHOWN_INPUTS) {
            om_say(&job->text, i ? ", " : " (", inputs.at[i].name, " ");
            om_text_puts(&job->text, om_type_spell(&tensors[i].type).text);
        }
    }
    om_emit_close(&job->json, ']');
    om_text_puts(&job->text, inputs.count > SHOWN_INPUTS ? ", ...)" : inputs.count ? ")" : "");
}
