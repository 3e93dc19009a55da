/* Field numbers and enum values of Apple's Model.proto and FeatureTypes.proto. */
#ifndef OM_COREML_FIELDS_H
#define OM_COREML_FIELDS_H

#include "base/tensor.h"

enum { MAP_KEY = 1, MAP_VALUE = 2 };
enum { MODEL_VERSION = 1, MODEL_DESCRIPTION = 2, MODEL_CLASSIFIER = 403, MODEL_NETWORK = 500, MODEL_PROGRAM = 502 };
enum {
    DESCRIPTION_INPUT = 1,
    DESCRIPTION_OUTPUT = 10,
    DESCRIPTION_LABEL = 11,
    DESCRIPTION_STATE = 13,
    DESCRIPTION_FUNCTION = 20,
    DESCRIPTION_DEFAULT_FUNCTION = 21,
    DESCRIPTION_METADATA = 100
};
enum { SIGNATURE_NAME = 1, SIGNATURE_INPUT = 2, SIGNATURE_OUTPUT = 3, SIGNATURE_LABEL = 4, SIGNATURE_STATE = 6 };
enum { METADATA_DESCRIPTION = 1, METADATA_VERSION = 2, METADATA_AUTHOR = 3, METADATA_LICENCE = 4, METADATA_USER = 100 };
enum { FEATURE_NAME = 1, FEATURE_DESCRIPTION = 2, FEATURE_TYPE = 3 };
enum {
    FEATURE_INT64 = 1,
    FEATURE_DOUBLE = 2,
    FEATURE_STRING = 3,
    FEATURE_IMAGE = 4,
    FEATURE_ARRAY = 5,
    FEATURE_DICTIONARY = 6,
    FEATURE_STATE = 8
};
enum { STATE_ARRAY = 1 };
enum { DICTIONARY_STRING_KEYS = 2 };
enum { ARRAY_SHAPE = 1, ARRAY_DTYPE = 2 };
enum { IMAGE_WIDTH = 1, IMAGE_HEIGHT = 2, IMAGE_COLOURS = 3 };
enum { COLOURS_GREY = 10, COLOURS_RGB = 20, COLOURS_BGR = 30, COLOURS_GREY_HALF = 40 };
/* Arrays and images agree in these. The items of either list are its field 1. */
enum { FLEXIBLE_LIST = 21, FLEXIBLE_RANGE = 31, FLEXIBLE_ITEM = 1 };
enum { RANGE_LOWER = 1, RANGE_UPPER = 2 };

/* Pipeline.proto and NonMaximumSuppression.proto. */
enum { MODEL_PIPELINE = 202, MODEL_SUPPRESSION = 610, PIPELINE_MODEL = 1 };
enum {
    NMS_PICK_TOP = 1,
    NMS_LABELS = 100,
    NMS_IOU = 110,
    NMS_CONFIDENCE = 111,
    NMS_SCORES_INPUT = 200,
    NMS_BOXES_INPUT = 201,
    NMS_IOU_INPUT = 202,
    NMS_CONFIDENCE_INPUT = 203,
    NMS_SCORES_OUTPUT = 210,
    NMS_BOXES_OUTPUT = 211
};
enum { PICK_PER_CLASS = 1, LABELS_ITEM = 1 };

/* ArrayDataType; 0 for a dtype that it lacks. */
static inline int64_t om_array_dtype_code(om_dtype dtype)
{
    static const int64_t codes[OM_F64 + 1] = {
        [OM_F16] = 65552, [OM_F32] = 65568, [OM_F64] = 65600, [OM_I8] = 131080, [OM_I32] = 131104};
    return codes[dtype];
}

#endif
