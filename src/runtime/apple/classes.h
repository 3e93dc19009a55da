/* A classifier's label and dictionary, as the tensors that om_feature_kind describes. */
#ifndef OM_RUNTIME_APPLE_CLASSES_H
#define OM_RUNTIME_APPLE_CLASSES_H

#include "runtime/apple/features.h"

/* `output` has no data yet. */
om_status om_classes_read(const om_objc *objc, om_id value, om_binding *output, om_error *error);

#endif
