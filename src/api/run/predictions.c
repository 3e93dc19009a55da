#include "api/run/predictions.h"

#include <math.h>

#include "api/format.h"

enum { SHOWN_LABELS = 3 };

/* The best of `count` scores from `first` that comes after `previous`, which may be -1; or -1. Ties go by position. */
static int next_best(const om_tensor *scores, int64_t first, int count, int previous)
{
    double limit = previous < 0 ? INFINITY : om_element_double(scores, first + previous), most = -INFINITY;
    int best = -1;
    for (int i = 0; i < count; i++) {
        double score = om_element_double(scores, first + i);
        if (score > most && (score < limit || (score == limit && i > previous))) {
            best = i;
            most = score;
        }
    }
    return best;
}

/* `boxes` may be NULL. */
static void report_prediction(om_job *job, const char *label, double score, const om_tensor *boxes, int64_t row)
{
    om_text_printf(&job->text, "  %.3f  ", score);
    om_say(&job->text, "", label, "");
    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "label", label);
    om_emit_real(&job->json, "score", score);
    static const char *const keys[] = {"x", "y", "width", "height"};
    for (int k = 0; boxes && k < OM_COUNT(keys); k++) {
        om_text_printf(&job->text, ", %s %.3f", keys[k], om_element_double(boxes, 4 * row + k));
        om_emit_real(&job->json, keys[k], om_element_double(boxes, 4 * row + k));
    }
    om_emit_close(&job->json, '}');
    om_text_puts(&job->text, "\n");
}

void om_report_predictions(om_job *job, const om_model *model, const om_tensor *outputs)
{
    const om_coreml_file *file = model->file ? om_file_runner_file(model->file) : NULL;
    const om_interface *interface = file ? om_coreml_interface(file) : NULL;
    if (!interface || !interface->n_labels)
        return;
    int count = interface->n_labels;
    om_emit_open(&job->json, "predictions", '[');
    for (int i = 0; i < model->signature.outputs.count; i++) {
        const om_feature *feature = model->signature.outputs.at[i].feature;
        const om_tensor *scores = &outputs[i];
        bool classifies = feature && feature->kind == OM_FEATURE_SCORES && om_type_count(&scores->type) == count;
        for (int shown = 0, best = -1;
             classifies && shown < SHOWN_LABELS && (best = next_best(scores, 0, count, best)) >= 0; shown++)
            report_prediction(job, interface->labels[best], om_element_double(scores, best), NULL, 0);
    }
    bool detects = om_coreml_detector_network(file) && outputs[0].type.dim[1] == count && outputs[1].type.dim[1] == 4;
    for (int64_t row = 0; detects && row < OM_MIN(outputs[0].type.dim[0], outputs[1].type.dim[0]); row++) {
        int best = next_best(&outputs[0], row * count, count, -1);
        if (best >= 0)
            report_prediction(job, interface->labels[best], om_element_double(&outputs[0], row * count + best),
                              &outputs[1], row);
    }
    om_emit_close(&job->json, ']');
}
