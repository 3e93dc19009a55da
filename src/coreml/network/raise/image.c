/* Layers that slide a window over an image, pad it or resize it. Any axes before the channels are its batch. */
#include <string.h>

#include "coreml/network/raise/raiser.h"

enum { COMPLETE_AMOUNTS = 10, CROP_BORDERS = 1, CROP_OFFSET = 5, RESIZE_MODE = 2, REORGANIZE_BLOCK = 2 };

/* x with one batch axis before its channels and `spatial` axes. */
static om_value batched(om_layer_raiser *r, int spatial)
{
    om_ints image = om_ints_part(om_shape(r->x), om_rank(r->x) - spatial - 1, om_rank(r->x));
    return om_reshape(r->g, r->x, om_ints_join(OM_INTS(-1), image));
}

static om_value unbatched(om_layer_raiser *r, om_value y)
{
    om_ints batch = om_ints_part(om_shape(r->x), 0, om_rank(r->x) - om_rank(y) + 1);
    return om_reshape(r->g, y, om_ints_join(batch, om_ints_part(om_shape(y), 1, om_rank(y))));
}

/* `valid` is the field of the explicit padding, and the next is that of the other kind. */
static om_padded_window sweep_2d(om_params p, uint32_t strides, uint32_t valid)
{
    om_padded_window sweep = {om_pair_param(p, strides, 1), OM_INTS(1, 1),
                              om_borders_param(om_nested_params(p, valid), VALID_BORDERS), OM_PADDING_GIVEN};
    if (om_has_param(p, valid + 1))
        sweep.padding =
            om_int_param(om_nested_params(p, valid + 1), PARAM_MODE) ? OM_PADDING_SAME_LOWER : OM_PADDING_SAME;
    return sweep;
}

static om_padded_window sweep_3d(om_params p, uint32_t strides, uint32_t padding, uint32_t amounts)
{
    int64_t kind = om_int_param(p, padding);
    om_ints pad = kind == PADDING3_CUSTOM ? om_param_run(p, amounts, 6) : om_ints_fill(6, 0);
    return (om_padded_window){om_param_run(p, strides, 3), om_ints_fill(3, 1), pad,
                              kind == PADDING3_SAME ? OM_PADDING_SAME : OM_PADDING_GIVEN};
}

static om_value convolved(om_layer_raiser *r, om_padded_window sweep, uint32_t transposed, uint32_t output_shape)
{
    om_value x = batched(r, sweep.strides.count);
    om_value weight = r->n_in > 1 ? r->in[1] : r->weights[0];
    int64_t groups = OM_MAX(om_int_param(r->params, CONV_GROUPS), 1);
    if (!om_int_param(r->params, transposed))
        return unbatched(r, om_ml_conv(r->g, x, weight, r->weights[1], sweep, groups));
    om_ints sizes = om_list_param(r->params, output_shape);
    return unbatched(r, om_ml_deconv(r->g, x, weight, r->weights[1], sweep, groups, sizes));
}

static om_value raise_conv(om_layer_raiser *r)
{
    om_padded_window sweep = sweep_2d(r->params, CONV_STRIDES, CONV_VALID);
    sweep.dilations = om_pair_param(r->params, CONV_DILATIONS, 1);
    return convolved(r, sweep, CONV_TRANSPOSED, CONV_OUTPUT_SHAPE);
}

static om_value raise_conv_3d(om_layer_raiser *r)
{
    om_padded_window sweep = sweep_3d(r->params, CONV3_STRIDES, CONV3_PADDING, CONV3_PAD);
    sweep.dilations = om_param_run(r->params, CONV3_DILATIONS, 3);
    return convolved(r, sweep, CONV3_TRANSPOSED, CONV3_OUTPUT_SHAPE);
}

