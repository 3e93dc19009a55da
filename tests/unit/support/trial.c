/* Runs a float32 kernel on random operands in every way that it can run. */
#include "support/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t trial_pick(trial *t, int64_t low, int64_t high)
{
    t->seed = t->seed * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)(t->seed >> 33) % (high - low + 1);
}

/* The values are exact in float16, so that a weight can be packed from either dtype. */
static om_tensor random_tensor(trial *t, om_ints shape)
{
    om_tensor tensor = {om_type_make(OM_F32, shape), NULL};
    int64_t count = om_type_count(&tensor.type);
    float *data = tensor.data = count ? calloc((size_t)count, sizeof(float)) : NULL;
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)trial_pick(t, -2047, 2047) / 2048;
    return tensor;
}

float *trial_operand(trial *t, om_ints shape)
{
    t->in[t->n_in] = random_tensor(t, shape);
    return t->in[t->n_in++].data;
}

double *trial_result(trial *t, om_ints shape)
{
    t->out = om_type_make(OM_F32, shape);
    return t->expected = calloc((size_t)om_type_count(&t->out), sizeof(double));
}

int64_t trial_broadcast(const om_type *operand, const om_type *out, int64_t index)
{
    int64_t found = 0, inside = 1;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t size = operand->dim[operand->rank - back];
        found += index % out->dim[out->rank - back] % size * inside;
        index /= out->dim[out->rank - back];
        inside *= size;
    }
    return found;
}

static double step_value(om_kind kind, double x, double y)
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
    case OM_RELU:
        return fmax(x, 0);
    case OM_LEAKY_RELU:
        return x < 0 ? 0.25 * x : x;
    case OM_CLIP:
        return fmin(fmax(x, 0.25), 0.75);
    case OM_SIGMOID:
        return 1 / (1 + exp(-x));
    case OM_SIGMOID_HARD:
        return fmin(fmax(0.25 * x + 0.75, 0), 1);
    case OM_SILU:
        return x / (1 + exp(-x));
    case OM_TANH:
        return tanh(x);
    default:
        return x * (1 + erf(x / sqrt(2))) / 2;
    }
}

/* Adds two random steps, unless they broadcast awkwardly, and applies them to the expected result too. A sum and then a
 * clamp are favoured, since kernels apply those themselves. */
static void random_epilogue(trial *t, const om_call *call, om_epilogue *epilogue, om_tensor operands[2])
{
    static const om_kind binary[] = {OM_ADD, OM_SUB, OM_MUL, OM_REAL_DIV};
    static const om_kind unary[] = {OM_RELU,         OM_LEAKY_RELU, OM_CLIP, OM_SIGMOID,
                                    OM_SIGMOID_HARD, OM_SILU,       OM_TANH, OM_GELU};
    const om_attrs attr = {.alpha = 0.25, .beta = 0.75, .mode = OM_GELU_EXACT};
    const bool favoured = trial_pick(t, 0, 2) == 0;
    for (int s = 0; s < 2; s++) {
        om_ints shape = om_ints_part(om_type_shape(&t->out), (int)trial_pick(t, 0, 1), t->out.rank);
        for (int i = 0, dropped = (int)trial_pick(t, 0, 2); i < shape.count; i++)
            shape.at[i] = trial_pick(t, 0, 2) < dropped ? 1 : shape.at[i];
        operands[s] = random_tensor(t, shape);
        float *y = operands[s].data;
        if (!y)
            abort();
        bool is_binary = favoured ? s == 0 : trial_pick(t, 0, 2) > 0;
        om_kind kind =
            is_binary ? binary[trial_pick(t, 0, OM_COUNT(binary) - 1)] : unary[trial_pick(t, 0, OM_COUNT(unary) - 1)];
        if (favoured)
            kind = is_binary ? OM_ADD : trial_pick(t, 0, 1) ? OM_RELU : OM_CLIP;
        for (int64_t i = 0; kind == OM_REAL_DIV && i < om_type_count(&operands[s].type); i++)
            y[i] += 2;
        if (!om_epilogue_append(epilogue, call, kind, &attr, is_binary ? &operands[s].type : NULL)) {
            assert_true(is_binary && t->out.rank > 3);
            continue;
        }
        epilogue->step[epilogue->count - 1].operand = y;
        for (int64_t i = 0, count = om_type_count(&t->out); i < count; i++)
            t->expected[i] = step_value(kind, t->expected[i], y[trial_broadcast(&operands[s].type, &t->out, i)]);
    }
}

