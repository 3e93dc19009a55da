/* Reads a detector's pipeline, and runs its second stage. */
#include "coreml/detector.h"

#include "coreml/fields.h"
#include "coreml/format.h"
#include "coreml/message.h"
#include "coreml/suppression.h"
#include "ir/build.h"

om_status om_detector_find_stages(om_bytes pipeline, om_detector *out, om_error *error)
{
    om_message_reader r = {0};
    for (om_wire w = om_wire_open(pipeline, &r.fault); !out->network.data && om_wire_next(&w);)
        out->network = w.field == PIPELINE_MODEL ? om_wire_bytes(&w) : out->network;
    out->suppression = om_field_bytes(&r, om_field_bytes(&r, pipeline, PIPELINE_MODEL), MODEL_SUPPRESSION);
    if (om_field_count(&r, pipeline, PIPELINE_MODEL) == 2 && out->suppression.data && r.fault == OM_WIRE_SOUND)
        return OM_OK;
    return om_error_set(
        error, OM_UNSUPPORTED,
        "its model kind is 'pipeline', which onemil runs only if it is a network and a nonMaximumSuppression");
}

static int position_of(const om_feature *features, int count, om_bytes name, om_feature_kind kind)
{
    for (int i = 0; i < count; i++)
        if (om_bytes_equal(name, features[i].name) && features[i].kind == kind)
            return i;
    return -1;
}

static double field_double(om_message_reader *r, om_bytes message, uint32_t field)
{
    double value = 0;
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);)
        if (w.field == field && w.type == OM_WIRE_FIXED64)
            memcpy(&value, &w.number, sizeof value);
    return value;
}

static om_status read_labels(om_message_reader *r, om_bytes message, om_interface *whole)
{
    OM_LIST(const char *) labels = {0};
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        om_bytes text = om_wire_bytes(&w);
        const char *label = om_arena_string(r->arena, (const char *)text.data, text.size);
        if (!label || !OM_APPEND(r->arena, &labels, label))
            return om_no_memory(r->error);
    }
    whole->n_labels = labels.count;
    whole->labels = labels.at;
    whole->string_labels = true;
    return OM_OK;
}

/* Whether the network takes the pipeline's first inputs, and the thresholds are the rest. */
static bool inputs_connect(const om_detector *d, const om_interface *whole, const om_interface *network)
{
    bool connect = whole->n_inputs == network->n_inputs + (d->overrides[0] >= 0) + (d->overrides[1] >= 0);
    for (int i = 0; connect && i < network->n_inputs; i++)
        connect = strcmp(whole->inputs[i].name, network->inputs[i].name) == 0 &&
                  whole->inputs[i].kind == network->inputs[i].kind;
    return connect;
}

om_status om_detector_parse(om_arena *arena, const om_interface *network, om_detector *detector, om_error *error)
{
    om_detector *d = detector;
    om_message_reader r = {.arena = arena, .error = error};
    om_interface *whole = d->pipeline.functions;
    om_feature *inputs = om_arena_copy(arena, whole->inputs, (size_t)whole->n_inputs * sizeof *inputs);
    if (!inputs)
        return om_no_memory(error);
    whole->inputs = inputs;
    d->per_class = om_field_int(&r, om_field_bytes(&r, d->suppression, NMS_PICK_TOP), PICK_PER_CLASS);
    bool connect = d->pipeline.n_functions == 1 && whole->n_outputs == 2;
    for (uint32_t i = 0; i < 2; i++) {
        d->thresholds[i] = field_double(&r, d->suppression, NMS_IOU + i);
        d->overrides[i] = position_of(inputs, whole->n_inputs, om_field_bytes(&r, d->suppression, NMS_IOU_INPUT + i),
                                      OM_FEATURE_NUMBER);
        d->found[i] = position_of(network->outputs, network->n_outputs,
                                  om_field_bytes(&r, d->suppression, NMS_SCORES_INPUT + i), OM_FEATURE_ARRAY);
        d->kept[i] = position_of(whole->outputs, whole->n_outputs,
                                 om_field_bytes(&r, d->suppression, NMS_SCORES_OUTPUT + i), OM_FEATURE_ARRAY);
        connect &= d->found[i] >= 0 && d->kept[i] >= 0;
        if (d->overrides[i] >= 0)
            inputs[d->overrides[i]].usual_number = d->thresholds[i];
    }
    OM_TRY(read_labels(&r, om_field_bytes(&r, d->suppression, NMS_LABELS), whole));
    if (r.fault != OM_WIRE_SOUND)
        return om_error_set(error, OM_INVALID, "the pipeline is damaged; copy or convert the model again");
    if (!connect || d->kept[0] == d->kept[1] || !inputs_connect(d, whole, network))
        return om_error_set(error, OM_UNSUPPORTED,
                            "onemil runs a pipeline only if it takes its network's inputs and then the thresholds, and "
                            "gives what its nonMaximumSuppression keeps of two of the network's outputs");
    return OM_OK;
}

