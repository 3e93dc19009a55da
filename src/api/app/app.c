#include "api/app/app.h"

#include <string.h>
#include <strings.h>

#include "api/app/labels.h"
#include "api/app/padded_ports.h"
#include "api/app/scores.h"
#include "api/format.h"
#include "coreml/description.h"
#include "passes/pass.h"

/* With other counts of classes, Core ML's suppression after an ML Program is reported to give wrong boxes. */
enum { DETECTOR_CLASS_MULTIPLE = 80 };

const char *om_find_property(const om_onnx_model *model, const char *key)
{
    for (int i = 0; i < model->properties.count; i++) {
        const char *name = model->properties.at[i].key;
        if (strcasecmp(strncmp(name, "model_", strlen("model_")) == 0 ? name + strlen("model_") : name, key) == 0)
            return model->properties.at[i].value;
    }
    return NULL;
}

static om_status find_labels(om_app *app, const om_onnx_model *model, om_error *error)
{
    const char *path = app->job->config->labels,
               *names = om_find_property(model, "names"); /* as Ultralytics leaves them */
    app->labels_source = path ? path : "the model's metadata 'names'";
    if (path)
        return om_read_labels(app->job, path, &app->labels, error);
    if (names)
        return om_parse_labels(app->job, names, app->labels_source, &app->labels, error);
    return om_error_set(error, OM_BAD_OPTION,
                        "the model's metadata does not name its classes; give them with --labels FILE");
}

static om_status init_detector(om_app *app, const om_onnx_model *model, const om_signature *signature,
                               const om_tensor *inputs, om_error *error)
{
    const char *end_to_end = om_find_property(model, "end2end");
    if (app->format != OM_ML_PROGRAM)
        return om_error_set(error, OM_BAD_OPTION, "--detector needs an .mlpackage");
    OM_TRY(om_parse_detection(app->job->config->detector, signature->outputs, &app->detection, error));
    app->detection.end_to_end = end_to_end && strcasecmp(end_to_end, "true") == 0;
    bool takes_a_picture = signature->inputs.count == 1 && inputs->type.rank == 4 && inputs->type.dim[1] == 3;
    if (app->images.count || !app->detection.yolo || !takes_a_picture)
        return OM_OK;
    om_image usual = {signature->inputs.at->name, OM_FEATURE_RGB, .scale = {1 / 255.0, 1 / 255.0, 1 / 255.0}};
    return OM_APPEND(&app->job->arena, &app->images, usual) ? OM_OK : om_no_memory(error);
}

om_status om_app_init(om_job *job, const om_onnx_model *model, const om_signature *signature, const om_tensor *inputs,
                      om_format format, om_app *out, om_error *error)
{
    const om_config *config = job->config;
    *out = (om_app){.job = job, .format = format};
    out->task = config->detector    ? OM_TASK_DETECT
                : config->segmenter ? OM_TASK_SEGMENT
                : config->labels    ? OM_TASK_CLASSIFY
                                    : OM_TASK_NONE;
    if (config->detector && (config->segmenter || config->image_outputs.count))
        return om_error_set(error, OM_BAD_OPTION,
                            "a detector gives only boxes and scores; leave out --segmenter and --image-output");
    if (config->kv_cache && (out->task || config->image_outputs.count))
        return om_error_set(error, OM_BAD_OPTION,
                            "a decoder gives scores for tokens; leave out --labels, --detector, --segmenter and "
                            "--image-output, or --kv-cache");
    if (config->io_precision == OM_F16 && format != OM_ML_PROGRAM)
        return om_error_set(error, OM_BAD_OPTION, "--io-precision fp16 needs an .mlpackage");
    OM_TRY(om_parse_images(job, signature->inputs, inputs, &out->images, error));
    OM_TRY(om_parse_image_outputs(job, signature->outputs, &out->image_outputs, error));
    if (out->task == OM_TASK_DETECT)
        OM_TRY(init_detector(out, model, signature, inputs, error));
    if ((out->task == OM_TASK_DETECT || out->task == OM_TASK_SEGMENT) && out->images.count != 1)
        return om_error_set(
            error, OM_BAD_OPTION,
            "--%s needs one input that is an image; name it with --image, and say how its pixels are scaled",
            config->detector ? "detector" : "segmenter");
    return out->task ? find_labels(out, model, error) : OM_OK;
}

