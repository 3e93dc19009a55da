/* The template of om_float_rows; see simd.h. */
#include <math.h>

#include "kernels/rows.h"
#include "kernels/simd_series.h"

/* Runs the statement for each vector of `count` elements, with `i` at its first and `n` lanes in use. The statement
 * is compiled twice, so that `n` is a constant in the main loop. */
#define EACH_VECTOR(count, ...)                          \
    do {                                                 \
        int64_t i = 0;                                   \
        for (; i + OM_LANES <= (count); i += OM_LANES) { \
            const int n = OM_LANES;                      \
            __VA_ARGS__;                                 \
        }                                                \
        if (i < (count)) {                               \
            const int n = (int)((count)-i);              \
            __VA_ARGS__;                                 \
        }                                                \
    } while (0)

/* A sum stays in float32 for this many elements. */
enum { SUM_BLOCK = 64 * OM_LANES };

OM_INLINE om_vec load(const float *from, int n)
{
    return n == OM_LANES ? om_vec_load(from) : om_vec_load_part(from, n);
}

OM_INLINE void store(float *to, om_vec v, int n)
{
    if (n == OM_LANES)
        om_vec_store(to, v);
    else
        om_vec_store_part(to, v, n);
}

/* `v` in the first `n` lanes, and `filler` in the rest. */
OM_INLINE om_vec keep(om_vec v, int n, float filler)
{
    return n == OM_LANES ? v : om_vec_select(om_vec_iota() < n, v, om_vec_splat(filler));
}

/* Lets one loop serve a row and a single element: the element is spread over `spare`, which is read each time. */
OM_INLINE const float *spread(om_row row, float *spare)
{
    if (row.step != 0)
        return row.data;
    int32_t bits = 0;
    memcpy(&bits, row.data, sizeof bits);
    om_vec_store(spare, (om_vec)((om_ivec){0} + bits));
    return spare;
}

/* Adding 2^23 pushes the fraction out of a float, and anything larger has none. */
OM_INLINE om_vec nearest(om_vec x)
{
    om_vec size = om_vec_abs(x);
    return om_vec_select(size < 0x1p23F, om_vec_copy_sign(size + 0x1p23F - 0x1p23F, x), x);
}

OM_INLINE om_vec round_down(om_vec x)
{
    om_vec near = nearest(x);
    return om_vec_select(near > x, near - 1, near);
}

OM_INLINE om_vec sign(om_vec x)
{
    om_vec one = om_vec_splat(1);
    return om_vec_select(x > 0, one, om_vec_select(x < 0, -one, om_vec_abs(x)));
}

#define MAP(kind, formula)                                                          \
    case kind:                                                                      \
        EACH_VECTOR(count, om_vec x = load(in + i, n); store(out + i, formula, n)); \
        return true

static bool map(om_kind kind, const om_attrs *attr, float *out, const float *in, int64_t count)
{
    float alpha = (float)attr->alpha, beta = (float)attr->beta;
    om_gelu_mode mode = (om_gelu_mode)attr->mode;
    switch (kind) {
#define ACTIVATION(kind) MAP(kind, om_vec_activation(kind, x, alpha, beta, mode));
        OM_EACH_ACTIVATION(ACTIVATION)
#undef ACTIVATION
        MAP(OM_ABS, om_vec_abs(x));
        MAP(OM_CEIL, -round_down(-x));
        MAP(OM_COS, om_vec_sine(x, 1));
        MAP(OM_ERF, om_vec_erf(x));
        MAP(OM_EXP, om_vec_exp(x));
        MAP(OM_FLOOR, round_down(x));
        MAP(OM_LOG, om_vec_log(x));
        MAP(OM_ROUND, nearest(x));
        MAP(OM_RSQRT, 1 / om_vec_sqrt(x));
        MAP(OM_SIGN, sign(x));
        MAP(OM_SIN, om_vec_sine(x, 0));
        MAP(OM_SQRT, om_vec_sqrt(x));
    default:
        return false;
    }
}

/* The powers that models use: squares for norms, cubes for GELU. */
static bool fixed_power(float *out, const float *in, float exponent, int64_t count)
{
    switch (exponent == 2 || exponent == 3 ? (int)exponent : 0) {
        MAP(2, x * x);
        MAP(3, x * x * x);
    default:
        return false;
    }
}

