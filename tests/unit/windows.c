/* Convolution, pooling and upsampling on random shapes, against their definitions. */
#include <math.h>

#include "support/trial.h"

/* The spatial axes of a sliding window. For a transposed convolution, `image` is the result. */
typedef struct geometry {
    om_ints image, positions, size;
} geometry;

static void add_axis(trial *t, geometry *g, int64_t image, int64_t size, int64_t stride, int64_t dilation, int64_t pad)
{
    int64_t reach = (size - 1) * dilation + 1, before = trial_pick(t, 0, pad), after = trial_pick(t, 0, pad);
    image = OM_MAX(image, reach - before - after);
    om_push(&g->image, image);
    om_push(&g->size, size);
    om_push(&g->positions, (image + before + after - reach) / stride + 1);
    om_push(&t->attr.strides, stride);
    om_push(&t->attr.dilations, dilation);
    t->attr.pad = om_ints_join(t->attr.pad, OM_INTS(before, after));
}

static geometry random_geometry(trial *t, int64_t most_dilation)
{
    static const int64_t longest[] = {0, 700, 28, 8};
    geometry g = {0};
    const int64_t rank = trial_pick(t, 1, 3), pointwise = trial_pick(t, 0, 5) == 0;
    for (int i = 0; i < rank; i++) {
        int64_t image = trial_pick(t, 1, longest[rank]), size = trial_pick(t, 1, 6 - rank);
        int64_t stride = trial_pick(t, 1, 3), dilation = trial_pick(t, 1, most_dilation);
        if (pointwise)
            add_axis(t, &g, image, 1, 1, 1, 0);
        else
            add_axis(t, &g, image, size, stride, dilation, 3);
    }
    return g;
}

/* The pixel that a tap reads at a position, or -1 in the padding. */
static int64_t find_pixel(const trial *t, const geometry *g, int64_t position, int64_t tap)
{
    int64_t pixel = 0, inside = 1;
    for (int i = g->image.count - 1; i >= 0; i--) {
        int64_t at = position % g->positions.at[i] * t->attr.strides.at[i] +
                     tap % g->size.at[i] * t->attr.dilations.at[i] - t->attr.pad.at[2 * i];
        if (at < 0 || at >= g->image.at[i])
            return -1;
        pixel += at * inside;
        inside *= g->image.at[i];
        position /= g->positions.at[i];
        tap /= g->size.at[i];
    }
    return pixel;
}

/* The weight is [groups * slid, per_image, size...]: a plane of positions meets `per_image` planes of pixels. */
static void check_convolution(trial *t, om_kind kind, const geometry *g, int64_t batch, int groups, int64_t slid,
                              int64_t per_image)
{
    const bool forward = kind == OM_CONV;
    const om_ints image = om_ints_join(OM_INTS(batch, groups * per_image), g->image);
    const om_ints positions = om_ints_join(OM_INTS(batch, groups * slid), g->positions);
    const int64_t n_pixels = om_ints_product(g->image), n_positions = om_ints_product(g->positions);
    const int64_t taps = om_ints_product(g->size), channels = groups * (forward ? slid : per_image);
    t->kind = kind;
    t->attr.groups = groups;
    const float *x = trial_operand(t, forward ? image : positions);
    const float *w = trial_operand(t, om_ints_join(OM_INTS(groups * slid, per_image), g->size));
    const float *bias = trial_pick(t, 0, 1) ? trial_operand(t, OM_INTS(channels)) : NULL;
    double *out = trial_result(t, forward ? positions : image);
    for (int64_t i = 0, count = om_type_count(&t->out); bias && i < count; i++)
        out[i] = bias[i / (forward ? n_positions : n_pixels) % channels];

    for (int64_t at = 0; at < n_positions * taps; at++) {
        int64_t pixel = find_pixel(t, g, at / taps, at % taps);
        for (int64_t plane = 0; pixel >= 0 && plane < batch * groups * slid; plane++) {
            int64_t position = plane * n_positions + at / taps, first = plane / slid * per_image * n_pixels + pixel;
            int64_t filter = plane % (groups * slid) * per_image * taps + at % taps;
            for (int64_t c = 0; c < per_image; c++) {
                if (forward)
                    out[position] += (double)w[filter + c * taps] * x[first + c * n_pixels];
                else
                    out[first + c * n_pixels] += (double)w[filter + c * taps] * x[position];
            }
        }
    }
    trial_check(t, forward ? om_run_conv : om_run_conv_transpose, 1e-5);
}

static void convolutions_match_their_definition(void **state)
{
    (void)state;
    static const int64_t most_channels[] = {1, 1, 4, 14, 40};
    trial t = {0};
    for (int i = 0; i < 400; i++) {
        geometry g = random_geometry(&t, 3);
        int64_t inputs = i % 50 < 2 ? 0 : trial_pick(&t, 1, most_channels[i % 5]);
        int64_t outputs = trial_pick(&t, 1, most_channels[trial_pick(&t, 0, 4)]), batch = trial_pick(&t, 1, 2);
        int groups = (int)trial_pick(&t, 1, inputs * outputs < 100 ? 3 : 1);
        if (i % 2)
            check_convolution(&t, OM_CONV, &g, batch, groups, outputs, inputs);
        else
            check_convolution(&t, OM_CONV_TRANSPOSE, &g, batch, groups, inputs, outputs);
    }
    trial_free(&t);
}

