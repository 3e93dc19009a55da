#include "runtime/apple/features.h"

#include <string.h>

#include "kernels/walk.h"
#include "runtime/apple/classes.h"

static const long array_codes[] = {[OM_I8] = OM_MLMultiArrayDataTypeInt8,
                                   [OM_I32] = OM_MLMultiArrayDataTypeInt32,
                                   [OM_F16] = OM_MLMultiArrayDataTypeFloat16,
                                   [OM_F32] = OM_MLMultiArrayDataTypeFloat32,
                                   [OM_F64] = OM_MLMultiArrayDataTypeDouble};

om_dtype om_array_dtype(long code)
{
    for (int dtype = 0; dtype < OM_COUNT(array_codes); dtype++)
        if (array_codes[dtype] == code)
            return (om_dtype)dtype;
    return OM_NO_DTYPE;
}

/* Elements in Core ML's memory. Rows are often padded, above all in what the GPU and the Neural Engine return. */
typedef struct strided {
    om_type type;
    om_ints strides; /* in elements */
    char *first;
} strided;

static void convert_walk(om_dtype to_dtype, char *to, om_dtype from_dtype, const char *from, om_walk walk)
{
    int64_t to_width = (int64_t)om_dtype_size(to_dtype);
    int64_t from_width = (int64_t)om_dtype_size(from_dtype);
    const om_loop *inner = &walk.loop[OM_MAX(walk.depth - 1, 0)];
    int64_t run = inner->from == 1 && inner->to == 1 ? om_walk_pop(&walk).size : 1;
    om_cursor cursor;
    om_walk_seek(&walk, 0, &cursor);
    for (int64_t left = om_walk_count(&walk); left > 0; left--, om_walk_next(&walk, &cursor))
        om_convert_elements(to_dtype, to + cursor.to * to_width, from_dtype, from + cursor.from * from_width,
                            (size_t)run);
}

typedef enum { TO_CORE_ML, FROM_CORE_ML } direction;

/* The two have the same number of elements, and it is not 0. */
static void copy(const strided *theirs, const om_tensor *ours, direction way)
{
    om_walk walk = {0};
    for (int axis = 0; axis < theirs->type.rank; axis++) {
        int64_t dense = om_span(&theirs->type, axis + 1, theirs->type.rank);
        int64_t stride = theirs->strides.at[axis];
        om_walk_add(&walk, theirs->type.dim[axis], way == TO_CORE_ML ? dense : stride,
                    way == TO_CORE_ML ? stride : dense);
    }
    if (way == TO_CORE_ML)
        convert_walk(theirs->type.dtype, theirs->first, ours->type.dtype, ours->data, walk);
    else
        convert_walk(ours->type.dtype, ours->data, theirs->type.dtype, theirs->first, walk);
}

static bool lies_within(const strided *array, long bytes)
{
    int64_t last = 0;
    for (int axis = 0; axis < array->type.rank; axis++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(array->type.dim[axis] - 1, array->strides.at[axis], &reach) || reach < 0 ||
            __builtin_add_overflow(last, reach, &last))
            return false;
    }
    return array->first && array->strides.count == array->type.rank &&
           last < bytes / (long)om_dtype_size(array->type.dtype);
}

typedef struct array_copy {
    const om_objc *objc;
    om_id array;
    const om_type *type; /* the array's */
    const om_tensor *tensor;
    direction way;
    bool done;
} array_copy;

static void copy_bytes(array_copy *job, void *bytes, long size, om_id strides)
{
    strided theirs = {*job->type, om_objc_ints(job->objc, strides), bytes};
    job->done = lies_within(&theirs, size);
    if (job->done)
        copy(&theirs, job->tensor, job->way);
}

static void on_readable(om_block *block, void *bytes, long size)
{
    array_copy *job = block->context;
    copy_bytes(job, bytes, size, OM_SEND(job->objc, job->array, strides));
}

/* Asking to write can move an array to memory with other strides. */
static void on_writable(om_block *block, void *bytes, long size, om_id strides)
{
    copy_bytes(block->context, bytes, size, strides);
}

static om_status copy_array(array_copy job, om_error *error)
{
    const om_objc *objc = job.objc;
    if (om_type_count(job.type) == 0)
        return OM_OK;
    if (job.way == TO_CORE_ML && om_objc_can(objc, job.array, OM_SEL_write_bytes)) {
        om_block block = om_block_for_write_bytes(objc, on_writable, &job);
        OM_SEND(objc, job.array, write_bytes, &block);
    } else if (job.way == FROM_CORE_ML && om_objc_can(objc, job.array, OM_SEL_read_bytes)) {
        om_block block = om_block_for_read_bytes(objc, on_readable, &job);
        OM_SEND(objc, job.array, read_bytes, &block);
    } else {
        void *bytes = OM_SEND(objc, job.array, data);
        copy_bytes(&job, bytes, INT64_MAX, OM_SEND(objc, job.array, strides));
    }
    return job.done ? OM_OK : om_error_set(error, OM_DEVICE_ERROR, "Core ML's array has strides that leave its memory");
}

