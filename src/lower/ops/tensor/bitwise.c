/* Operators on bits. Core ML has none, so they become arithmetic with powers of two, which floor division makes right
 * for negative numbers too. */
#include "ir/range.h"
#include "lower/lowering.h"

enum { NOT, AND, OR, XOR, SHIFT_LEFT, SHIFT_RIGHT };
enum { EXACT_BITS = 24, BITS_AT_ONCE = 32 };

static int width_of(om_dtype dtype)
{
    return 8 * (int)om_dtype_size(dtype);
}

static uint64_t combine(int operation, bool is_signed, uint64_t x, uint64_t y)
{
    if (operation == SHIFT_RIGHT && is_signed && x >> 63)
        return ~combine(operation, false, ~x, y);
    if (operation >= SHIFT_LEFT)
        return y >= 64 ? 0 : operation == SHIFT_LEFT ? x << y : x >> y;
    return operation == AND ? x & y : operation == OR ? x | y : x ^ y;
}

/* For all 64 bits. It pins whatever sizes the operands come from. */
static om_value folded(om_graph *g, const om_node *n, int operation, om_sizes sizes)
{
    om_ints shape = om_pin_all(sizes);
    om_value x = om_broadcast(g, om_known_input(g, n, 0), shape);
    const int64_t *left = om_force_ints(g, x);
    const int64_t *right = om_force_ints(g, om_broadcast(g, om_known_input(g, n, 1), shape));
    int64_t *result = OM_GRAPH_NEW(g, int64_t, om_count(x));
    if (!left || !right || !result)
        return x;
    for (int64_t i = 0; i < om_count(x); i++)
        result[i] =
            (int64_t)combine(operation, om_dtype_in(om_dtype_of(x), OM_SIGNED), (uint64_t)left[i], (uint64_t)right[i]);
    return om_const_ints(g, om_dtype_of(x), shape, result);
}

/* 1, 2, 4, ... */
static om_value powers_of_two(om_graph *g, om_dtype dtype, int count)
{
    int64_t powers[BITS_AT_ONCE + 1];
    for (int i = 0; i < count; i++)
        powers[i] = (int64_t)1 << i;
    return om_const_ints(g, dtype, OM_INTS(count), powers);
}

/* The bits of x that are not copies of its sign, however it comes out. */
static int significant_bits(om_graph *g, om_value x)
{
    om_range range = om_range_of(g, x);
    int bits = 1;
    while (bits < 64 && (range.high >= ldexp(1, bits) || range.low < -ldexp(1, bits)))
        bits++;
    return bits;
}

static om_value bits_of(om_graph *g, om_value x, om_value powers)
{
    return om_floor_mod(g, om_binary(g, OM_FLOOR_DIV, om_unsqueeze(g, x, -1), powers), om_like(g, x, 2));
}

/* x & y in int64, where y has this many significant bits. */
static om_value common_bits(om_graph *g, om_value x, om_value y, int bits)
{
    double mask;
    if (om_is_single(y) && om_is_splat(g, y, &mask) && mask > 0) {
        int64_t lowest = (int64_t)mask & -(int64_t)mask, span = (int64_t)mask / lowest + 1;
        if (!(span & (span - 1))) { /* one run of ones */
            om_value unit = om_fill(g, OM_I64, om_sizes_of(y), (double)lowest);
            return om_mul(g, om_floor_mod(g, om_binary(g, OM_FLOOR_DIV, x, unit), om_like(g, x, (double)span)), unit);
        }
    }
    om_value powers = powers_of_two(g, OM_I64, bits);
    om_value low =
        om_reduce(g, OM_REDUCE_SUM, om_mul(g, bits_of(g, x, powers), om_mul(g, bits_of(g, y, powers), powers)),
                  OM_INTS(-1), false);
    if (om_range_of(g, y).low >= 0)
        return low;
    om_value high = om_times(g, om_binary_scalar(g, OM_FLOOR_DIV, x, ldexp(1, bits)), ldexp(1, bits));
    return om_add(g, low, om_zero_unless(g, om_binary_scalar(g, OM_LESS, y, 0), high));
}

/* NULL unless one operand has few bits. */
static om_value masked(om_graph *g, int operation, om_value first, om_value second)
{
    int bits[] = {significant_bits(g, first), significant_bits(g, second)};
    bool swap = first->known != second->known ? first->known : bits[0] < bits[1];
    om_value x = om_cast(g, swap ? second : first, OM_I64), y = om_cast(g, swap ? first : second, OM_I64);
    if (bits[!swap] > BITS_AT_ONCE)
        return NULL;
    om_value common = common_bits(g, x, y, bits[!swap]);
    om_value result =
        operation == AND ? common : om_sub(g, om_add(g, x, y), om_times(g, common, operation == OR ? 1 : 2));
    if (om_dtype_in(om_dtype_of(first), OM_UNSIGNED) && om_dtype_of(first) != OM_U64)
        result = om_binary_scalar(g, OM_MAXIMUM, result, 0); /* which it is, though its range does not show it */
    return om_cast(g, result, om_dtype_of(first));
}

