#include "runtime/apple/classes.h"

#include <stdlib.h>
#include <string.h>

static om_status read_label(const om_objc *objc, om_id value, const om_interface *classifier, int64_t *out,
                            om_error *error)
{
    *out = 0;
    if (!classifier->string_labels) {
        *out = OM_SEND(objc, value, integer_value);
        return OM_OK;
    }
    const char *label = OM_SEND(objc, OM_SEND(objc, value, string_value), utf8);
    for (; label && *out < classifier->n_labels; ++*out)
        if (strcmp(label, classifier->labels[*out]) == 0)
            return OM_OK;
    return om_error_set(error, OM_DEVICE_ERROR, "Core ML returned a label that the model does not have");
}

static om_status read_scores(const om_objc *objc, om_id value, const om_interface *classifier, float *out,
                             om_error *error)
{
    om_id scores = OM_SEND(objc, value, scores_value);
    for (int i = 0; i < classifier->n_labels; i++) {
        om_id key = NULL;
        if (classifier->string_labels)
            OM_TRY(om_objc_string(objc, classifier->labels[i], &key, error));
        else
            key = OM_SEND_CLASS(objc, NSNumber, number, strtoll(classifier->labels[i], NULL, 10));
        om_id score = OM_SEND(objc, scores, get, key);
        if (!score)
            return om_error_set(error, OM_DEVICE_ERROR, "Core ML returned no score for '%s'", classifier->labels[i]);
        out[i] = (float)OM_SEND(objc, score, real);
    }
    return OM_OK;
}

om_status om_classes_read(const om_objc *objc, om_id value, om_binding *output, om_error *error)
{
    const om_interface *classifier = output->classifier;
    bool is_label = output->kind == OM_FEATURE_LABEL;
    om_type type = om_type_make(is_label ? OM_I64 : OM_F32, OM_INTS(is_label ? 1 : classifier->n_labels));
    OM_TRY(om_tensor_alloc(&type, &output->tensor, error));
    return is_label ? read_label(objc, value, classifier, output->tensor.data, error)
                    : read_scores(objc, value, classifier, output->tensor.data, error);
}
