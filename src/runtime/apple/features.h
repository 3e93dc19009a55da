/* Copying tensors into and out of Core ML's arrays and images. The caller has an autorelease pool. */
#ifndef OM_RUNTIME_APPLE_FEATURES_H
#define OM_RUNTIME_APPLE_FEATURES_H

#include "runtime/apple/objc.h"
#include "runtime/device.h"

/* OM_NO_DTYPE for an MLMultiArrayDataType that we do not know. */
om_dtype om_array_dtype(long code);
/* An uninitialised MLMultiArray that owns its memory. */
om_status om_array_create(const om_objc *objc, const om_type *type, om_id *out, om_error *error);
/* Between an MLMultiArray and a tensor with as many elements. A tensor without data is given the array's type. */
om_status om_array_read(const om_objc *objc, om_id array, om_tensor *output, om_error *error);
om_status om_array_write(const om_objc *objc, om_id array, const om_tensor *input, om_error *error);

/* An MLFeatureValue with its own copy of the input: Core ML holds on to inputs after a prediction has returned. */
om_status om_feature_create(const om_objc *objc, const om_binding *input, om_id *out, om_error *error);
/* Copies an MLFeatureValue, which may be NULL, as om_device_predict describes. */
om_status om_feature_read(const om_objc *objc, om_id value, om_binding *output, om_error *error);

#endif
