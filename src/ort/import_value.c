/* Imports types, tensors and attributes. */
#include <string.h>

#include "ort/importer.h"

om_status om_import_string(om_importer *importer, const char *text, const char **out, om_error *error)
{
    *out = text && *text ? om_arena_string(&importer->model->arena, text, strlen(text)) : "";
    return *out ? OM_OK : om_no_memory(error);
}

static om_status import_shape(om_importer *importer, const OrtTensorTypeAndShapeInfo *info, om_onnx_value *out,
                              om_error *error)
{
    const OrtApi *api = importer->api;
    size_t rank = 0;
    OM_ORT_TRY(api, GetDimensionsCount(info, &rank));
    int64_t *dims = OM_NEW(&importer->model->arena, int64_t, rank);
    const char **names = OM_NEW(&importer->model->arena, const char *, rank);
    if (!dims || !names)
        return om_no_memory(error);
    OM_ORT_TRY(api, GetDimensions(info, dims, rank));
    OM_ORT_TRY(api, GetSymbolicDimensions(info, names, rank));
    for (size_t axis = 0; axis < rank; axis++) {
        dims[axis] = OM_MAX(dims[axis], -1);
        OM_TRY(om_import_string(importer, names[axis], &names[axis], error));
    }
    out->rank = (int)rank;
    out->dim = dims;
    out->dim_name = names;
    return OM_OK;
}

static om_status import_tensor_type(om_importer *importer, const OrtTypeInfo *type, om_onnx_value *out, om_error *error)
{
    const OrtApi *api = importer->api;
    const OrtTensorTypeAndShapeInfo *info = NULL;
    OM_ORT_TRY(api, CastTypeInfoToTensorInfo(type, &info));
    if (!info) {
        out->form = OM_ONNX_OTHER;
        return OM_OK;
    }
    ONNXTensorElementDataType elem_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    OM_ORT_TRY(api, GetTensorElementType(info, &elem_type));
    out->elem_type = (int)elem_type;
    bool shaped = out->form == OM_ONNX_TENSOR && api->TensorTypeAndShape_HasShape(info);
    return shaped ? import_shape(importer, info, out, error) : OM_OK;
}

static om_status import_sequence_type(om_importer *importer, const OrtTypeInfo *type, om_onnx_value *out,
                                      om_error *error)
{
    const OrtApi *api = importer->api;
    const OrtSequenceTypeInfo *sequence = NULL;
    OrtTypeInfo *element = NULL;
    OM_ORT_TRY(api, CastTypeInfoToSequenceTypeInfo(type, &sequence));
    OM_ORT_TRY(api, GetSequenceElementType(sequence, &element));
    out->form = out->form == OM_ONNX_OPTIONAL ? OM_ONNX_OPTIONAL_SEQUENCE : OM_ONNX_SEQUENCE;
    om_status status = import_tensor_type(importer, element, out, error);
    api->ReleaseTypeInfo(element);
    return status;
}

static om_status import_type(om_importer *importer, const OrtTypeInfo *type, om_onnx_value *out, om_error *error)
{
    const OrtApi *api = importer->api;
    ONNXType form = ONNX_TYPE_UNKNOWN;
    OM_ORT_TRY(api, GetOnnxTypeFromTypeInfo(type, &form));
    if (form == ONNX_TYPE_TENSOR)
        return import_tensor_type(importer, type, out, error);
    if (form == ONNX_TYPE_SEQUENCE)
        return import_sequence_type(importer, type, out, error);
    out->form = form == ONNX_TYPE_OPTIONAL ? OM_ONNX_OPTIONAL : OM_ONNX_OTHER;
    if (form != ONNX_TYPE_OPTIONAL)
        return OM_OK;
    const OrtOptionalTypeInfo *optional = NULL;
    OrtTypeInfo *content = NULL;
    OM_ORT_TRY(api, CastTypeInfoToOptionalTypeInfo(type, &optional));
    OM_ORT_TRY(api, GetOptionalContainedTypeInfo(optional, &content));
    om_status status = import_type(importer, content, out, error);
    api->ReleaseTypeInfo(content);
    return status;
}

static om_status borrow_data(om_importer *importer, const OrtValue *value, bool copy, om_onnx_tensor *tensor,
                             om_error *error)
{
    om_weight *weight = &tensor->weight;
    OM_ORT_TRY(importer->api, GetTensorData(value, &weight->data));
    size_t size = om_type_bytes(&weight->type);
    om_arena *arena = importer->storing ? &importer->scratch : &importer->model->arena;
    if (tensor->elem_type == OM_ONNX_INT4 || tensor->elem_type == OM_ONNX_UINT4) {
        uint8_t *unpacked = OM_NEW(arena, uint8_t, size);
        if (unpacked)
            om_onnx_unpack_nibbles(tensor->elem_type, weight->data, size, unpacked);
        weight->data = unpacked;
    } else if (copy || !size) {
        weight->data = om_arena_copy(arena, weight->data, size);
    }
    return weight->data && OM_APPEND(&importer->scratch, &importer->loans, weight) ? OM_OK : om_no_memory(error);
}

