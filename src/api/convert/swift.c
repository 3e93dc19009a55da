#include "api/convert/swift.h"

#include <ctype.h>
#include <string.h>

#include "api/format.h"
#include "base/file.h"

/* The sizes that an input takes beside its default. */
static void print_other_sizes(om_text *out, const om_feature *feature)
{
    for (int i = 0; i < feature->n_shapes; i++)
        if (!om_ints_equal(feature->shapes[i], om_type_shape(&feature->type)))
            om_text_printf(out, " or %s", om_ints_spell(feature->shapes[i]).text);
    if (feature->flexible && !feature->n_shapes && feature->lower.count)
        om_text_printf(out, ", from %s to %s", om_ints_spell(feature->lower).text, om_ints_spell(feature->upper).text);
    else if (feature->flexible && !feature->n_shapes)
        om_text_puts(out, ", depending on the inputs");
}

static void print_slot(om_text *out, const om_slot *slot, const char *why_dropped)
{
    const om_feature *feature = slot->feature;
    if (!feature) {
        om_say(out, "  ('", slot->name, why_dropped);
        return;
    }
    if (feature->kind != OM_FEATURE_ARRAY && !om_slot_is_image(slot)) {
        om_say(out, "  ", feature->name, ": ");
        if (feature->kind == OM_FEATURE_NUMBER)
            om_text_printf(out, "Double, %g unless you give another\n", feature->usual_number);
        else
            om_text_puts(out, feature->kind == OM_FEATURE_LABEL ? "String, the most likely label\n"
                                                                : "[String: Double], the probability of each label\n");
        return;
    }
    /* A flexible output has no shape in the file. */
    bool shapeless = feature->flexible && !feature->type.rank;
    om_type source = shapeless ? slot->type : feature->source_type;
    om_type type = shapeless ? source : feature->type;
    type.dtype = feature->type.dtype;
    om_say(out, "  ", feature->name, ": ");
    bool unbounded = om_ints_find(feature->upper, -1) >= 0; /* a detector's boxes, or an image that the inputs size */
    if (unbounded && !om_slot_is_image(slot)) {
        om_text_printf(out, "MLMultiArray, %s, a row for each object\n", om_spell_open_type(&slot->type, NULL).text);
        return;
    }
    if (unbounded) {
        om_text_puts(out, "CVPixelBuffer, of a size that depends on the inputs\n");
        return;
    }
    if (om_slot_is_image(slot)) {
        const char *colours = feature->kind == OM_FEATURE_GREY  ? "grey"
                              : feature->kind == OM_FEATURE_RGB ? "RGB"
                                                                : "BGR";
        om_text_printf(out, "CVPixelBuffer, %s, %lld wide and %lld high", colours, (long long)feature->type.dim[3],
                       (long long)feature->type.dim[2]);
    } else {
        om_text_printf(out, "MLMultiArray, %s", om_spell_open_type(&type, NULL).text);
    }
    print_other_sizes(out, feature);
    for (int axis = 0; slot->true_sizes && axis < slot->type.rank; axis++)
        om_say(out, axis ? ", " : ", of which [", slot->true_sizes[axis], axis + 1 < slot->type.rank ? "" : "] counts");
    if (strcmp(feature->name, slot->name) != 0 || !om_type_equal(&type, &source)) {
        om_say(out, "  (in ONNX: '", slot->name, "', ");
        om_text_printf(out, "%s)", om_spell_open_type(&source, NULL).text);
    }
    om_text_puts(out, "\n");
}

static void print_extras(om_text *out, om_slots extras)
{
    static const char *const purposes[] = {
        [OM_HOLDS_DATA] = "the true size of ",
        [OM_HOLDS_NORMAL_NOISE] = "new normal noise for each call, with mean 0 and deviation 1",
        [OM_HOLDS_UNIFORM_NOISE] = "new uniform noise for each call, above 0 and below 1",
        [OM_HOLDS_COUNT] = "a size that comes from the data",
        [OM_HOLDS_FAULT] = "0, or else a size has passed its bound or does not suit the model, and no output counts",
    };
    for (const om_slot *slot = extras.at; slot < OM_END(extras); slot++)
        if (slot->feature)
            om_text_printf(out, "  %s: MLMultiArray, %s, %s%s\n", slot->feature->name,
                           om_type_spell(&slot->feature->type).text, purposes[slot->role],
                           slot->role ? "" : slot->true_sizes[0]);
}

void om_print_swift_class(om_text *out, const char *path)
{
    const char *name = om_path_name(path), *end = strrchr(name, '.');
    om_text_puts(out, isdigit((unsigned char)*name) ? "_" : "");
    for (; *name && name != end; name++)
        om_text_append(out, isalnum((unsigned char)*name) ? name : "_", 1);
}

static const char *scalar_of(const om_slot *slot)
{
    om_dtype dtype = slot->feature->type.dtype;
    return dtype == OM_I32 ? "Int32" : dtype == OM_F16 ? "Float16" : "Float";
}