#define ZIP(kind, statement)                                                                                   \
    case kind:                                                                                                 \
        EACH_VECTOR(count, om_vec x = load(a + i * a_step, n); om_vec y = load(b + i * b_step, n); statement); \
        return true
#define ARITHMETIC(kind, formula) ZIP(kind, store((float *)out + i, formula, n))
#define COMPARISON(kind, formula) ZIP(kind, om_vec_store_bytes((uint8_t *)out + i, (om_uvec)(formula)&1, n))

static bool zip(om_kind kind, void *out, const om_row *in, int64_t count)
{
    float spare[2][OM_LANES];
    const float *a = spread(in[0], spare[0]), *b = spread(in[1], spare[1]);
    int64_t a_step = in[0].step, b_step = in[1].step;
    switch (kind) {
        ARITHMETIC(OM_ADD, x + y);
        ARITHMETIC(OM_SUB, x - y);
        ARITHMETIC(OM_MUL, x * y);
        ARITHMETIC(OM_REAL_DIV, x / y);
        ARITHMETIC(OM_MAXIMUM, om_vec_max(x, y));
        ARITHMETIC(OM_MINIMUM, om_vec_min(x, y));
        COMPARISON(OM_EQUAL, x == y);
        COMPARISON(OM_NOT_EQUAL, x != y);
        COMPARISON(OM_LESS, x < y);
        COMPARISON(OM_LESS_EQUAL, x <= y);
        COMPARISON(OM_GREATER, x > y);
        COMPARISON(OM_GREATER_EQUAL, x >= y);
    case OM_POW:
        if (a_step == 0 || b_step == 1 || !fixed_power(out, a, *b, count))
            for (int64_t i = 0; i < count; i++)
                ((float *)out)[i] = powf(a[i * a_step], b[i * b_step]);
        return true;
    default:
        return false;
    }
}

/* Through bytes, since the elements may be integers. */
OM_INLINE om_vec load_bits(const void *from, int n)
{
    om_vec v = {0};
    memcpy(&v, from, (size_t)n * sizeof(float));
    return v;
}

OM_INLINE void store_bits(void *to, om_vec v, int n)
{
    memcpy(to, &v, (size_t)n * sizeof(float));
}

OM_INLINE om_ivec load_truths(const uint8_t *from, int n)
{
    return om_vec_load_bytes(from, n) != 0;
}

static void select_lanes(void *out, const om_row *in, int64_t count)
{
    float spare[2][OM_LANES];
    uint8_t spare_cond[OM_LANES];
    const float *a = spread(in[1], spare[0]), *b = spread(in[2], spare[1]);
    const uint8_t *cond = in[0].data;
    int64_t cond_step = in[0].step, a_step = in[1].step, b_step = in[2].step;
    if (cond_step == 0)
        cond = memset(spare_cond, *cond, sizeof spare_cond);
    EACH_VECTOR(count, {
        om_ivec mask = load_truths(cond + i * cond_step, n);
        om_vec chosen = om_vec_select(mask, load_bits(a + i * a_step, n), load_bits(b + i * b_step, n));
        store_bits((float *)out + i, chosen, n);
    });
}

#define ZIP_INT32(kind, statement)                                                 \
    case kind:                                                                     \
        EACH_VECTOR(count, om_ivec x = (om_ivec)load_bits(a + i * a_step, n);      \
                    om_ivec y = (om_ivec)load_bits(b + i * b_step, n); statement); \
        return true
#define INT32_ARITHMETIC(kind, formula) ZIP_INT32(kind, store_bits((float *)out + i, (om_vec)(formula), n))
#define INT32_COMPARISON(kind, formula) ZIP_INT32(kind, om_vec_store_bytes((uint8_t *)out + i, (om_uvec)(formula)&1, n))

