/* NumPy's .npy format. */
#ifndef OM_BASE_NPY_H
#define OM_BASE_NPY_H

#include "base/tensor.h"

bool om_is_npy(const void *data, size_t size);
/* Takes versions 1 to 3, in either byte order and either axis order. Release `out->data` with free(). */
om_status om_npy_parse(const void *data, size_t size, om_tensor *out, om_error *error);
/* Creates `path`. A failure may leave part of it. */
om_status om_npy_write(const char *path, const om_tensor *tensor, om_error *error);

#endif