static void print_true_part(om_text *out, const om_slot *slot)
{
    for (int axis = 0; axis < slot->type.rank; axis++) {
        const char *size = slot->true_sizes[axis];
        om_say(out, axis ? ", " : "[", strchr(size, ' ') ? "0..<(" : "0..<", size);
        om_text_puts(out, strchr(size, ' ') ? ")" : "");
    }
    om_text_puts(out, "]");
}

static void print_padding(om_text *out, const om_slot *slot)
{
    if (!slot->true_sizes || !slot->feature || om_slot_is_image(slot))
        return;
    const char *name = slot->feature->name;
    om_text_printf(out, "  var %sRoom = MLShapedArray<%s>(repeating: 0, shape: %s)\n  %sRoom", name, scalar_of(slot),
                   om_ints_spell(om_type_shape(&slot->feature->type)).text, name);
    print_true_part(out, slot);
    om_text_printf(out, " = MLShapedArraySlice(%sArray)\n  let %sPadded = MLMultiArray(%sRoom)\n", name, name, name);
}

static void print_cropping(om_text *out, const om_slot *slot)
{
    if (!slot->true_sizes || slot->feature->kind != OM_FEATURE_ARRAY)
        return;
    const char *name = slot->feature->name;
    om_text_printf(out, "  let %sCropped = MLShapedArray<%s>(%sResult)", name, scalar_of(slot), name);
    print_true_part(out, slot);
    om_text_puts(out, "\n");
}

/* The caller's variables have the features' names and a suffix, so that none is a keyword or is declared twice. */
static void print_call(om_text *out, const char *path, const char *function, bool cpu_and_gpu,
                       const om_signature *signature)
{
    om_text_puts(out, "\nIn Swift\n");
    if (function || cpu_and_gpu)
        om_text_puts(out, "  let configuration = MLModelConfiguration()\n");
    if (function)
        om_say(out, "  configuration.functionName = \"", function, "\"\n");
    if (cpu_and_gpu)
        om_text_puts(out, "  configuration.computeUnits = .cpuAndGPU\n");
    om_text_puts(out, "  let model = try ");
    om_print_swift_class(out, path);
    om_text_printf(out, "(configuration: %s)\n", function || cpu_and_gpu ? "configuration" : "MLModelConfiguration()");
    for (int i = 0; i < signature->inputs.count; i++)
        print_padding(out, &signature->inputs.at[i]);
    om_text_puts(out, "  let output = try model.prediction(");
    for (int i = 0, listed = 0; i < signature->inputs.count; i++) {
        const om_slot *slot = &signature->inputs.at[i];
        if (!slot->feature)
            continue;
        om_say(out, listed++ ? ", " : "", slot->feature->name, ": ");
        if (om_slot_is_optional(slot))
            om_text_printf(out, "%g", slot->feature->usual_number);
        else
            om_say(out, "", slot->feature->name,
                   om_slot_is_image(slot) ? "Buffer"
                   : slot->true_sizes     ? "Padded"
                                          : "Array");
    }
    for (const om_slot *size = signature->extra_inputs.at; size < OM_END(signature->extra_inputs); size++) {
        if (!size->feature)
            continue;
        om_say(out, ", ", size->feature->name, ": ");
        if (size->role)
            om_say(out, "", size->feature->name, "Array");
        else
            om_say(out, "MLMultiArray([Int32(", size->true_sizes[0], ")])");
    }
    om_text_puts(out, ")\n");
    for (const om_slot *extra = signature->extra_outputs.at; extra < OM_END(signature->extra_outputs); extra++) {
        if (extra->role == OM_HOLDS_FAULT)
            om_say(out, "  precondition(output.", extra->feature->name, "[0] == 0)\n");
        else
            om_text_printf(out, "  let %s = output.%s[0].intValue\n", extra->name, extra->feature->name);
    }
    for (int i = 0; i < signature->outputs.count; i++) {
        const om_feature *feature = signature->outputs.at[i].feature;
        if (!feature)
            continue;
        om_say(out, "  let ", feature->name, "Result = ");
        om_say(out, "output.", feature->name, "\n");
        print_cropping(out, &signature->outputs.at[i]);
    }
}

void om_print_swift_interface(om_text *out, const char *path, const char *function, bool cpu_and_gpu,
                              const om_signature *signature)
{
    om_text_puts(out, "\nInputs\n");
    for (int i = 0; i < signature->inputs.count; i++)
        print_slot(out, &signature->inputs.at[i], "' is left out: the program does not read it)\n");
    print_extras(out, signature->extra_inputs);
    om_text_puts(out, "Outputs\n");
    for (int i = 0; i < signature->outputs.count; i++)
        print_slot(out, &signature->outputs.at[i], "' is left out: it is empty)\n");
    print_extras(out, signature->extra_outputs);
    print_call(out, path, function, cpu_and_gpu, signature);
}