const om_interface *om_coreml_detector_network(const om_coreml_file *file)
{
    return file->detector ? om_default_function(&file->description) : NULL;
}

/* The outputs' shapes may bound the number of rows. Those beyond the boxes that are kept are zeros. */
static void bound_rows(const om_interface *whole, int64_t *fewest, int64_t *most)
{
    for (const om_feature *f = whole->outputs; f < whole->outputs + whole->n_outputs; f++) {
        int64_t fixed = f->flexible ? -1 : f->type.dim[0], upper = f->upper.count ? f->upper.at[0] : fixed;
        *fewest = OM_MAX(*fewest, f->lower.count ? f->lower.at[0] : fixed);
        *most = upper < 0 ? *most : OM_MIN(*most, upper);
    }
}

static void keep_rows(om_graph *g, const om_detector *d, om_suppression how, const om_tensor *found, om_tensor *outputs)
{
    om_value rows[2] = {om_const(g, &found[d->found[0]]), om_const(g, &found[d->found[1]])};
    int64_t fewest = 0;
    how.most = om_dim(rows[0], 0);
    if (om_rank(rows[0]) != 2 || !om_ints_equal(om_shape(rows[1]), OM_INTS(how.most, 4)))
        om_fail(g, OM_INVALID,
                "the pipeline's network gives scores of %s and boxes of %s, not [boxes,classes] and [boxes,4]",
                om_type_spell(&rows[0]->type).text, om_type_spell(&rows[1]->type).text);
    bound_rows(d->pipeline.functions, &fewest, &how.most);
    int64_t *chosen = OM_GRAPH_NEW(g, int64_t, how.most);
    if (!chosen)
        return;
    int64_t count = om_suppress(g, rows[1], rows[0], &how, chosen);
    for (int i = 0; i < 2; i++) {
        om_value kept = om_gather(g, rows[i], om_const_ints(g, OM_I64, OM_INTS(count), chosen), 0);
        kept = om_pad_axis(g, kept, 0, 0, OM_MAX(fewest - count, 0), 0);
        outputs[d->kept[i]] = (om_tensor){kept->type, om_evaluate(g, kept)};
    }
}

om_status om_coreml_suppress(const om_coreml_file *file, const om_tensor *inputs, const om_tensor *found,
                             om_tensor *outputs, om_error *error)
{
    const om_detector *d = file->detector;
    double thresholds[2];
    for (int i = 0; i < 2; i++)
        thresholds[i] = d->overrides[i] < 0 ? d->thresholds[i] : om_element_double(&inputs[d->overrides[i]], 0);
    om_graph *g;
    OM_TRY(om_graph_create(&g, error));
    keep_rows(g, d, (om_suppression){thresholds[0], thresholds[1], .per_class = d->per_class}, found, outputs);
    om_status status = om_graph_status(g, error);
    om_graph_destroy(g);
    return status;
}
