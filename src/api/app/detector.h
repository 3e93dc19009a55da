/* The option Detector: from a model's own boxes and scores to those that Core ML's suppression takes. */
#ifndef OM_API_APP_DETECTOR_H
#define OM_API_APP_DETECTOR_H

#include "api/job.h"
#include "api/slot.h"

typedef enum { OM_BOXES_XYWH = 1, OM_BOXES_XYXY, OM_BOXES_YXYX } om_box_form;
typedef enum { OM_IN_PIXELS = 1, OM_IN_FRACTIONS } om_box_unit;

typedef struct om_detection {
    bool yolo;         /* one output holds both, */
    int boxes, scores; /* or else these do */
    om_box_form form;
    om_box_unit unit;
    bool sigmoid, softmax;
    bool background_first, background_last; /* such a class is left out */
    bool end_to_end;                        /* the model's metadata says that it gives boxes with one class each */
    double iou_threshold, confidence_threshold;
} om_detection;

om_status om_parse_detection(const char *text, om_slots outputs, om_detection *out, om_error *error);

/* Replaces the graph's outputs by scores [boxes, width] and boxes [boxes, 4]. `image` is its input, and `labels_source`
 * is for messages. The columns after the classes are zeros. */
void om_finish_detector(om_graph *g, const om_detection *detection, om_value image, int classes, int width,
                        const char *labels_source);

#endif
