/* Fourier transforms as matrix products, and the windows and filter bank that go with them. */
#include "lower/ops/layers/layers.h"

#include <inttypes.h>
#include <math.h>

#define TURN 6.283185307179586476925

enum { LONGEST_DIRECT = 1024 }; /* a longer transform is split into two, if its length has factors */

/* A NULL imaginary part is zero. */
typedef struct phasor {
    om_value re, im;
} phasor;

/* exp(sign i TURN row column / period), as [rows, columns]. */
static phasor roots_of_unity(om_graph *g, int64_t rows, int64_t columns, int64_t period, double sign)
{
    double *re = om_new_table(g, rows, columns), *im = om_new_table(g, rows, columns);
    if (!re || !im)
        return (phasor){om_scalar(g, OM_F32, 0), NULL};
    for (int64_t i = 0; i < rows * columns; i++) {
        double angle = TURN * (double)((i / columns) * (i % columns) % period) / (double)period;
        re[i] = cos(angle);
        im[i] = sign * sin(angle);
    }
    om_value real_part = om_const_reals(g, OM_F32, OM_INTS(rows, columns), re);
    return (phasor){real_part, om_const_reals(g, OM_F32, OM_INTS(rows, columns), im)};
}

static phasor product(om_graph *g, om_value (*times)(om_graph *, om_value, om_value), phasor a, phasor b)
{
    if (!b.im)
        return b;
    phasor p = {times(g, a.re, b.re), NULL};
    p.im = times(g, a.re, b.im);
    if (a.im) {
        p.re = om_sub(g, p.re, times(g, a.im, b.im));
        p.im = om_add(g, p.im, times(g, a.im, b.re));
    }
    return p;
}

/* Reads each row of [rows, length] as a matrix of `height` rows, zero-extended, and gives its columns as rows. */
static om_value columns_of(om_graph *g, om_value x, int64_t height, int64_t width)
{
    om_value full = om_pad_axis(g, x, 1, 0, height * width - om_dim(x, 1), 0);
    om_value swapped = om_swap_axes(g, om_reshape(g, full, OM_SIZES(om_size_of(x, 0), height, width)), 1, 2);
    return om_reshape(g, swapped, OM_SIZES(om_size_mul(om_size_of(x, 0), width), height));
}

static phasor transposed(om_graph *g, phasor z, int64_t height, int64_t width)
{
    om_value re = columns_of(g, z.re, height, width);
    return (phasor){re, z.im ? columns_of(g, z.im, height, width) : NULL};
}

static phasor reshaped(om_graph *g, phasor z, om_sizes shape)
{
    om_value re = om_reshape(g, z.re, shape);
    return (phasor){re, z.im ? om_reshape(g, z.im, shape) : NULL};
}

/* The first `bins` of the transform of each row of z, zero-extended to `length`. The split is Cooley and Tukey's. */
static phasor fourier(om_graph *g, phasor z, int64_t length, int64_t bins, double sign)
{
    om_size rows = om_size_of(z.re, 0);
    int64_t height = length > LONGEST_DIRECT ? (int64_t)sqrt((double)length) : 1;
    while (length % height != 0)
        height--;
    if (height == 1)
        return product(g, om_matmul, z, roots_of_unity(g, om_dim(z.re, 1), bins, length, sign));

    int64_t width = length / height;
    z = reshaped(g, fourier(g, transposed(g, z, height, width), height, height, sign), OM_SIZES(rows, width, height));
    z = reshaped(g, product(g, om_mul, z, roots_of_unity(g, width, height, length, sign)), OM_SIZES(rows, length));
    z = reshaped(g, fourier(g, transposed(g, z, width, height), width, width, sign), OM_SIZES(rows, length));
    z = reshaped(g, transposed(g, z, height, width), OM_SIZES(rows, length));
    om_value re = om_narrow(g, z.re, 1, 0, bins);
    return (phasor){re, z.im ? om_narrow(g, z.im, 1, 0, bins) : NULL};
}

/* Transforms [..., samples, 1 or 2] in float32, giving [..., bins, 2]. */
static om_value transform(om_graph *g, om_value x, int64_t length, int64_t bins, double sign)
{
    if (!OM_REQUIRE(g, om_dim(x, -1) == 1 || om_dim(x, -1) == 2,
                    "the signal's last axis has %" PRId64 " elements, but must have 1 (real) or 2 (complex)",
                    om_dim(x, -1)))
        return x;
    om_value signal = om_narrow(g, om_as_f32(g, x), -2, 0, OM_MIN(om_dim(x, -2), length));
    signal = om_fold_to_3d(g, signal, om_rank(x) - 2, om_rank(x) - 1);
    phasor z = {om_squeeze(g, om_narrow(g, signal, 2, 0, 1), 2), NULL};
    if (om_dim(x, -1) == 2)
        z.im = om_squeeze(g, om_narrow(g, signal, 2, 1, 1), 2);
    z = fourier(g, z, length, bins, sign);
    if (om_failed(g))
        return x;
    om_sizes shape = om_sizes_join(om_sizes_part(om_sizes_of(x), 0, om_rank(x) - 2), OM_INTS(bins, 2));
    return om_reshape(g, om_pair(g, z.re, z.im), shape);
}