static bool zip_int32(om_kind kind, void *out, const om_row *in, int64_t count)
{
    float spare[2][OM_LANES];
    const float *a = spread(in[0], spare[0]), *b = spread(in[1], spare[1]);
    int64_t a_step = in[0].step, b_step = in[1].step;
    switch (kind) {
        INT32_ARITHMETIC(OM_ADD, (om_uvec)x + (om_uvec)y);
        INT32_ARITHMETIC(OM_SUB, (om_uvec)x - (om_uvec)y);
        INT32_ARITHMETIC(OM_MUL, (om_uvec)x * (om_uvec)y);
        INT32_ARITHMETIC(OM_MAXIMUM, om_vec_select(x > y, (om_vec)x, (om_vec)y));
        INT32_ARITHMETIC(OM_MINIMUM, om_vec_select(x < y, (om_vec)x, (om_vec)y));
        INT32_COMPARISON(OM_EQUAL, x == y);
        INT32_COMPARISON(OM_NOT_EQUAL, x != y);
        INT32_COMPARISON(OM_LESS, x < y);
        INT32_COMPARISON(OM_GREATER, x > y);
    default:
        return false;
    }
}

/* False, with nothing done, if int32 cannot hold an element. */
static bool truncate_floats(int32_t *out, const float *x, int64_t count)
{
    om_ivec unfit = {0};
    EACH_VECTOR(count, unfit |= ~(om_vec_abs(load(x + i, n)) < 0x1p31F));
    if (om_vec_any(unfit))
        return false;
    EACH_VECTOR(count, store_bits(out + i, (om_vec) __builtin_convertvector(load(x + i, n), om_ivec), n));
    return true;
}

static bool cast(om_dtype dtype, void *out, om_row x, int64_t count)
{
    if (x.dtype == OM_F32 && dtype == OM_I32)
        return truncate_floats(out, x.data, count);
    if (x.dtype == OM_I32 && dtype == OM_F32) {
        const int32_t *from = x.data;
        EACH_VECTOR(count,
                    store((float *)out + i, __builtin_convertvector((om_ivec)load_bits(from + i, n), om_vec), n));
        return true;
    }
    if (dtype == OM_F32 && (x.dtype == OM_U8 || x.dtype == OM_I8)) {
        const int32_t sign = x.dtype == OM_I8 ? 0x80 : 0;
        EACH_VECTOR(count, {
            om_ivec whole = ((om_ivec)om_vec_load_bytes((const uint8_t *)x.data + i, n) ^ sign) - sign;
            store((float *)out + i, __builtin_convertvector(whole, om_vec), n);
        });
        return true;
    }
    if (x.dtype != OM_BOOL || (dtype != OM_I32 && dtype != OM_F32))
        return false;
    const om_ivec one = dtype == OM_F32 ? (om_ivec)om_vec_splat(1) : (om_ivec){0} + 1;
    EACH_VECTOR(count, store_bits((float *)out + i, (om_vec)(load_truths((const uint8_t *)x.data + i, n) & one), n));
    return true;
}

static void widen_row(float *out, const uint16_t *x, int64_t count)
{
    EACH_VECTOR(count, {
        om_hvec halves = {0};
        memcpy(&halves, x + i, (size_t)n * sizeof *x);
        store(out + i, om_vec_from_half(halves), n);
    });
}

static void narrow(uint16_t *out, const float *x, int64_t count)
{
    EACH_VECTOR(count, {
        om_hvec halves = om_vec_to_half(load(x + i, n));
        memcpy(out + i, &halves, (size_t)n * sizeof *out);
    });
}

static void round_half(float *out, const float *x, int64_t count)
{
    EACH_VECTOR(count, store(out + i, om_vec_round_half(load(x + i, n)), n));
}

static double sum(const float *x, int64_t count)
{
    double total = 0;
    for (; count > 0; count -= SUM_BLOCK, x += count > 0 ? SUM_BLOCK : 0) {
        /* The two sums take turns, so that an addition need not wait for the last. */
        om_vec current = {0}, other = {0};
        EACH_VECTOR(OM_MIN(count, SUM_BLOCK), {
            om_vec next = current + load(x + i, n);
            current = other;
            other = next;
        });
        total += om_vec_sum(current + other);
    }
    return total;
}

