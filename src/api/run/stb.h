/* The two calls of stb that pictures need. Its own names stay in stb.c, so they cannot clash with an app's copy. */
#ifndef OM_API_RUN_STB_H
#define OM_API_RUN_STB_H

#include "base/wire.h"

/* Rows of pixels, each of 1 or 3 bytes. */
typedef struct om_pixels {
    uint8_t *data; /* from malloc */
    int width, height, channels;
} om_pixels;

/* Fills in all but the channels. Returns NULL, or why it failed. */
const char *om_decode_picture(om_bytes file, om_pixels *out);
/* False if memory ran out. */
bool om_resize_pixels(const om_pixels *from, const om_pixels *to);

#endif