/* The real signal that has the one-sided `spectrum`, times its length. Each bin also counts for its mirror image. */
static om_value from_one_side(om_graph *g, om_value spectrum, int64_t length)
{
    int64_t bins = OM_MIN(om_dim(spectrum, -2), length / 2 + 1);
    double *copies = om_new_table(g, bins, 1);
    if (!copies)
        return spectrum;
    for (int64_t k = 0; k < bins; k++)
        copies[k] = k == 0 || 2 * k == length ? 1 : 2;
    om_value side = om_narrow(g, om_as_f32(g, spectrum), -2, 0, bins);
    om_value both = om_mul(g, side, om_const_reals(g, OM_F32, OM_INTS(bins, 1), copies));
    return om_narrow(g, transform(g, both, length, length, 1), -1, 0, 1);
}

static void lower_dft(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK);
    int axis = om_axis(g, n->opset < 20 ? om_attr_int(g, n, "axis", 1) : om_input_int(g, n, 2, -2), om_rank(x));
    bool inverse = om_attr_flag(g, n, "inverse"), one_sided = om_attr_flag(g, n, "onesided");
    int64_t implied = om_has_input(n, 1) ? 0 : inverse && one_sided ? 2 * (om_dim(x, axis) - 1) : om_dim(x, axis);
    int64_t length = om_checked_size(g, "dft_length", om_input_int(g, n, 1, implied));
    if (!OM_REQUIRE(g, axis < om_rank(x) - 1,
                    "the last axis holds real and imaginary parts, and cannot be transformed"))
        return;
    om_value signal = om_move_axis(g, x, axis, -2);
    om_value y = inverse && one_sided
                     ? from_one_side(g, signal, length)
                     : transform(g, signal, length, one_sided ? length / 2 + 1 : length, inverse ? 1 : -1);
    y = om_times(g, y, inverse ? 1 / (double)length : 1);
    om_set_output(g, n, 0, om_cast(g, om_move_axis(g, y, -2, axis), om_dtype_of(x)));
}

/* [batch, samples, parts] to [batch, frames, length, parts]. The signal is cut into hops, and a frame joins those that
 * it touches, so there is no table of indices that grows with the signal. */
static om_value frames_of(om_graph *g, om_value signal, int64_t length, int64_t step)
{
    om_size samples = om_size_of(signal, 1), frames = om_size_add(om_size_div(om_size_sub(samples, length), step), 1);
    int64_t hop = om_same(frames, 1) ? length : step, touched = om_ceil_div(length, hop);
    om_size hops = om_size_add(frames, touched - 1), needed = om_size_mul(hops, hop);
    int64_t missing = om_varies(samples) ? touched * hop - length : OM_MAX(om_pin(om_size_sub(needed, samples)), 0);
    om_value *pieces = om_may_unroll(g, touched, "hops in a frame") ? OM_GRAPH_NEW(g, om_value, touched) : NULL;
    if (!pieces)
        return signal;
    om_value whole = om_narrow(g, om_pad_axis(g, signal, 1, 0, missing, 0), 1, 0, needed);
    om_value cut = om_reshape(g, whole, OM_SIZES(om_size_of(signal, 0), hops, hop, om_size_of(signal, 2)));
    for (int64_t i = 0; i < touched; i++)
        pieces[i] = om_narrow(g, om_narrow(g, cut, 1, i, frames), 2, 0, OM_MIN(hop, length - i * hop));
    return om_concat(g, pieces, (int)touched, 2);
}

static void lower_stft(om_graph *g, const om_node *n)
{
    om_value signal = om_ranked_input(g, n, 0, 2, 3), window = om_optional_input(g, n, 2);
    int64_t step = om_checked_size(g, "frame_step", om_input_int(g, n, 1, 0));
    int64_t length = om_checked_size(g, "frame_length",
                                     om_input_int(g, n, 3,
                                                  om_has_input(n, 3) ? 0
                                                  : window           ? om_count(window)
                                                                     : om_dim(signal, 1)));
    window = om_shaped_input(g, n, 2, OM_INTS(length));
    if (!OM_REQUIRE(g, om_require_le(length, om_size_of(signal, 1)),
                    "a frame of %" PRId64 " samples is longer than the signal, which is %s", length,
                    om_value_spell(signal).text))
        return;
    om_value frames = frames_of(g, om_fold_to_3d(g, om_as_f32(g, signal), 1, 2), length, step);
    if (window)
        frames = om_mul(g, frames, om_unsqueeze(g, om_as_f32(g, window), 1));
    om_value y = transform(g, frames, length, om_attr_int(g, n, "onesided", 1) ? length / 2 + 1 : length, -1);
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(signal)));
}