om_status om_array_create(const om_objc *objc, const om_type *type, om_id *out, om_error *error)
{
    if (!array_codes[type->dtype] || type->rank == 0)
        return om_error_set(error, OM_UNSUPPORTED, "Core ML has no arrays of %s", om_type_spell(type).text);
    om_id shape = om_objc_list(objc, om_type_shape(type));
    if (!shape)
        return om_no_memory(error);
    om_id problem = NULL;
    om_id blank = OM_SEND_CLASS(objc, MLMultiArray, alloc);
    *out = OM_SEND(objc, OM_SEND(objc, blank, init_array, shape, array_codes[type->dtype], &problem), autorelease);
    return *out ? OM_OK : om_objc_refusal(objc, problem, "Core ML cannot make an array", error);
}

static om_status create_array_feature(const om_objc *objc, const om_tensor *tensor, om_id *out, om_error *error)
{
    om_id array = NULL;
    om_type type = tensor->type.rank ? tensor->type : om_type_make(tensor->type.dtype, OM_INTS(1));
    OM_TRY(om_array_create(objc, &type, &array, error));
    OM_TRY(copy_array((array_copy){objc, array, &type, tensor, TO_CORE_ML}, error));
    *out = OM_SEND_CLASS(objc, MLFeatureValue, array_feature, array);
    return OM_OK;
}

/* Makes sure that the output has room for exactly what Core ML has returned. */
static om_status prepare_output(om_dtype dtype, om_ints shape, om_type *returned, om_tensor *output, om_error *error)
{
    bool possible = dtype != OM_NO_DTYPE && shape.count <= OM_MAX_RANK;
    if (possible)
        *returned = om_type_make(dtype, shape);
    if (!possible || om_type_check(returned, NULL) != OM_OK)
        return om_error_set(error, OM_DEVICE_ERROR, "Core ML returned a type that onemil does not know, with shape %s",
                            om_ints_spell(shape).text);
    if (!output->data)
        return om_tensor_alloc(returned, output, error);
    if (om_type_count(returned) != om_type_count(&output->type))
        return om_error_set(error, OM_DEVICE_ERROR, "Core ML returned %s instead of %s", om_type_spell(returned).text,
                            om_type_spell(&output->type).text);
    return OM_OK;
}

om_status om_array_read(const om_objc *objc, om_id array, om_tensor *output, om_error *error)
{
    om_type type;
    om_ints shape = om_objc_ints(objc, OM_SEND(objc, array, shape));
    OM_TRY(prepare_output(om_array_dtype(OM_SEND(objc, array, dtype)), shape, &type, output, error));
    return copy_array((array_copy){objc, array, &type, output, FROM_CORE_ML}, error);
}

om_status om_array_write(const om_objc *objc, om_id array, const om_tensor *input, om_error *error)
{
    om_type type;
    om_tensor given = *input;
    om_ints shape = om_objc_ints(objc, OM_SEND(objc, array, shape));
    OM_TRY(prepare_output(om_array_dtype(OM_SEND(objc, array, dtype)), shape, &type, &given, error));
    return copy_array((array_copy){objc, array, &type, input, TO_CORE_ML}, error);
}

/* A colour pixel is the bytes blue, green, red and alpha, whichever order the model wants its channels in. */
typedef struct pixel_format {
    uint32_t code;
    om_dtype dtype;
    int channels, step;
} pixel_format;

enum { COLOUR, GREY, GREY_HALF };
static const pixel_format pixel_formats[] = {[COLOUR] = {OM_kCVPixelFormatType_32BGRA, OM_U8, 3, 4},
                                             [GREY] = {OM_kCVPixelFormatType_OneComponent8, OM_U8, 1, 1},
                                             [GREY_HALF] = {OM_kCVPixelFormatType_OneComponent16Half, OM_F16, 1, 1}};

static om_ints image_shape(const om_objc *objc, om_pixel_buffer *image, const pixel_format *format)
{
    return OM_INTS(1, format->channels, (int64_t)objc->CVPixelBufferGetHeight(image),
                   (int64_t)objc->CVPixelBufferGetWidth(image));
}

