/* The geometry of a window that slides over an image. */
#include "kernels/dense/window.h"

om_window_geometry om_window_make(const om_attrs *attr, const om_type *in, const om_type *out, const om_type *weight)
{
    om_window_geometry w = {.in_count = 1, .out_count = 1, .taps = 1};
    for (int i = 0; i < 3; i++) {
        int64_t axis = i - 3 + (in->rank - 2);
        if (axis < 0) {
            w.in[i] = w.out[i] = w.size[i] = w.stride[i] = w.dilation[i] = 1;
            continue;
        }
        w.in[i] = in->dim[2 + axis];
        w.out[i] = out->dim[2 + axis];
        w.size[i] = weight ? weight->dim[2 + axis] : attr->kernel_sizes.at[axis];
        /* A step that is never taken may be of any size, so it must not enter the arithmetic. */
        w.stride[i] = w.out[i] > 1 ? attr->strides.at[axis] : 1;
        w.dilation[i] = weight && w.size[i] > 1 ? attr->dilations.at[axis] : 1;
        w.pad[i] = attr->pad.at[2 * axis];
    }
    w.in_count = om_ints_product(OM_INTS(w.in[0], w.in[1], w.in[2]));
    w.out_count = om_ints_product(OM_INTS(w.out[0], w.out[1], w.out[2]));
    w.taps = om_ints_product(OM_INTS(w.size[0], w.size[1], w.size[2]));
    return w;
}

bool om_window_is_pointwise(const om_window_geometry *w)
{
    for (int i = 0; i < 3; i++) {
        if (w->size[i] != 1 || w->stride[i] != 1 || w->pad[i] != 0 || w->in[i] != w->out[i])
            return false;
    }
    return true;
}

int64_t om_window_shift(const om_window_geometry *w, int64_t *lead)
{
    int64_t inside = 1, shift = 0;
    for (int i = 2; i >= 0; inside *= w->in[i--]) {
        const bool untouched = w->size[i] == 1 && w->pad[i] == 0 && w->in[i] == w->out[i];
        if (w->stride[i] != 1 || (shift ? !untouched || w->in[i] != 1 : !untouched && w->size[i] == 1))
            return 0;
        if (!untouched) {
            shift = w->dilation[i] * inside;
            *lead = w->pad[i] * inside;
        }
    }
    return shift;
}

/* The first position along the last axis at which position * stride + shift reaches `pixel`. */
static int64_t first_reaching(const om_window_geometry *w, int64_t shift, int64_t pixel)
{
    return pixel <= shift ? 0 : (pixel - shift + w->stride[2] - 1) / w->stride[2];
}

int om_window_runs(const om_window_geometry *w, int64_t tap, int64_t first, int64_t count, om_pixel_run *runs)
{
    int64_t shift[3], at[3];
    for (int i = 2; i >= 0; i--) {
        shift[i] = tap % w->size[i] * w->dilation[i] - w->pad[i];
        tap /= w->size[i];
        at[i] = first % w->out[i];
        first /= w->out[i];
    }
    const int64_t inside = first_reaching(w, shift[2], 0), beyond = first_reaching(w, shift[2], w->in[2]);

    int n_runs = 0;
    for (int64_t done = 0; done < count;) {
        int64_t width = OM_MIN(w->out[2] - at[2], count - done);
        int64_t begin = OM_MAX(at[2], inside), end = OM_MIN(at[2] + width, beyond);
        int64_t z = at[0] * w->stride[0] + shift[0], y = at[1] * w->stride[1] + shift[1];
        if (begin < end && z >= 0 && z < w->in[0] && y >= 0 && y < w->in[1]) {
            int64_t pixel = (z * w->in[1] + y) * w->in[2] + begin * w->stride[2] + shift[2];
            runs[n_runs++] = (om_pixel_run){(int32_t)(done + begin - at[2]), (int32_t)pixel, (int32_t)(end - begin)};
        }
        done += width;
        at[2] = 0;
        if (++at[1] == w->out[1]) {
            at[1] = 0;
            at[0]++;
        }
    }
    return n_runs;
}