static om_value pooled(om_layer_raiser *r, om_ints kernel, om_padded_window sweep, om_last_window last,
                       bool exclude_padding)
{
    static const int kinds[] = {[POOL_MAX] = OM_MAX_POOL, [POOL_AVERAGE] = OM_AVG_POOL, [POOL_L2] = OM_ML_L2_POOL};
    int64_t mode = om_int_param(r->params, PARAM_MODE);
    if (mode < 0 || mode >= OM_COUNT(kinds))
        return om_unknown_mode(r);
    return unbatched(r, om_ml_pool(r->g, kinds[mode], batched(r, kernel.count), kernel, sweep, last, exclude_padding));
}

static om_value pooled_globally(om_layer_raiser *r, int spatial)
{
    om_ints whole = om_ints_part(om_shape(r->x), om_rank(r->x) - spatial, om_rank(r->x));
    om_ints ones = om_ints_fill(spatial, 1);
    om_padded_window sweep = {ones, ones, om_ints_fill(2 * spatial, 0), OM_PADDING_GIVEN};
    return pooled(r, whole, sweep, OM_LAST_DROPPED, false);
}

static om_value raise_pool(om_layer_raiser *r)
{
    om_params p = r->params;
    if (om_int_param(p, POOL_GLOBAL))
        return pooled_globally(r, 2);
    om_padded_window sweep = sweep_2d(p, POOL_STRIDES, POOL_VALID);
    om_last_window last = OM_LAST_DROPPED;
    if (om_has_param(p, POOL_COMPLETE)) {
        om_ints amounts = om_pair_param(om_nested_params(p, POOL_COMPLETE), COMPLETE_AMOUNTS, 0);
        sweep.pad = OM_INTS(amounts.at[0], amounts.at[0], amounts.at[1], amounts.at[1]);
        last = amounts.at[0] || amounts.at[1] ? OM_LAST_KEPT_IF_ON_IMAGE : OM_LAST_KEPT;
    }
    return pooled(r, om_pair_param(p, POOL_KERNEL, 3), sweep, last, om_int_param(p, POOL_EXCLUDE_PADDING) != 0);
}

static om_value raise_pool_3d(om_layer_raiser *r)
{
    om_params p = r->params;
    om_padded_window sweep = sweep_3d(p, POOL3_STRIDES, POOL3_PADDING, POOL3_PAD);
    return pooled(r, om_param_run(p, POOL3_KERNEL, 3), sweep, OM_LAST_DROPPED,
                  om_int_param(p, POOL3_EXCLUDE_PADDING) != 0);
}

static om_value raise_global_pool_3d(om_layer_raiser *r)
{
    return pooled_globally(r, 3);
}

static om_value raise_padding(om_layer_raiser *r)
{
    static const om_pad_mode modes[] = {[PADDING_CONSTANT] = OM_PAD_CONSTANT,
                                        [PADDING_REFLECTION] = OM_PAD_REFLECT,
                                        [PADDING_REPLICATION] = OM_PAD_REPLICATE};
    uint32_t kind = om_chosen_param(r->params, PADDING_CONSTANT, PADDING_REPLICATION);
    om_ints pad = om_ints_join(om_ints_fill(2 * om_rank(r->x) - 4, 0), om_borders_param(r->params, PADDING_BORDERS));
    double value = om_float_param(om_nested_params(r->params, PADDING_CONSTANT), PARAM_ALPHA);
    return kind ? om_pad(r->g, r->x, pad, modes[kind], value) : om_unknown_mode(r);
}

/* With a second input, the result has its height and width, and starts at an offset. */
static om_value raise_crop(om_layer_raiser *r)
{
    if (r->n_in == 1)
        return om_ml_crop(r->g, r->x, om_borders_param(r->params, CROP_BORDERS));
    om_ints offset = om_pair_param(r->params, CROP_OFFSET, 0);
    om_value rows = om_narrow(r->g, r->x, -2, offset.at[0], om_dim(r->in[1], -2));
    return om_narrow(r->g, rows, -1, offset.at[1], om_dim(r->in[1], -1));
}

