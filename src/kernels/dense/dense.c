/* The entry points of matmul, linear and the convolutions, and the building of their epilogues. */
#include <math.h>

#include "kernels/dense/methods.h"

static bool is_convolution(om_kind kind)
{
    return kind == OM_CONV || kind == OM_CONV_TRANSPOSE;
}

bool om_dense_layout(const om_call *call, om_weight_layout *out)
{
    if (!om_is_float(call->in[1].type.dtype) || om_type_count(&call->in[1].type) == 0)
        return false;
    *out = (om_weight_layout){.isa = (int32_t)om_isa_choose(call->isa), .groups = 1};
    if (call->kind == OM_RECURRENT)
        return om_recurrent_layout(call, out);
    if (call->kind == OM_CONV)
        return om_conv_layout(call, out);
    return call->kind == OM_CONV_TRANSPOSE ? om_conv_transpose_layout(call, out) : om_matmul_layout(call, out);
}

static bool is_step(om_kind kind)
{
#define LIST(kind) kind,
    static const om_kind kinds[] = {OM_EACH_STEP_KIND(LIST)};
#undef LIST
    for (int i = 0; i < OM_COUNT(kinds); i++) {
        if (kinds[i] == kind)
            return true;
    }
    return false;
}

/* Each of batch, row and column stands for some axes of the result. The operand must have all of them or none. */
bool om_step_locate(om_step *step, const om_call *call, const om_type *operand)
{
    const om_type *out = &call->out.type;
    const int row_axis = is_convolution(call->kind) ? 1 : out->rank - 2;
    if (operand->rank > out->rank)
        return false;
    int64_t has[3] = {1, 1, 1}, whole[3] = {1, 1, 1};
    for (int axis = 0; axis < out->rank; axis++) {
        int own = axis - (out->rank - operand->rank), group = (axis >= row_axis) + (axis > row_axis);
        int64_t size = own < 0 ? 1 : operand->dim[own];
        if (size != 1 && size != out->dim[axis])
            return false;
        has[group] *= size;
        whole[group] *= out->dim[axis];
    }
    int64_t inside = 1;
    for (int group = 2; group >= 0; group--) {
        if (has[group] != 1 && has[group] != whole[group])
            return false;
        step->stride[group] = has[group] == 1 ? 0 : inside;
        inside *= has[group];
    }
    return true;
}

bool om_epilogue_append(om_epilogue *epilogue, const om_call *call, om_kind kind, const om_attrs *attr,
                        const om_type *operand)
{
    om_step step = {.kind = kind};
    if (epilogue->count == OM_MAX_EPILOGUE_STEPS || !is_step(kind) ||
        (operand && !om_step_locate(&step, call, operand)))
        return false;
    if (attr) {
        step.mode = attr->mode;
        step.alpha = (float)attr->alpha;
        step.beta = (float)attr->beta;
    }
    epilogue->step[epilogue->count++] = step;
    return true;
}

om_ending om_ending_at(const om_epilogue *epilogue, int64_t batch, int64_t row, int64_t column)
{
    static const float no_bias = -0.0F; /* the one number that changes no sum, not even -0 */
    om_ending ending = {.bias = &no_bias, .low = -INFINITY, .high = INFINITY};
    if (!epilogue)
        return ending;
    const om_step *step = epilogue->step, *end = step + epilogue->count;
    if (step < end && step->kind == OM_ADD && step->stride[2] == 0) {
        ending.bias = step->operand + batch * step->stride[0] + row * step->stride[1];
        ending.bias_row = step++->stride[1];
    }
    if (step < end && step->kind == OM_ADD && step->stride[2] == 1) {
        ending.addend = step->operand + batch * step->stride[0] + row * step->stride[1] + column;
        ending.addend_row = step++->stride[1];
    }
    if (step < end && (step->kind == OM_RELU || step->kind == OM_CLIP)) {
        ending.low = step->kind == OM_CLIP ? step->alpha : 0;
        ending.high = step->kind == OM_CLIP ? step->beta : INFINITY;
        step++;
    }
    ending.steps = (int)(step - epilogue->step);
    return ending;
}

om_status om_run_dense(const om_call *call, const om_packed *packed, const om_epilogue *epilogue)
{
    om_epilogue all;
    all.count = 0;
    if (call->n_in > 2) {
        bool per_row = is_convolution(call->kind);
        all.step[all.count++] =
            (om_step){.kind = OM_ADD, .operand = call->in[2].data, .stride = {0, per_row, !per_row}};
    }
    for (int i = 0; epilogue && i < epilogue->count; i++)
        all.step[all.count++] = epilogue->step[i];

    if (call->kind == OM_CONV)
        return om_dense_conv(call, packed, &all);
    return call->kind == OM_CONV_TRANSPOSE ? om_dense_conv_transpose(call, packed, &all)
                                           : om_dense_matmul(call, packed, &all);
}

om_status om_run_matmul(const om_call *call)
{
    return om_is_float(call->out.type.dtype) ? om_run_dense(call, NULL, NULL) : om_dense_integer_matmul(call);
}

om_status om_run_linear(const om_call *call)
{
    return om_run_dense(call, NULL, NULL);
}

om_status om_run_conv(const om_call *call)
{
    return om_run_dense(call, NULL, NULL);
}

om_status om_run_conv_transpose(const om_call *call)
{
    return om_run_dense(call, NULL, NULL);
}
