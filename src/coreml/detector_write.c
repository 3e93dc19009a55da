/* The names and forms are those of Apple's own detectors, which Vision and Xcode's preview look for. */
#include "coreml/detector.h"

#include "coreml/fields.h"

static const char *const kept_names[] = {"confidence", "coordinates"};
static const char *const threshold_names[] = {"iouThreshold", "confidenceThreshold"};

/* Any number of the rows of `found`. */
static om_feature rows_of(const om_feature *found, const char *name)
{
    return (om_feature){.name = name,
                        .type.dtype = found->type.dtype,
                        .flexible = true,
                        .lower = OM_INTS(0, found->type.dim[1]),
                        .upper = OM_INTS(-1, found->type.dim[1])};
}

static void put_suppression(const om_interface *stage, const om_classes *classes, om_text *out)
{
    size_t message = om_begin_message(out, MODEL_SUPPRESSION), method = om_begin_message(out, NMS_PICK_TOP);
    om_put_int(out, PICK_PER_CLASS, true);
    om_end_message(out, method);
    size_t labels = om_begin_message(out, NMS_LABELS);
    for (int i = 0; i < classes->count; i++)
        om_put_string(out, LABELS_ITEM, classes->labels[i]);
    om_end_message(out, labels);
    om_put_double(out, NMS_IOU, classes->iou_threshold);
    om_put_double(out, NMS_CONFIDENCE, classes->confidence_threshold);
    for (uint32_t i = 0; i < 2; i++) {
        om_put_string(out, NMS_SCORES_INPUT + i, stage->inputs[i].name);
        om_put_string(out, NMS_IOU_INPUT + i, threshold_names[i]);
        om_put_string(out, NMS_SCORES_OUTPUT + i, stage->outputs[i].name);
    }
    om_end_message(out, message);
}

/* The network's inputs, and then the thresholds. False if memory ran out. */
static bool list_inputs(om_arena *arena, const om_interface *network, om_interface *out)
{
    om_feature *features = OM_NEW(arena, om_feature, network->n_inputs + 2);
    om_source_port *ports = OM_NEW(arena, om_source_port, network->n_source_inputs + 2);
    if (!features || !ports)
        return false;
    out->inputs = memcpy(features, network->inputs, (size_t)network->n_inputs * sizeof *features);
    out->source_inputs = memcpy(ports, network->source_inputs, (size_t)network->n_source_inputs * sizeof *ports);
    out->n_inputs = network->n_inputs;
    out->n_source_inputs = network->n_source_inputs;
    for (int i = 0; i < 2; i++) {
        ports[out->n_source_inputs++] = (om_source_port){
            .name = threshold_names[i], .type = om_type_make(OM_F64, OM_INTS(1)), .feature = out->n_inputs};
        features[out->n_inputs++] = (om_feature){.name = threshold_names[i], .kind = OM_FEATURE_NUMBER};
    }
    return true;
}

void om_wrap_in_detector(const om_description *network, const om_classes *classes, om_text *model)
{
    const om_interface *first = om_default_function(network);
    om_feature kept[2];
    om_source_port ports[2];
    for (int i = 0; i < 2; i++) {
        kept[i] = rows_of(&first->outputs[i], kept_names[i]);
        ports[i] = (om_source_port){.name = kept_names[i], .type = first->outputs[i].type, .feature = i, .varying = 1};
    }
    om_interface second = {"main", .n_inputs = 2, .inputs = first->outputs, .n_outputs = 2, .outputs = kept};
    om_interface whole = {"main", .n_outputs = 2, .outputs = kept, .n_source_outputs = 2, .source_outputs = ports};
    om_arena arena = {0};
    om_text out = {.failed = model->failed || !list_inputs(&arena, first, &whole)};

    om_description description = *network;
    description.functions = &whole;
    om_description_encode(&description, &out);
    size_t pipeline = om_begin_message(&out, MODEL_PIPELINE);
    om_put_bytes(&out, PIPELINE_MODEL, model->data, model->size);
    size_t stage = om_begin_message(&out, PIPELINE_MODEL);
    om_description_encode(&(om_description){network->spec_version, 1, .functions = &second}, &out);
    put_suppression(&second, classes, &out);
    om_end_message(&out, stage);
    om_end_message(&out, pipeline);
    om_arena_free(&arena);
    om_text_free(model);
    *model = out;
}
