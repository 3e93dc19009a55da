/* Sizes that may vary from one call to the next.
 *
 * A size is a number, or an expression over a graph's symbols together with a hint: its value at one example of them.
 * Expressions are kept in a normal form and shared, so equal forms are the same pointer. Where no symbol is involved,
 * all of this is plain arithmetic.
 *
 * There are four ways to ask about a size, and what is built from the answer is right in each case:
 *
 *     om_same, om_surely_*   true only if it holds for all sizes. For rewrites, which may always decline.
 *     om_require_*           for what the model itself demands. Sizes that fail it are no valid input.
 *     om_assume_*            answers from the hint, and records a guard: the graph serves only sizes that agree.
 *     om_pin                 the same for the whole number, which freezes it. om_dim and om_shape do this.
 *
 * A size may be 0. Every function that takes a size also takes an integer, and likewise for lists. */
#ifndef OM_IR_SIZE_H
#define OM_IR_SIZE_H

#include "base/tensor.h"

typedef struct om_expr om_expr;

typedef struct om_size {
    int64_t hint;        /* the size itself if `expr` is NULL. Else only for messages and guesses */
    const om_expr *expr; /* lives as long as its graph */
} om_size;

/* A short list, like om_ints. */
typedef struct om_sizes {
    int count;
    om_size at[OM_MAX_INTS];
} om_sizes;

static inline om_size om_fixed(int64_t size)
{
    return (om_size){size, NULL};
}

static inline om_size om_size_itself(om_size size)
{
    return size;
}

om_sizes om_fixed_sizes(om_ints list);

static inline om_sizes om_sizes_themselves(om_sizes list)
{
    return list;
}

/* clang-format off */
#define OM_SIZE(size) _Generic((size), om_size: om_size_itself, default: om_fixed)(size)
#define OM_AS_SIZES(...) _Generic((__VA_ARGS__), om_sizes: om_sizes_themselves, om_ints: om_fixed_sizes)(__VA_ARGS__)

/* A list of one to eight sizes or integers. */
#define OM_SIZES(...) OM_SIZES_N(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)(__VA_ARGS__)
#define OM_SIZES_N(a, b, c, d, e, f, g, h, n, ...) OM_SIZES_##n
#define OM_SIZES_1(a)                      ((om_sizes){1, {OM_SIZE(a)}})
#define OM_SIZES_2(a, b)                   ((om_sizes){2, {OM_SIZE(a), OM_SIZE(b)}})
#define OM_SIZES_3(a, b, c)                ((om_sizes){3, {OM_SIZE(a), OM_SIZE(b), OM_SIZE(c)}})
#define OM_SIZES_4(a, b, c, d)             ((om_sizes){4, {OM_SIZE(a), OM_SIZE(b), OM_SIZE(c), OM_SIZE(d)}})
#define OM_SIZES_5(a, b, c, d, e)          om_sizes_join(OM_SIZES_4(a, b, c, d), OM_SIZES_1(e))
#define OM_SIZES_6(a, b, c, d, e, f)       om_sizes_join(OM_SIZES_4(a, b, c, d), OM_SIZES_2(e, f))
#define OM_SIZES_7(a, b, c, d, e, f, g)    om_sizes_join(OM_SIZES_4(a, b, c, d), OM_SIZES_3(e, f, g))
#define OM_SIZES_8(a, b, c, d, e, f, g, h) om_sizes_join(OM_SIZES_4(a, b, c, d), OM_SIZES_4(e, f, g, h))
/* clang-format on */

static inline bool om_varies(om_size size)
{
    return size.expr != NULL;
}

/* Arithmetic. Numbers saturate. An expression that grows too long pins its operands instead. */
om_size om_size_add(om_size a, om_size b);
om_size om_size_sub(om_size a, om_size b);
om_size om_size_mul(om_size a, om_size b);
/* These round down and up. The divisor is positive; where it is not, the result is 0. */
om_size om_size_div(om_size a, om_size b);
om_size om_size_ceil_div(om_size a, om_size b);
om_size om_size_mod(om_size a, om_size b);
om_size om_size_min(om_size a, om_size b);
om_size om_size_max(om_size a, om_size b);
/* 1 where a <= b, and else 0. */
om_size om_size_at_most(om_size a, om_size b);
/* Whether `a` is a multiple of `b` whatever the symbols are. `quotient` may be NULL. */
bool om_divides(om_size b, om_size a, om_size *quotient);