/* `*out` stays NULL if the tensor has too many axes or elements. */
static om_status import_tensor(om_importer *importer, const OrtValue *value, bool copy, const om_onnx_tensor **out,
                               om_error *error)
{
    ONNXTensorElementDataType elem_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    const int64_t *dims = NULL;
    size_t rank = 0;
    OM_ORT_TRY(importer->api, GetTensorElementTypeAndShapeDataReference(value, &elem_type, &dims, &rank));
    om_type type = {.dtype = OM_U8, .rank = (int)rank};
    for (size_t axis = 0; axis < OM_MIN(rank, OM_MAX_RANK); axis++)
        type.dim[axis] = dims[axis];
    if (om_type_check(&type, NULL) != OM_OK)
        return OM_OK;
    om_onnx_tensor *tensor = OM_NEW(&importer->model->arena, om_onnx_tensor, 1);
    if (!tensor)
        return om_no_memory(error);
    type.dtype = om_onnx_dtype((int)elem_type);
    *tensor = (om_onnx_tensor){(int)elem_type, {.type = type}};
    *out = tensor;
    return type.dtype == OM_NO_DTYPE ? OM_OK : borrow_data(importer, value, copy, tensor, error);
}

static om_status import_constant(om_importer *importer, const OrtValueInfo *info, om_onnx_value *out, om_error *error)
{
    static const char *const no_names[OM_MAX_RANK] = {"", "", "", "", "", "", "", ""};
    const OrtValue *value = NULL;
    OM_ORT_TRY(importer->api, ValueInfo_GetInitializerValue(info, &value));
    if (value)
        OM_TRY(import_tensor(importer, value, false, &out->constant, error));
    if (!out->constant) {
        out->form = OM_ONNX_OTHER; /* so that what reads it is not claimed */
        return OM_OK;
    }
    out->elem_type = out->constant->elem_type;
    out->rank = out->constant->weight.type.rank;
    out->dim = out->constant->weight.type.dim;
    out->dim_name = no_names;
    return OM_OK;
}

om_status om_import_value(om_importer *importer, const OrtValueInfo *info, om_onnx_value *out, om_error *error)
{
    *out = (om_onnx_value){.rank = -1};
    bool constant = false;
    OM_ORT_TRY(importer->api, GetValueInfoName(info, &out->name));
    OM_TRY(om_import_string(importer, out->name, &out->name, error));
    OM_ORT_TRY(importer->api, ValueInfo_IsConstantInitializer(info, &constant));
    if (constant)
        return import_constant(importer, info, out, error);
    const OrtTypeInfo *type = NULL;
    if (om_from_ort(importer->api, importer->api->GetValueInfoTypeInfo(info, &type), NULL) != OM_OK || !type)
        return OM_OK; /* nothing was declared or inferred */
    return import_type(importer, type, out, error);
}

static om_status import_tensor_attribute(om_importer *importer, const OrtOpAttr *attribute, om_onnx_attr *out,
                                         om_error *error)
{
    OrtValue *value = NULL;
    OM_ORT_TRY(importer->api, OpAttr_GetTensorAttributeAsOrtValue(attribute, &value));
    om_status status = import_tensor(importer, value, true, &out->tensor, error);
    importer->api->ReleaseValue(value);
    out->type = out->tensor ? OM_ONNX_ATTR_TENSOR : OM_ONNX_ATTR_OTHER;
    out->count = out->tensor != NULL;
    return status;
}

/* ONNX Runtime gives a list of strings end to end, each with its terminator. */
static om_status split_strings(om_importer *importer, const char *text, size_t size, om_onnx_attr *out, om_error *error)
{
    OM_LIST(const char *) strings = {0};
    size_t end = out->type == OM_ONNX_ATTR_STRING ? 1 : size;
    for (size_t at = 0; at < end; at += strlen(text + at) + 1)
        if (!OM_APPEND(&importer->model->arena, &strings, text + at))
            return om_no_memory(error);
    out->strings = strings.at;
    out->count = strings.count;
    return OM_OK;
}

om_status om_import_attribute(om_importer *importer, const OrtOpAttr *attribute, om_onnx_attr *out, om_error *error)
{
    static const om_onnx_attr_type plain_types[] = {
        [ORT_OP_ATTR_INT] = OM_ONNX_ATTR_INT,       [ORT_OP_ATTR_INTS] = OM_ONNX_ATTR_INTS,
        [ORT_OP_ATTR_FLOAT] = OM_ONNX_ATTR_FLOAT,   [ORT_OP_ATTR_FLOATS] = OM_ONNX_ATTR_FLOATS,
        [ORT_OP_ATTR_STRING] = OM_ONNX_ATTR_STRING, [ORT_OP_ATTR_STRINGS] = OM_ONNX_ATTR_STRINGS};
    const OrtApi *api = importer->api;
    OM_ORT_TRY(api, OpAttr_GetName(attribute, &out->name));
    OM_TRY(om_import_string(importer, out->name, &out->name, error));
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    if (om_from_ort(api, api->OpAttr_GetType(attribute, &type), NULL) != OM_OK)
        return OM_OK; /* of a kind that the C API does not give, such as a type */
    if (type == ORT_OP_ATTR_TENSOR)
        return import_tensor_attribute(importer, attribute, out, error);
    if (type == ORT_OP_ATTR_UNDEFINED || (int)type >= OM_COUNT(plain_types))
        return OM_OK;
    void *data = NULL;
    size_t size = 0;
    out->type = plain_types[type];
    OM_TRY(om_ort_read_attribute(api, attribute, type, &importer->model->arena, &data, &size, error));
    if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS)
        return split_strings(importer, data, size, out, error);
    if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
        out->ints = data;
        out->count = (int)(size / sizeof(int64_t));
    } else {
        out->floats = data;
        out->count = (int)(size / sizeof(float));
    }
    return OM_OK;
}