static int table_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_attr_elem_type(NULL, n, "output_datatype", om_onnx_elem_type(OM_F32));
}

static void set_table(om_graph *g, const om_node *n, om_ints shape, const double *table)
{
    om_set_output(g, n, 0, om_const_reals(g, om_onnx_dtype(table_result(n, NULL, 0)), shape, table));
}

enum { HANN, HAMMING, BLACKMAN };

static void lower_window(om_graph *g, const om_node *n)
{
    static const double terms[][3] = {
        [HANN] = {0.5, -0.5, 0}, [HAMMING] = {25.0 / 46, -21.0 / 46, 0}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    int64_t size = om_input_int(g, n, 0, -1);
    double *window = OM_REQUIRE(g, size >= 0, "the size is missing or negative") ? om_new_table(g, size, 1) : NULL;
    if (!window)
        return;
    double a[] = {terms[n->variant][0], terms[n->variant][1], terms[n->variant][2]};
    if (n->variant == HAMMING && n->opset >= 29) {
        a[0] = om_attr_real(g, n, "alpha", 0.54F);
        a[1] = -om_attr_real(g, n, "beta", 0.46F);
    }
    double period = (double)(om_attr_int(g, n, "periodic", 1) ? size : size - 1);
    for (int64_t i = 0; i < size; i++) {
        double angle = TURN * (double)i / period;
        window[i] = a[0] + a[1] * cos(angle) + a[2] * cos(2 * angle);
    }
    set_table(g, n, OM_INTS(size), window);
}

static double mel_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

static double hertz_of(double mel)
{
    return 700 * (pow(10, mel / 2595) - 1);
}

static void lower_mel_weight_matrix(om_graph *g, const om_node *n)
{
    int64_t bands = om_checked_size(g, "num_mel_bins", om_input_int(g, n, 0, 0));
    int64_t length = om_checked_size(g, "dft_length", om_input_int(g, n, 1, 0)), bins = length / 2 + 1;
    double bins_per_hertz = (double)(length + 1) / (double)om_checked_size(g, "sample_rate", om_input_int(g, n, 2, 0));
    double lowest = om_input_real(g, n, 3, NAN), highest = om_input_real(g, n, 4, NAN);
    if (!OM_REQUIRE(g, lowest >= 0 && lowest <= highest && highest * bins_per_hertz < (double)bins,
                    "the edges, %g and %g Hz, must ascend from 0 to half the sample rate", lowest, highest))
        return;
    double *weights = om_new_table(g, bins, bands), step = (mel_of(highest) - mel_of(lowest)) / (double)(bands + 2);
    if (!weights)
        return;
    for (int64_t band = 0; band < bands; band++) {
        int64_t corner[3];
        for (int k = 0; k < 3; k++)
            corner[k] = (int64_t)fmin(hertz_of(mel_of(lowest) + (double)(band + k) * step) * bins_per_hertz,
                                      (double)(bins - 1));
        for (int64_t i = corner[0]; i < corner[2]; i++) {
            int64_t foot = corner[i < corner[1] ? 0 : 2];
            weights[i * bands + band] = (double)(i - foot) / (double)(corner[1] - foot);
        }
        weights[corner[1] * bands + band] = 1;
    }
    set_table(g, n, OM_INTS(bins, bands), weights);
}

#define BY_MATRICES .dtypes = OM_FLOATS, .note = "the length's prime factors are at most 4096"
#define WINDOW(which) 17, lower_window, which, .known = OM_OPERAND(0), .result = table_result

const om_onnx_op om_signal_ops[] = {
    {"BlackmanWindow", WINDOW(BLACKMAN), .inputs = 1, .attributes = "output_datatype periodic"},
    {"DFT", 17, lower_dft, BY_MATRICES, .known = OM_OPERAND(1) | OM_OPERAND(2), .inputs = 3,
     .attributes = "axis inverse onesided"},
    {"HammingWindow", WINDOW(HAMMING), .inputs = 1, .attributes = "alpha beta output_datatype periodic"},
    {"HannWindow", WINDOW(HANN), .inputs = 1, .attributes = "output_datatype periodic"},
    {"MelWeightMatrix", 17, lower_mel_weight_matrix, .known = OM_OPERAND(5) - 1, .result = table_result, .inputs = 5,
     .attributes = "output_datatype"},
    {"STFT", 17, lower_stft, BY_MATRICES, .known = OM_OPERAND(1) | OM_OPERAND(3), .inputs = 4,
     .attributes = "onesided"},
    {0},
};