/* The largest or the smallest, or NaN if there is one. Four vectors take turns, so that none waits for the last. */
OM_INLINE float extreme(const float *x, int64_t count, bool largest)
{
    const om_vec worst = om_vec_splat(largest ? -INFINITY : INFINITY);
    om_vec best[4] = {worst, worst, worst, worst};
    om_ivec nan = {0};
    int64_t done = 0;
    for (; done + 4 * OM_LANES <= count; done += (int64_t)4 * OM_LANES) {
        om_vec sum = {0};
#pragma GCC unroll 4
        for (int64_t k = 0; k < 4; k++) {
            om_vec v = om_vec_load(x + done + k * OM_LANES);
            best[k] = largest ? om_vec_at_least(best[k], v) : om_vec_at_most(best[k], v);
            sum = k ? sum + om_vec_abs(v) : om_vec_abs(v);
        }
        nan |= om_vec_is_nan(sum);
    }
    const float direction = largest ? 1 : -1;
    om_vec top = best[0] * direction;
    for (int k = 1; k < 4; k++)
        top = om_vec_at_least(top, best[k] * direction);
    EACH_VECTOR(count - done, {
        om_vec v = keep(load(x + done + i, n) * direction, n, -INFINITY);
        top = om_vec_at_least(top, v);
        nan |= om_vec_is_nan(v);
    });
    return om_vec_any(nan) ? NAN : om_vec_largest(top) * direction;
}

static double fold(om_kind kind, const float *x, int64_t count)
{
    if (kind == OM_ADD)
        return sum(x, count);
    return kind == OM_MAXIMUM ? extreme(x, count, true) : extreme(x, count, false);
}

static void softmax_row(float *out, const float *x, int64_t count)
{
    float top = extreme(x, count, true);
    EACH_VECTOR(count, store(out + i, om_vec_exp(keep(load(x + i, n) - top, n, 0)), n));
    float scale = (float)(1 / sum(out, count));
    EACH_VECTOR(count, store(out + i, load(out + i, n) * scale, n));
}

OM_INLINE void softmax_strip(float *out, const float *x, int64_t rows, int64_t stride, int n)
{
    om_vec top = om_vec_splat(-INFINITY), total = {0}, lost = {0};
    for (int64_t r = 0; r < rows; r++)
        top = om_vec_at_least(top, load(x + r * stride, n));
    for (int64_t r = 0; r < rows; r++) {
        om_vec e = om_vec_exp(load(x + r * stride, n) - top);
        store(out + r * stride, e, n);
        om_vec term = e - lost, next = total + term; /* Kahan's sum */
        lost = next - total - term;
        total = next;
    }
    om_vec scale = 1 / total;
    for (int64_t r = 0; r < rows; r++)
        store(out + r * stride, load(out + r * stride, n) * scale, n);
}

static void softmax_columns(float *out, const float *x, int64_t rows, int64_t columns, int64_t stride)
{
    EACH_VECTOR(columns, softmax_strip(out + i, x + i, rows, stride, n));
}

/* Two passes. The second also measures the error of the first, so a large mean costs no accuracy. */
static om_moments moments(const float *x, int64_t count, double epsilon)
{
    float mean = (float)(sum(x, count) / (double)count);
    double residue = 0, square = 0;
    for (int64_t done = 0; done < count; done += SUM_BLOCK) {
        om_vec first = {0}, second = {0};
        EACH_VECTOR(OM_MIN(count - done, SUM_BLOCK), {
            om_vec d = keep(load(x + done + i, n) - mean, n, 0);
            first += d;
            second = om_vec_fma(d, d, second);
        });
        residue += om_vec_sum(first);
        square += om_vec_sum(second);
    }
    residue /= (double)count;
    double variance = square / (double)count - residue * residue;
    return (om_moments){mean, (float)residue, (float)(1 / sqrt((variance < 0 ? 0 : variance) + epsilon)), 0};
}

static void normalise(float *out, const float *x, int64_t count, om_moments m, const float *gamma, const float *beta)
{
    EACH_VECTOR(count, {
        om_vec scale = gamma ? load(gamma + i, n) * m.scale : om_vec_splat(m.scale);
        om_vec shift = beta ? load(beta + i, n) : om_vec_splat(m.shift);
        store(out + i, om_vec_fma(load(x + i, n) - m.mean - m.residue, scale, shift), n);
    });
}

const om_float_rows OM_PER_ISA(om_float_rows) = {
    .map = map,
    .zip = zip,
    .zip_int32 = zip_int32,
    .cast = cast,
    .select = select_lanes,
    .widen = widen_row,
    .narrow = narrow,
    .round_half = round_half,
    .fold = fold,
    .softmax = softmax_row,
    .softmax_columns = softmax_columns,
    .moments = moments,
    .normalise = normalise,
};