static om_value raise_resize(om_layer_raiser *r)
{
    static const om_grid grids[] = {OM_GRID_STRICT_CORNERS, OM_GRID_CORNERS, OM_GRID_DEFAULT, OM_GRID_OFFSET};
    int64_t mode = om_int_param(om_nested_params(r->params, RESIZE_MODE), PARAM_MODE);
    if (mode < 0 || mode >= OM_COUNT(grids))
        return om_unknown_mode(r);
    return om_ml_resize(r->g, r->x, om_pair_param(r->params, PARAM_LIST, 1), grids[mode], true);
}

static om_value raise_upsample(om_layer_raiser *r)
{
    static const om_grid grids[] = {[GRID_DEFAULT] = OM_GRID_DEFAULT,
                                    [GRID_ALIGN_CORNERS] = OM_GRID_STRICT_CORNERS,
                                    [GRID_HALF_PIXEL] = OM_GRID_HALF_PIXEL};
    bool linear = om_int_param(r->params, UPSAMPLE_MODE) != UPSAMPLE_NEAREST;
    int64_t grid = linear ? om_int_param(r->params, UPSAMPLE_GRID) : GRID_DEFAULT;
    if (grid < 0 || grid >= OM_COUNT(grids))
        return om_unknown_mode(r);
    om_ints whole = om_pair_param(r->params, PARAM_LIST, 1);
    om_bytes fractions = om_floats_param(r->params, UPSAMPLE_FRACTIONS);
    float factors[2] = {(float)whole.at[0], (float)whole.at[1]};
    if (fractions.size && (!linear || fractions.size != sizeof factors))
        return om_fail(r->g, OM_INVALID, "fractional factors come as a pair, and only for the bilinear mode");
    if (fractions.size)
        memcpy(factors, fractions.data, sizeof factors);
    return unbatched(r, om_ml_upsample(r->g, batched(r, 2), (double[]){factors[0], factors[1]}, grids[grid], linear));
}

static om_value raise_reorganize(om_layer_raiser *r)
{
    enum { SPACE_TO_DEPTH, DEPTH_TO_SPACE, PIXEL_SHUFFLE };
    int64_t size = om_int_param(r->params, REORGANIZE_BLOCK);
    int64_t mode = om_int_param(r->params, PARAM_MODE);
    if (mode < SPACE_TO_DEPTH || mode > PIXEL_SHUFFLE)
        return om_unknown_mode(r);
    om_block_place place = mode == PIXEL_SHUFFLE ? OM_BLOCKS_AFTER_CHANNELS : OM_BLOCKS_BEFORE_CHANNELS;
    return unbatched(r, om_move_blocks(r->g, batched(r, 2), OM_INTS(size, size), place, mode != SPACE_TO_DEPTH));
}

/* clang-format off */
const om_layer_kind om_image_layers[] = {
    {LAYER_CONVOLUTION,    "convolution",     raise_conv,           1, 2, OM_RANK_KEPT, .least_rank = 4},
    {LAYER_CONVOLUTION_3D, "convolution3d",   raise_conv_3d,        1, 1, OM_RANK_KEPT, .least_rank = 5},
    {LAYER_POOLING,        "pooling",         raise_pool,           1, 1, OM_RANK_KEPT, .least_rank = 4},
    {LAYER_POOLING_3D,     "pooling3d",       raise_pool_3d,        1, 1, OM_RANK_KEPT, .least_rank = 5},
    {1466,                 "globalPooling3d", raise_global_pool_3d, 1, 1, OM_RANK_KEPT, .least_rank = 5},
    {LAYER_PADDING,        "padding",         raise_padding,        1, 1, OM_RANK_KEPT, .least_rank = 2},
    {190,                  "crop",            raise_crop,           1, 2, OM_RANK_KEPT, .least_rank = 3},
    {LAYER_UPSAMPLE,       "upsample",        raise_upsample,       1, 1, OM_RANK_KEPT, .least_rank = 3},
    {211,                  "resizeBilinear",  raise_resize,         1, 1, OM_RANK_KEPT, .least_rank = 3},
    {345,                  "reorganizeData",  raise_reorganize,     1, 1, OM_RANK_KEPT, .least_rank = 3},
    {0},
};
/* clang-format on */
