/* Tensors in files of either kind. */
#include <stdlib.h>
#include <string.h>

#include "base/npy.h"
#include "base/stage.h"
#include "onemil.h"
#include "onnx/model.h"

static om_status parse_tensor(const char *path, om_mapping file, om_tensor *out, om_error *error)
{
    if (om_is_npy(file.data, file.size))
        return om_npy_parse(file.data, file.size, out, error);
    if (!file.size)
        return om_error_set(error, OM_INVALID, "the file is empty; save the array again");
    if (file.size >= 2 && memcmp(file.data, "PK", 2) == 0)
        return om_error_set(error, OM_INVALID, "this is a zip archive, such as .npz; save one array with numpy.save");
    om_status status = om_onnx_parse_tensor(file.data, file.size, out, error);
    if (status == OM_INVALID && !om_path_has_suffix(path, ".pb"))
        return om_error_set(
            error, status,
            "this is neither a .npy file nor an ONNX tensor; save it with numpy.save, or a picture as .png or .jpg");
    return status;
}

om_status om_tensor_read(const char *path, om_tensor *out, om_error *error)
{
    *out = (om_tensor){0};
    om_mapping file;
    OM_TRY(om_map_file(path, &file, error));
    om_status status = parse_tensor(path, file, out, error);
    if (status != OM_OK)
        om_error_prefix(error, "%s", path);
    om_unmap(&file);
    return status;
}

om_status om_tensor_write(const char *path, const om_tensor *tensor, om_error *error)
{
    OM_TRY(om_type_check(&tensor->type, error));
    if (om_is_folder(path))
        return om_error_set(error, OM_IO_ERROR, "cannot write '%s': it is a folder; name a .npy file", path);
    om_stage stage;
    OM_TRY(om_stage_begin(&stage, path, error));
    om_status status = om_npy_write(stage.path.text, tensor, error);
    if (status == OM_OK)
        status = om_stage_publish(&stage, true, error);
    om_stage_discard(&stage);
    return status;
}

void om_tensor_free(om_tensor *tensor)
{
    if (!tensor)
        return;
    free(tensor->data);
    *tensor = (om_tensor){0};
}