/* Packs operand 1 from an odd address, as float32 or float16. NULL if it is not to be packed. */
static om_packed *pack_weight(trial *t, const om_call *call)
{
    om_weight_layout layout;
    if (!om_dense_layout(call, &layout))
        return NULL;
    om_tensor weight = t->in[1];
    weight.type.dtype = trial_pick(t, 0, 1) ? OM_F16 : OM_F32;
    char *bytes = malloc(om_type_bytes(&weight.type) + 1);
    om_convert_elements(weight.type.dtype, bytes, OM_F32, weight.data, (size_t)om_type_count(&weight.type));
    weight.data = memmove(bytes + 1, bytes, om_type_bytes(&weight.type));
    om_packed *packed;
    assert_int_equal(om_pack(&layout, &weight, t->pool, &packed, NULL), OM_OK);
    free(bytes);
    return packed;
}

static void compare(const trial *t, const om_call *call, double tolerance)
{
    const float *found = call->out.data;
    for (int64_t i = 0, count = om_type_count(&t->out); i < count; i++) {
        if (found[i] == t->expected[i] || fabs(found[i] - t->expected[i]) <= tolerance ||
            (isnan(found[i]) && isnan(t->expected[i])))
            continue;
        fail_msg("kind %d, isa %d, %s and %s to %s: element %lld is %.9g, not %.9g", t->kind, call->isa,
                 om_type_spell(&t->in[0].type).text, om_type_spell(&t->in[t->n_in > 1].type).text,
                 om_type_spell(&t->out).text, (long long)i, found[i], t->expected[i]);
    }
}

/* Runs `kernel`, or om_run_dense if that is NULL. */
static void check_each_isa(trial *t, om_call call, om_kernel *kernel, const om_epilogue *epilogue, double tolerance)
{
    const size_t bytes = om_type_bytes(&t->out);
    void *results[2] = {malloc(bytes), malloc(bytes)};
    for (call.isa = OM_ISA_BASE; call.isa <= om_isa_choose(OM_ISA_BEST); call.isa++) {
        om_packed *packed = kernel ? NULL : pack_weight(t, &call);
        for (int threaded = 0; threaded < 2; threaded++) {
            om_scratch scratch = {0};
            call.scratch = &scratch;
            call.pool = threaded ? t->pool : NULL;
            call.out.data = memset(results[threaded], 0x7F, bytes);
            assert_int_equal(kernel ? kernel(&call) : om_run_dense(&call, packed, epilogue), OM_OK);
            om_scratch_free(&scratch);
        }
        om_packed_destroy(packed);
        compare(t, &call, tolerance);
        assert_int_equal(memcmp(results[0], results[1], bytes), 0);
    }
    free(results[0]);
    free(results[1]);
}

void trial_check(trial *t, om_kernel *kernel, double tolerance)
{
    if (!t->pool)
        assert_int_equal(om_pool_create(3, &t->pool, NULL), OM_OK);
    double largest = 0;
    for (int64_t i = 0, count = om_type_count(&t->out); i < count; i++)
        largest = isfinite(t->expected[i]) ? fmax(largest, fabs(t->expected[i])) : largest;
    tolerance *= 1 + largest;

    om_call call = {t->kind, &t->attr, t->in, t->n_in, {t->out, NULL}, .sgemm = t->sgemm};
    check_each_isa(t, call, kernel, NULL, tolerance);
    if (t->kind == OM_MATMUL || t->kind == OM_LINEAR || t->kind == OM_CONV || t->kind == OM_CONV_TRANSPOSE) {
        om_epilogue epilogue = {0};
        om_tensor operands[2];
        random_epilogue(t, &call, &epilogue, operands);
        check_each_isa(t, call, NULL, &epilogue, tolerance);
        free(operands[0].data);
        free(operands[1].data);
    }
    while (t->n_in > 0)
        free(t->in[--t->n_in].data);
    free(t->expected);
    t->attr = (om_attrs){0};
}

void trial_free(trial *t)
{
    om_pool_destroy(t->pool);
}
