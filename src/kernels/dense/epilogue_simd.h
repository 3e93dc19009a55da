/* Applies an epilogue to a patch of a result that is still in the first-level cache, a step at a time. */
#ifndef OM_KERNELS_DENSE_EPILOGUE_SIMD_H
#define OM_KERNELS_DENSE_EPILOGUE_SIMD_H

#include "kernels/dense/lanes_simd.h"
#include "kernels/simd_math.h"

/* `kind` is a constant wherever this is inlined. */
OM_INLINE om_vec step_value(om_kind kind, const om_step *step, om_vec x, om_vec y)
{
    switch (kind) {
    case OM_ADD:
        return x + y;
    case OM_SUB:
        return x - y;
    case OM_MUL:
        return x * y;
    case OM_REAL_DIV:
        return x / y;
    case OM_CAST:
        return om_vec_round_half(x);
    default:
        y = om_vec_activation(kind, x, step->alpha, step->beta, (om_gelu_mode)step->mode);
        return kind == OM_SIGMOID_HARD && step->gates ? x * y : y;
    }
}

OM_INLINE void apply_step(om_kind kind, const om_step *shared, const om_patch *patch)
{
    const om_step step = *shared; /* a copy, which the stores below cannot alias */
    const bool binary = kind >= OM_ADD, varies = binary && step.stride[2] != 0;
    const bool as_one = !binary && patch->pitch == patch->width;
    const int64_t lines = as_one ? 1 : patch->lines, width = as_one ? patch->lines * patch->width : patch->width;
    const int64_t whole = width - width % OM_LANES;
    const int64_t first = patch->at[0] * step.stride[0] + patch->at[1] * step.stride[1] + patch->at[2] * step.stride[2];
    const int64_t pitch = patch->within_row ? patch->pitch * step.stride[2] : step.stride[1];
    for (int64_t line = 0; line < lines; line++) {
        float *x = patch->data + line * patch->pitch;
        const float *y = binary ? step.operand + first + line * pitch : NULL;
        om_vec same = om_vec_splat(binary ? *y : 0);
        if (varies) {
            for (int64_t i = 0; i < whole; i += OM_LANES)
                om_vec_store(x + i, step_value(kind, &step, om_vec_load(x + i), om_vec_load(y + i)));
        } else {
            for (int64_t i = 0; i < whole; i += OM_LANES)
                om_vec_store(x + i, step_value(kind, &step, om_vec_load(x + i), same));
        }
        if (whole < width) {
            int count = (int)(width - whole);
            om_vec last = varies ? om_vec_load_part(y + whole, count) : same;
            om_vec_store_part(x + whole, step_value(kind, &step, om_vec_load_part(x + whole, count), last), count);
        }
    }
}

static void finish(const om_epilogue *epilogue, const om_patch *patch)
{
    for (int i = patch->done; i < epilogue->count; i++) {
        const om_step *step = &epilogue->step[i];
        switch (step->kind) {
#define APPLY(kind)                    \
    case kind:                         \
        apply_step(kind, step, patch); \
        break;
            OM_EACH_STEP_KIND(APPLY)
#undef APPLY
        default:
            break;
        }
    }
}

#endif
