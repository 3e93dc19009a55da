#include "api/run/stb.h"

#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_STATIC
#endif
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition) ((void)0)
#define STBIR_ASSERT(condition) ((void)0)
#define STBIR_NO_SIMD
#include <stb_image.h>
#include <stb_image_resize2.h>

const char *om_decode_picture(om_bytes file, om_pixels *out)
{
    if (file.size > INT32_MAX)
        return "it is over 2 GiB";
    out->data = stbi_load_from_memory(file.data, (int)file.size, &out->width, &out->height, NULL, out->channels);
    const char *reason = stbi_failure_reason();
    return out->data ? NULL : reason && *reason ? reason : "it is damaged";
}

bool om_resize_pixels(const om_pixels *from, const om_pixels *to)
{
    return stbir_resize(from->data, from->width, from->height, 0, to->data, to->width, to->height, 0,
                        from->channels == 1 ? STBIR_1CHANNEL : STBIR_RGB, STBIR_TYPE_UINT8, STBIR_EDGE_CLAMP,
                        STBIR_FILTER_TRIANGLE) != NULL;
}