/* The bits take an axis, for which a tensor of the greatest rank has no room. */
static om_value masked_flat(om_graph *g, int operation, om_value first, om_value second, om_sizes shape)
{
    const om_sizes flat = OM_SIZES(om_sizes_product(shape));
    om_value result = masked(g, operation, om_reshape(g, om_broadcast(g, first, shape), flat),
                             om_reshape(g, om_broadcast(g, second, shape), flat));
    return result ? om_reshape(g, result, shape) : NULL;
}

/* A count that is negative or beyond the width shifts all bits out. */
static om_value shifted(om_graph *g, int operation, om_value x, om_value count)
{
    om_dtype dtype = om_dtype_of(x), wide = dtype == OM_U64 ? OM_U64 : OM_I64;
    count = om_cast(g, om_binary_scalar(g, OM_MINIMUM, count, width_of(dtype)), OM_I64);
    count = om_select(g, om_binary_scalar(g, OM_LESS, count, 0), om_like(g, count, width_of(dtype)), count);
    x = om_cast(g, x, wide);
    for (int most = (int)fmin(om_range_of(g, count).high, width_of(dtype)), done = 0; done <= most;
         done += BITS_AT_ONCE) {
        int now = OM_MIN(most - done, BITS_AT_ONCE);
        om_value factor =
            om_gather(g, powers_of_two(g, wide, now + 1), om_clip(g, om_plus(g, count, -done), 0, now), 0);
        x = om_binary(g, operation == SHIFT_LEFT ? OM_MUL : OM_FLOOR_DIV, x, factor);
    }
    return om_cast(g, x, dtype);
}

static void lower_bitwise(om_graph *g, const om_node *n)
{
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    int operation = n->variant + (n->variant == SHIFT_LEFT ? om_attr_choice(g, n, "direction", directions) : 0);
    om_value x = om_input(g, n, 0), y = om_input(g, n, 1), result = NULL;
    om_sizes shape;
    if (!OM_REQUIRE(g, om_dtype_of(x) == om_dtype_of(y) && om_broadcast_sizes(om_sizes_of(x), om_sizes_of(y), &shape),
                    "%s and %s must have one dtype, and broadcast", om_value_spell(x).text, om_value_spell(y).text))
        return;
    if (!x->known || !y->known)
        result = operation >= SHIFT_LEFT      ? shifted(g, operation, x, y)
                 : shape.count == OM_MAX_RANK ? masked_flat(g, operation, x, y, shape)
                                              : masked(g, operation, x, y);
    om_set_output(g, n, 0, result ? result : folded(g, n, operation, shape));
}

static void lower_not(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_sub(g, om_const_ints(g, om_dtype_of(x), (om_ints){0}, &(int64_t){-1}), x));
}

static const om_refusal *unless_arithmetic(const om_node *n)
{
    static const om_refusal refusal = {
        "Core ML has no bitwise arithmetic, and these operands have too many bits to spell it out",
        "use constant masks and shifts below 24 bits, or types of 8 or 16 bits"};
    bool shifts = n->variant == SHIFT_LEFT;
    double count;
    if (om_dtype_size(om_onnx_dtype(om_input_elem_type(n, 0))) <= sizeof(int16_t))
        return NULL;
    if (shifts && om_initializer_scalar(n, 1, &count) && (count < 0 || count > EXACT_BITS))
        return &refusal;
    bool has_mask = n->variant != NOT && (om_is_fixed_input(n, 1) || (!shifts && om_is_fixed_input(n, 0)));
    return has_mask ? NULL : &refusal;
}

#define BINARY(operation)                                                                                  \
    .lower = lower_bitwise, .variant = (operation), .dtypes = OM_INTEGERS, .must_fold = unless_arithmetic, \
    .inputs = 2, .note = "types of 8 or 16 bits, or a constant operand"

const om_onnx_op om_bitwise_ops[] = {
    {"BitShift", 11, BINARY(SHIFT_LEFT), .attributes = "direction"},
    {"BitwiseAnd", 18, BINARY(AND)},
    {"BitwiseNot", 18, lower_not, NOT, .dtypes = OM_INTEGERS, .must_fold = unless_arithmetic,
     .note = "types of 8 or 16 bits, or where it folds", .inputs = 1},
    {"BitwiseOr", 18, BINARY(OR)},
    {"BitwiseXor", 18, BINARY(XOR)},
    {0},
};
