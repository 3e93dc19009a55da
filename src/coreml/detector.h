/* The pipeline in which Vision expects a detector: a network, and then a stage of non-maximum suppression. */
#ifndef OM_COREML_DETECTOR_H
#define OM_COREML_DETECTOR_H

#include "coreml/description.h"

typedef struct om_detector {
    om_description pipeline;
    om_bytes network, suppression; /* the first stage's Model, and the second's NonMaximumSuppression */
    bool per_class;
    double thresholds[2]; /* of the overlap and of the confidence */
    /* Positions, or -1: */
    int overrides[2]; /* of those thresholds, among the pipeline's inputs */
    int found[2];     /* of the scores and the boxes, among the network's outputs, */
    int kept[2];      /* and among the pipeline's */
} om_detector;

/* Makes `model`, the Model of the network that `network` describes, that of the pipeline. */
void om_wrap_in_detector(const om_description *network, const om_classes *classes, om_text *model);

/* Finds the stages in a Pipeline message. OM_UNSUPPORTED for any other pipeline. */
om_status om_detector_find_stages(om_bytes pipeline, om_detector *out, om_error *error);
/* Reads the second stage, once both descriptions have been read, and checks that the features connect. */
om_status om_detector_parse(om_arena *arena, const om_interface *network, om_detector *detector, om_error *error);

#endif