static om_status copy_image(const om_objc *objc, om_pixel_buffer *image, const pixel_format *format,
                            const om_binding *binding, direction way, om_error *error)
{
    uint64_t flags = way == FROM_CORE_ML ? OM_kCVPixelBufferLock_ReadOnly : 0;
    if (objc->CVPixelBufferLockBaseAddress(image, flags) != 0)
        return om_error_set(error, OM_DEVICE_ERROR, "Core Video cannot lock an image");
    char *pixels = objc->CVPixelBufferGetBaseAddress(image);
    size_t row = objc->CVPixelBufferGetBytesPerRow(image);
    bool red_first = binding->kind == OM_FEATURE_RGB && format->channels == 3;
    if (pixels && way == TO_CORE_ML)
        memset(pixels, 255, row * objc->CVPixelBufferGetHeight(image)); /* opaque */
    if (pixels)
        copy(&(strided){om_type_make(format->dtype, image_shape(objc, image, format)),
                        OM_INTS(0, red_first ? -1 : 1, (int64_t)(row / om_dtype_size(format->dtype)), format->step),
                        pixels + (red_first ? 2 : 0)},
             &binding->tensor, way);
    objc->CVPixelBufferUnlockBaseAddress(image, flags);
    return pixels ? OM_OK : om_error_set(error, OM_DEVICE_ERROR, "Core Video does not give an image's pixels");
}

static om_status check_pixels(const om_tensor *tensor, const pixel_format *format, om_error *error)
{
    const om_type *type = &tensor->type;
    if (type->rank != 4 || type->dim[0] != 1 || type->dim[1] != format->channels || om_type_count(type) == 0)
        return om_error_set(error, OM_INVALID, "it is an image of shape [1,%d,height,width], not %s", format->channels,
                            om_type_spell(type).text);
    for (int64_t i = 0, count = om_type_count(type); i < count && format->dtype == OM_U8; i++) {
        double value = om_element_double(tensor, i);
        if (!(value >= 0 && value <= 255 && value == (int)value))
            return om_error_set(error, OM_INVALID, "it is an image and holds %g; give whole numbers from 0 to 255",
                                value);
    }
    return OM_OK;
}

static om_status create_image_feature(const om_objc *objc, const om_binding *input, om_id *out, om_error *error)
{
    const om_type *type = &input->tensor.type;
    const pixel_format *format = &pixel_formats[input->kind != OM_FEATURE_GREY ? COLOUR
                                                : type->dtype == OM_F16        ? GREY_HALF
                                                                               : GREY];
    OM_TRY(check_pixels(&input->tensor, format, error));
    om_pixel_buffer *image = NULL;
    int32_t code =
        objc->CVPixelBufferCreate(NULL, (size_t)type->dim[3], (size_t)type->dim[2], format->code, NULL, &image);
    if (code != 0)
        return om_error_set(error, OM_DEVICE_ERROR, "Core Video cannot make an image (code %d)", (int)code);
    om_status status = copy_image(objc, image, format, input, TO_CORE_ML, error);
    if (status == OM_OK)
        *out = OM_SEND_CLASS(objc, MLFeatureValue, image_feature, image);
    objc->CVPixelBufferRelease(image);
    return status;
}

static om_status read_image(const om_objc *objc, om_pixel_buffer *image, om_binding *output, om_error *error)
{
    uint32_t code = objc->CVPixelBufferGetPixelFormatType(image);
    for (const pixel_format *format = pixel_formats; format < pixel_formats + OM_COUNT(pixel_formats); format++) {
        if (format->code != code)
            continue;
        om_type type;
        OM_TRY(prepare_output(format->dtype, image_shape(objc, image, format), &type, &output->tensor, error));
        return om_type_count(&type) ? copy_image(objc, image, format, output, FROM_CORE_ML, error) : OM_OK;
    }
    return om_error_set(error, OM_DEVICE_ERROR, "Core ML returned an image of the unknown format %#x", (unsigned)code);
}

om_status om_feature_create(const om_objc *objc, const om_binding *input, om_id *out, om_error *error)
{
    if (input->kind == OM_FEATURE_NUMBER)
        *out = OM_SEND_CLASS(objc, MLFeatureValue, real_feature, om_element_double(&input->tensor, 0));
    else
        OM_TRY(input->kind == OM_FEATURE_ARRAY ? create_array_feature(objc, &input->tensor, out, error)
                                               : create_image_feature(objc, input, out, error));
    return *out ? OM_OK : om_no_memory(error);
}

om_status om_feature_read(const om_objc *objc, om_id value, om_binding *output, om_error *error)
{
    if (value && (output->kind == OM_FEATURE_LABEL || output->kind == OM_FEATURE_SCORES))
        return om_classes_read(objc, value, output, error);
    if (output->kind == OM_FEATURE_ARRAY) {
        om_id array = OM_SEND(objc, value, array_value);
        if (array)
            return om_array_read(objc, array, &output->tensor, error);
    } else {
        om_pixel_buffer *image = OM_SEND(objc, value, image_value);
        if (image)
            return read_image(objc, image, output, error);
    }
    return om_error_set(error, OM_DEVICE_ERROR, "Core ML did not return it");
}
