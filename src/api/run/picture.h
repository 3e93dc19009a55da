/* PNG and JPEG files as the values of image inputs. */
#ifndef OM_API_RUN_PICTURE_H
#define OM_API_RUN_PICTURE_H

#include "api/app/image.h"

/* By its name. */
bool om_is_picture(const char *path);

/* Gives float32 [1, channels, height, width] with pixel * scale + bias, upright as a viewer shows it, and stretched to
 * the `height` and `width` that are not -1. The caller frees its data. */
om_status om_read_picture(const char *path, const om_image *image, int64_t height, int64_t width, om_tensor *out,
                          om_error *error);

#endif