static int detector_width(const om_app *app)
{
    return (app->labels.count + DETECTOR_CLASS_MULTIPLE - 1) / DETECTOR_CLASS_MULTIPLE * DETECTOR_CLASS_MULTIPLE;
}

static void finish_detector(om_app *app, om_graph *g)
{
    const om_detection *d = &app->detection;
    if (!app->settled && !d->yolo && !d->sigmoid && !d->softmax &&
        !om_is_probability(g, g->outputs.at[d->scores].value))
        om_warn(&app->job->config->log,
                "the scores '%s' may lie outside 0 to 1; if they are logits, add :sigmoid or :softmax to --detector",
                g->outputs.at[d->scores].name);
    for (const om_port *port = g->outputs.at; port < OM_END(g->outputs); port++)
        if (port == &g->outputs.at[d->boxes] || port == &g->outputs.at[d->scores])
            om_require_unpadded(g, port, port->type.rank, "--detector");
    for (int i = 0; i < g->inputs.count; i++)
        if (om_find_image(app->images, g->inputs.at[i].name))
            om_finish_detector(g, d, g->inputs.at[i].value, app->labels.count, detector_width(app), app->labels_source);
}

void om_app_finish_outputs(om_app *app, om_graph *g)
{
    for (om_image *image = app->image_outputs.at; image < OM_END(app->image_outputs); image++)
        for (om_port *port = g->outputs.at; port < OM_END(g->outputs); port++)
            if (strcmp(port->name, image->name) == 0)
                om_replace_picture(g, port, om_to_pixels(g, port->value, image), "--image-output");
    if (app->task == OM_TASK_CLASSIFY)
        om_finish_classifier(app, g);
    else if (app->task == OM_TASK_SEGMENT)
        om_finish_segmenter(app, g);
    else if (app->task == OM_TASK_DETECT)
        finish_detector(app, g);
    app->settled = true;
}

/* A NeuralNetwork's scaler has the first channel's scale for all, so the graph makes up the rest. */
static double rest_of_scale(const om_app *app, const om_image *image, int channel)
{
    return app->format == OM_NEURAL_NETWORK ? image->scale[channel] / image->scale[0] : 1;
}

static om_value adapt_input(om_pass *p, om_value op, om_value *in)
{
    const om_app *app = p->context;
    om_graph *g = p->g;
    if (op->kind != OM_INPUT)
        return om_rebuild(g, op, in);
    om_port *port = &g->inputs.at[op->attr->index];
    const om_image *image = om_find_image(app->images, port->name);
    if (image) {
        double rest[] = {1, rest_of_scale(app, image, 1), rest_of_scale(app, image, 2)};
        om_value factors = om_cast(g, om_per_channel_factors(g, rest, om_image_channels(image->kind)), om_dtype_of(op));
        return om_is_all(g, factors, 1) ? op : om_mul(g, op, factors);
    }
    om_attrs attr = *op->attr;
    if (!app->job->config->io_precision || !om_is_float(attr.dtype))
        return op;
    port->type.dtype = attr.dtype = app->job->config->io_precision;
    port->value = om_build(g, OM_INPUT, NULL, 0, &attr);
    return om_cast(g, port->value, om_dtype_of(op));
}

