#include "api/run/picture.h"

#include <stdlib.h>
#include <string.h>

#include "api/run/stb.h"
#include "base/file.h"
#include "coreml/description.h"

bool om_is_picture(const char *path)
{
    return om_path_has_suffix(path, ".png") || om_path_has_suffix(path, ".jpg") || om_path_has_suffix(path, ".jpeg");
}

/* 0 beyond the end. */
static size_t number_at(om_bytes bytes, size_t at, size_t size, bool big_endian)
{
    size_t number = 0;
    for (size_t i = 0; i < size && at + size <= bytes.size; i++)
        number = number << 8 | bytes.data[at + (big_endian ? i : size - 1 - i)];
    return number;
}

/* Cameras store pixels as the sensor lay, and say in a JPEG's Exif segment how to turn them: 1, for not at all, to 8.
 */
static size_t orientation_of(om_bytes file)
{
    enum { START = 0xFFD8, EXIF = 0xFFE1, SCAN = 0xFFDA, TIFF_OFFSET = 10, ENTRY_SIZE = 12, ORIENTATION = 0x112 };
    size_t at = 2, marker = number_at(file, 0, 2, true);
    for (bool jpeg = marker == START; jpeg && (marker = number_at(file, at, 2, true)) > 0xFF00 && marker != SCAN;
         at += 2 + number_at(file, at + 2, 2, true)) {
        if (marker != EXIF || at + TIFF_OFFSET >= file.size || memcmp(file.data + at + 4, "Exif", 4) != 0)
            continue;
        om_bytes tiff = {file.data + at + TIFF_OFFSET, file.size - at - TIFF_OFFSET};
        bool big = tiff.data[0] == 'M';
        size_t directory = number_at(tiff, 4, 4, big);
        for (size_t i = 0, entry = directory + 2; i < number_at(tiff, directory, 2, big); i++, entry += ENTRY_SIZE)
            if (number_at(tiff, entry, 2, big) == ORIENTATION)
                return number_at(tiff, entry + 8, 2, big);
    }
    return 1;
}

typedef struct turn {
    bool transposes, flips_columns, flips_rows; /* of the stored pixels */
} turn;

static turn turn_of(size_t orientation)
{
    static const turn turns[] = {
        [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true}, [5] = {true, false, false},
        [6] = {true, false, true},  [7] = {true, true, true},  [8] = {true, true, false}};
    return orientation < OM_COUNT(turns) ? turns[orientation] : turns[0];
}

static void fill_planes(const om_pixels *pixels, turn turn, const om_image *image, const om_tensor *out)
{
    float *next = out->data;
    for (int plane = 0; plane < pixels->channels; plane++) {
        int channel = image->kind == OM_FEATURE_BGR ? 2 - plane : plane;
        for (int64_t y = 0; y < out->type.dim[2]; y++) {
            for (int64_t x = 0; x < out->type.dim[3]; x++) {
                int64_t row = turn.transposes ? x : y, column = turn.transposes ? y : x;
                row = turn.flips_rows ? pixels->height - 1 - row : row;
                column = turn.flips_columns ? pixels->width - 1 - column : column;
                uint8_t pixel = pixels->data[(row * pixels->width + column) * pixels->channels + channel];
                *next++ = (float)(pixel * image->scale[plane] + image->bias[plane]);
            }
        }
    }
}

static om_status convert(const om_pixels *stored, turn turn, const om_image *image, const om_type *type, om_tensor *out,
                         om_error *error)
{
    OM_TRY(om_type_check(type, error));
    om_pixels sized = {NULL, (int)type->dim[3 - turn.transposes], (int)type->dim[2 + turn.transposes],
                       stored->channels};
    bool resizes = (sized.width != stored->width || sized.height != stored->height) && om_type_count(type);
    sized.data = resizes ? malloc((size_t)om_type_count(type)) : NULL;
    om_status status = resizes && (!sized.data || !om_resize_pixels(stored, &sized))
                           ? om_no_memory(error)
                           : om_tensor_alloc(type, out, error);
    if (status == OM_OK)
        fill_planes(resizes ? &sized : stored, turn, image, out);
    free(sized.data);
    return status;
}

om_status om_read_picture(const char *path, const om_image *image, int64_t height, int64_t width, om_tensor *out,
                          om_error *error)
{
    om_mapping file;
    om_pixels stored = {.channels = om_image_channels(image->kind)};
    OM_TRY(om_map_file(path, &file, error));
    const char *problem = file.size ? om_decode_picture((om_bytes){file.data, file.size}, &stored) : "it is empty";
    turn turn = turn_of(orientation_of((om_bytes){file.data, file.size}));
    om_unmap(&file);
    if (problem && strcmp(problem, "Out of memory") == 0)
        return om_no_memory(error);
    if (problem)
        return om_error_set(error, OM_INVALID, "%s: the picture cannot be read (%s); save it again as PNG or JPEG",
                            path, problem);
    height = height >= 0 ? height : turn.transposes ? stored.width : stored.height;
    width = width >= 0 ? width : turn.transposes ? stored.height : stored.width;
    om_type type = om_type_make(OM_F32, OM_INTS(1, stored.channels, height, width));
    om_status status = convert(&stored, turn, image, &type, out, error);
    free(stored.data);
    return status;
}