/* Bounds over all sizes. They saturate, and need not be tight. */
int64_t om_size_low(om_size size);
int64_t om_size_high(om_size size);

static inline bool om_same(om_size a, om_size b)
{
    return a.expr == b.expr && a.hint == b.hint;
}

bool om_surely_le(om_size a, om_size b);
/* These give the answer at the hints. If a requirement fails there, the caller reports an invalid node. */
bool om_require_eq(om_size a, om_size b);
bool om_require_le(om_size a, om_size b);
bool om_assume_eq(om_size a, om_size b);
bool om_assume_le(om_size a, om_size b);

/* No guard: how the model is meant to be called, which settles a dimension that the user has left open. */
void om_usually_eq(om_size a, om_size b);

int64_t om_pin_expression(om_size size);

static inline int64_t om_pin(om_size size)
{
    return size.expr ? om_pin_expression(size) : size.hint;
}

/* Lists. A full one stays as it is. */
void om_sizes_push(om_sizes *list, om_size size);
om_sizes om_sizes_fill(int count, om_size size);
/* Items [begin, end), clamped to the list. */
om_sizes om_sizes_part(om_sizes list, int begin, int end);
om_sizes om_sizes_join(om_sizes first, om_sizes second);
om_size om_sizes_product(om_sizes list);
/* A bit for each item that varies. */
unsigned om_varying(om_sizes list);
bool om_all_same(om_sizes a, om_sizes b);
bool om_require_all_eq(om_sizes a, om_sizes b);
om_ints om_pin_all(om_sizes list);
om_ints om_hints(om_sizes list);
/* NumPy's rule, as a requirement. Two sizes that both vary must be equal: the guard tells where one might be 1. */
bool om_broadcast_sizes(om_sizes a, om_sizes b, om_sizes *out);
/* The same where the result must be `to`. */
bool om_broadcasts_to(om_sizes from, om_sizes to);

/* For messages: "past + 1", and "[batch,3,(height + 1) / 2]". A division rounds down. */
om_spelling om_size_spell(om_size size);
om_spelling om_sizes_spell(om_sizes list);

/* A function's own definition puts its name in parentheses. */
#define om_size_add(a, b) om_size_add(OM_SIZE(a), OM_SIZE(b))
#define om_size_sub(a, b) om_size_sub(OM_SIZE(a), OM_SIZE(b))
#define om_size_mul(a, b) om_size_mul(OM_SIZE(a), OM_SIZE(b))
#define om_size_div(a, b) om_size_div(OM_SIZE(a), OM_SIZE(b))
#define om_size_ceil_div(a, b) om_size_ceil_div(OM_SIZE(a), OM_SIZE(b))
#define om_size_mod(a, b) om_size_mod(OM_SIZE(a), OM_SIZE(b))
#define om_size_min(a, b) om_size_min(OM_SIZE(a), OM_SIZE(b))
#define om_size_max(a, b) om_size_max(OM_SIZE(a), OM_SIZE(b))
#define om_size_at_most(a, b) om_size_at_most(OM_SIZE(a), OM_SIZE(b))
#define om_divides(b, a, quotient) om_divides(OM_SIZE(b), OM_SIZE(a), quotient)
#define om_same(a, b) om_same(OM_SIZE(a), OM_SIZE(b))
#define om_surely_le(a, b) om_surely_le(OM_SIZE(a), OM_SIZE(b))
#define om_require_eq(a, b) om_require_eq(OM_SIZE(a), OM_SIZE(b))
#define om_require_le(a, b) om_require_le(OM_SIZE(a), OM_SIZE(b))
#define om_assume_eq(a, b) om_assume_eq(OM_SIZE(a), OM_SIZE(b))
#define om_assume_le(a, b) om_assume_le(OM_SIZE(a), OM_SIZE(b))
#define om_sizes_push(list, size) om_sizes_push(list, OM_SIZE(size))
#define om_sizes_fill(count, size) om_sizes_fill(count, OM_SIZE(size))
#define om_sizes_join(first, second) om_sizes_join(OM_AS_SIZES(first), OM_AS_SIZES(second))
#define om_all_same(a, b) om_all_same(OM_AS_SIZES(a), OM_AS_SIZES(b))
#define om_require_all_eq(a, b) om_require_all_eq(OM_AS_SIZES(a), OM_AS_SIZES(b))

#endif