void om_app_adapt_ports(const om_app *app, om_graph *g)
{
    om_dtype floats = app->job->config->io_precision;
    if (floats || (app->images.count && app->format == OM_NEURAL_NETWORK))
        om_translate(g, adapt_input, app);
    for (om_port *port = g->outputs.at; port < OM_END(g->outputs); port++) {
        bool classified = app->scores && strcmp(port->name, app->scores) == 0;
        bool is_array = !classified && app->task != OM_TASK_DETECT && !om_find_image(app->image_outputs, port->name);
        if (classified && !port->feature && app->format == OM_ML_PROGRAM)
            port->feature = OM_CLASS_LABEL "_probs";
        if (floats && is_array && om_is_float(port->type.dtype))
            om_replace_output(port, om_cast(g, port->value, floats));
    }
}

static om_status add_preview(const om_app *app, om_model_metadata *metadata, om_error *error)
{
    om_arena *arena = &app->job->arena;
    om_text json = {0};
    om_emit_open(&json, NULL, '{');
    om_emit_open(&json, "labels", '[');
    for (int i = 0; i < app->labels.count; i++)
        om_emit_string(&json, NULL, app->labels.at[i]);
    om_emit_close(&json, ']');
    om_emit_close(&json, '}');
    const char *parameters = json.failed ? NULL : om_arena_string(arena, json.data, json.size);
    om_text_free(&json);
    om_property *properties = OM_NEW(arena, om_property, metadata->n_properties + 2);
    if (!parameters || !properties)
        return om_no_memory(error);
    metadata->properties =
        memcpy(properties, metadata->properties, (size_t)metadata->n_properties * sizeof *properties);
    properties[metadata->n_properties++] = (om_property){"com.apple.coreml.model.preview.type", "imageSegmenter"};
    properties[metadata->n_properties++] = (om_property){"com.apple.coreml.model.preview.params", parameters};
    return OM_OK;
}

/* The columns of zeros are labelled with their numbers. */
static om_status describe_detector(const om_app *app, om_classes *out, om_error *error)
{
    om_arena *arena = &app->job->arena;
    const char **labels = OM_NEW(arena, const char *, detector_width(app));
    *out = (om_classes){detector_width(app), labels, NULL, app->detection.iou_threshold,
                        app->detection.confidence_threshold};
    for (int i = 0; labels && i < out->count; i++) {
        labels[i] = i < app->labels.count ? app->labels.at[i] : om_arena_printf(arena, "%d", i);
        labels = labels[i] ? labels : NULL;
    }
    return labels ? OM_OK : om_no_memory(error);
}

om_status om_app_describe(const om_app *app, om_write_options *options, om_error *error)
{
    om_image *images = OM_NEW(&app->job->arena, om_image, app->images.count);
    if (!images)
        return om_no_memory(error);
    for (int i = 0; i < app->images.count; i++) {
        images[i] = app->images.at[i];
        for (int channel = 0; channel < 3; channel++)
            images[i].bias[channel] /= rest_of_scale(app, &images[i], channel);
    }
    options->images = images;
    options->n_images = app->images.count;
    options->image_outputs = app->image_outputs.at;
    options->n_image_outputs = app->image_outputs.count;
    if (app->task == OM_TASK_CLASSIFY)
        options->classes = (om_classes){app->labels.count, app->labels.at, app->scores};
    if (app->task == OM_TASK_DETECT)
        return describe_detector(app, &options->classes, error);
    return app->task == OM_TASK_SEGMENT ? add_preview(app, &options->metadata, error) : OM_OK;
}

void om_app_report(const om_app *app)
{
    static const char *const tasks[] = {
        [OM_TASK_CLASSIFY] = "classifier", [OM_TASK_DETECT] = "detector", [OM_TASK_SEGMENT] = "segmenter"};
    om_text *text = &app->job->text;
    if (!app->task)
        return;
    om_emit_string(&app->job->json, "task", tasks[app->task]);
    om_text_printf(text, "It is a %s with %s", tasks[app->task], om_spell_count(app->labels.count, "label").text);
    if (app->task == OM_TASK_CLASSIFY)
        om_say(text, app->adds_softmax ? ", and a softmax after '" : ", whose probabilities are '", app->scores, "'");
    om_text_puts(text, ".\n");
}