/* Their taps read one copy of each line. These need several blocks, whose depth ends within a channel. */
static void convolutions_along_one_axis_match_the_definition(void **state)
{
    (void)state;
    static const struct {
        int64_t inputs, outputs, length, width, size, dilation, pad;
    } shapes[] = {{90, 7, 600, 1, 7, 12, 40}, {171, 13, 300, 1, 2, 64, 3}, {3, 1, 90, 1, 300, 1, 200},
                  {100, 8, 40, 13, 3, 2, 2},  {2, 6, 20, 1, 3, 1, 700},    {5, 9, 9, 64, 5, 1, 2}};
    trial t = {0};
    for (int i = 0; i < OM_COUNT(shapes); i++) {
        geometry g = {0};
        add_axis(&t, &g, shapes[i].length, shapes[i].size, 1, shapes[i].dilation, shapes[i].pad);
        add_axis(&t, &g, shapes[i].width, 1, 1, 1, 0);
        check_convolution(&t, OM_CONV, &g, 1 + i % 2, 1, shapes[i].outputs, shapes[i].inputs);
    }
    trial_free(&t);
}

/* Each count of columns beside those that a tile takes as an overhang. 260 come in unequal parts for three threads. */
static void columns_beyond_the_last_vector_match_the_definition(void **state)
{
    (void)state;
    static const int64_t columns[] = {48, 49, 50, 64, 65, 66, 67, 68, 69, 113, 130, 196, 260};
    static const int64_t inputs[] = {1, 2, 37, 300};
    trial t = {0};
    for (int i = 0; i < OM_COUNT(columns) * OM_COUNT(inputs); i++) {
        geometry g = {0};
        add_axis(&t, &g, columns[i / OM_COUNT(inputs)], 1, 1, 1, 0);
        check_convolution(&t, OM_CONV, &g, 1, 1, i % 3 ? 13 : 70, inputs[i % OM_COUNT(inputs)]);
    }
    trial_free(&t);
}

static void depthwise_bands_match_the_definition(void **state)
{
    (void)state;
    trial t = {0};
    for (int i = 0; i < 120; i++) {
        geometry g = {0};
        const int64_t height = 3 + i % 3 * 2, stride = 1 + i % 2;
        add_axis(&t, &g, 6 * stride + height + trial_pick(&t, 0, 20), height, stride, 1, 3);
        const int64_t width = trial_pick(&t, 1, 40), size = trial_pick(&t, 1, 7), step = trial_pick(&t, 1, 2);
        add_axis(&t, &g, width, size, step, 1 + i / 100, 3);
        check_convolution(&t, OM_CONV, &g, 2, (int)trial_pick(&t, 1, 24), 1 + (i % 5 == 0), 1);
    }
    trial_free(&t);
}

static void winograd_matches_the_definition(void **state)
{
    (void)state;
    static const struct {
        int64_t batch, inputs, outputs, height, width;
    } shapes[] = {{2, 16, 16, 16, 16}, {1, 17, 55, 15, 19},  {1, 16, 19, 6, 300}, {1, 20, 16, 290, 6},
                  {2, 23, 31, 33, 41}, {1, 270, 70, 15, 15}, {1, 18, 16, 37, 23}};
    trial t = {0};
    for (int i = 0; i < OM_COUNT(shapes); i++) {
        geometry g = {0};
        add_axis(&t, &g, shapes[i].height, 3, 1, 1, i == 6 ? 12 : 2);
        add_axis(&t, &g, shapes[i].width, 3, 1, 1, i == 6 ? 12 : 2);
        check_convolution(&t, OM_CONV, &g, shapes[i].batch, 1, shapes[i].outputs, shapes[i].inputs);
    }
    trial_free(&t);
}

/* Quantised models compute integer convolutions in floats. */
static void whole_numbers_convolve_exactly(void **state)
{
    (void)state;
    enum { CHANNELS = 16, SIDE = 18 };
    static float x[CHANNELS * SIDE * SIDE], w[CHANNELS * CHANNELS * 9], out[CHANNELS * 16 * 16];
    for (int i = 0; i < OM_COUNT(x); i++)
        x[i] = 251;
    for (int i = 0; i < OM_COUNT(w); i++)
        w[i] = -127;
    om_tensor in[] = {{om_type_make(OM_F32, OM_INTS(1, CHANNELS, SIDE, SIDE)), x},
                      {om_type_make(OM_F32, OM_INTS(CHANNELS, CHANNELS, 3, 3)), w}};
    om_attrs attr = {.groups = 1, .strides = OM_INTS(1, 1), .dilations = OM_INTS(1, 1), .pad = OM_INTS(0, 0, 0, 0)};
    om_scratch scratch = {0};
    om_call call = {
        OM_CONV, &attr, in, 2, {om_type_make(OM_F32, OM_INTS(1, CHANNELS, 16, 16)), out}, .scratch = &scratch};
    om_weight_layout layout;
    om_packed *packed;
    assert_true(om_dense_layout(&call, &layout));
    assert_int_equal(om_pack(&layout, &in[1], NULL, &packed, NULL), OM_OK);
    assert_int_equal(om_run_dense(&call, packed, NULL), OM_OK);
    for (int i = 0; i < OM_COUNT(out); i++)
        assert_true(out[i] == 251 * -127 * CHANNELS * 9);
    om_packed_destroy(packed);
    om_scratch_free(&scratch);
}

static void pools_match_their_definition(void **state)
{
    (void)state;
    trial t = {0};
    for (int i = 0; i < 150; i++) {
        geometry g = {0};
        for (int axis = 0; axis < 2 && i < 6; axis++)
            add_axis(&t, &g, 5 + i, 5 + i, 1, 1, 0);
        g = i < 6 ? g : random_geometry(&t, 1);
        t.kind = i % 3 ? OM_AVG_POOL : OM_MAX_POOL;
        t.attr.exclude_padding = i % 3 == 1;
        t.attr.kernel_sizes = g.size;
        const int64_t channels = trial_pick(&t, 1, 9), taps = om_ints_product(g.size);
        const int64_t n_pixels = om_ints_product(g.image), n_positions = om_ints_product(g.positions);
        const float *x = trial_operand(&t, om_ints_join(OM_INTS(2, channels), g.image));
        double *out = trial_result(&t, om_ints_join(OM_INTS(2, channels), g.positions));
        for (int64_t at = 0; at < 2 * channels * n_positions; at++) {
            double largest = -INFINITY, sum = 0, count = 0;
            for (int64_t tap = 0; tap < taps; tap++) {
                int64_t pixel = find_pixel(&t, &g, at % n_positions, tap);
                if (pixel >= 0) {
                    largest = fmax(largest, x[at / n_positions * n_pixels + pixel]);
                    sum += x[at / n_positions * n_pixels + pixel];
                }
                count += pixel >= 0 || !t.attr.exclude_padding;
            }
            out[at] = t.kind == OM_MAX_POOL ? largest : sum / count;
        }
        trial_check(&t, om_run_pool, 1e-6);
    }
    trial_free(&t);
}

/* How much of pixel `from` goes into result `to`, along one axis. */
static double share(const trial *t, int64_t size, int64_t factor, int64_t from, int64_t to)
{
    if (t->kind == OM_UPSAMPLE_NEAREST)
        return to / factor == from;
    double at = ((double)to + 0.5) / (double)factor - 0.5;
    if (t->attr.align_corners)
        at = to == 0 ? 0 : (double)(to * (size - 1)) / (double)(size * factor - 1);
    return fmax(1 - fabs(fmin(fmax(at, 0), (double)(size - 1)) - (double)from), 0);
}

static void upsampling_matches_its_definition(void **state)
{
    (void)state;
    trial t = {0};
    for (int i = 0; i < 90; i++) {
        t.kind = i % 3 ? OM_UPSAMPLE_BILINEAR : OM_UPSAMPLE_NEAREST;
        t.attr.align_corners = i % 3 == 1;
        const int64_t height = trial_pick(&t, 1, 5), width = trial_pick(&t, 1, 18), channels = i < 6 ? 150 : 3;
        const int64_t down = trial_pick(&t, 1, 3), across = trial_pick(&t, 1, 3), out_width = width * across;
        t.attr.strides = OM_INTS(down, across);
        const float *x = trial_operand(&t, OM_INTS(1, channels, height, width));
        double *out = trial_result(&t, OM_INTS(1, channels, height * down, out_width));
        for (int64_t to = 0; to < height * down * out_width; to++) {
            for (int64_t from = 0; from < height * width; from++) {
                double weight = share(&t, height, down, from / width, to / out_width) *
                                share(&t, width, across, from % width, to % out_width);
                for (int64_t c = 0; weight > 0 && c < channels; c++)
                    out[c * height * down * out_width + to] += weight * x[c * height * width + from];
            }
        }
        trial_check(&t, om_run_upsample, 1e-6);
    }
    trial_free(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_match_their_definition),
        cmocka_unit_test(winograd_matches_the_definition),
        cmocka_unit_test(columns_beyond_the_last_vector_match_the_definition),
        cmocka_unit_test(whole_numbers_convolve_exactly),
        cmocka_unit_test(depthwise_bands_match_the_definition),
        cmocka_unit_test(pools_match_their_definition),
        cmocka_unit_test(upsampling_matches_its_definition),
        cmocka_unit_test(convolutions_along_one_axis_match_the_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
