/* A packed weight of 4-bit or 8-bit codes, and the inner loops that read it.
 *
 * Processors multiply four pairs of bytes and add the products into each 32-bit lane. So a panel holds a word for each
 * column, with four codes that follow each other in depth, then the next word of each, and so on. Four-bit codes come
 * eight to a word: four in the low halves of the bytes, and the next four in the high halves. */
#ifndef OM_KERNELS_QUANTISED_CODES_H
#define OM_KERNELS_QUANTISED_CODES_H

#include "kernels/dense/inner.h"

/* Activations are signed bytes. The instructions want the other operand unsigned on x86, and signed on Arm. */
#ifdef __x86_64__
#define OM_LOWEST_BYTE_CODE 0
#else
#define OM_LOWEST_BYTE_CODE (-128)
#endif

/* A weight is (code - zero) * scale. Each array is [panels, its own count, panel], and padded with zeros. */
typedef struct om_codes {
    int bits;
    int64_t words;
    int64_t block, scales, zeros; /* a scale serves `block` codes; there are as many zeros, or one */
    uint32_t *word;
    float *scale, *zero;
    int32_t *total; /* one: the sum of code - zero, where there is one block */
} om_codes;

/* Columns [column, column + columns) of C = A B, where A is bytes and B has one block of eight-bit codes. */
typedef struct om_byte_strip {
    const om_codes *b;
    const uint32_t *a[OM_STRIP]; /* word k of row i is a[i][offsets[k]] */
    const int32_t *offsets;
    int32_t totals[OM_STRIP]; /* of each row's bytes */
    int32_t zero;             /* A stands for (byte - zero) * step */
    float step;
    int64_t rows, column, columns;
    float *c; /* at `column` */
    int64_t c_row;
    uintptr_t ahead; /* how many bytes beyond each word of B to prefetch */
} om_byte_strip;

/* Floats are multiplied by codes in integers too, as three signed bytes each: the digits of a 24-bit number. */
enum { OM_DIGITS = 3, OM_LONGEST_DIGIT_RUN = 128 };

/* Floats that share a scale. */
typedef struct om_digit_run {
    float unit;
    float totals[OM_DIGITS];
} om_digit_run;

/* A row of floats, cut into runs of `run`, which is a multiple of a word and divides a block. */
typedef struct om_digits {
    int64_t run, pitch;
    int8_t *digit; /* [OM_DIGITS, pitch], with OM_MAX_LANES to spare in each */
    om_digit_run *runs;
} om_digits;

typedef struct om_code_loops {
    /* Writes x * gain + zero, rounded, as signed bytes, and gives their sum. */
    int32_t (*to_bytes)(int8_t *to, const float *x, int64_t count, float gain, int32_t zero);
    /* The same for up to four rows that are `pitch` apart, as a word for each column. Adds each sum to `totals`. */
    void (*to_words)(uint32_t *to, int32_t *totals, const float *x, int64_t pitch, int64_t rows, int64_t count,
                     float gain, int32_t zero);
    void (*multiply_bytes)(const om_byte_strip *strip);

    /* False if an element is infinite or NaN, or a run is too near either end of float32's range. */
    bool (*to_digits)(const om_digits *to, const float *x, int64_t count);
    /* One row of C, at `column`. */
    void (*multiply_digits)(float *c, const om_digits *a, const om_codes *b, int64_t column, int64_t columns);

    /* Rows [row, row + depth) of the panel at `column`, as floats. */
    void (*expand)(float *to, int64_t to_row, const om_codes *b, int64_t row, int64_t depth, int64_t column);
} om_code_loops;

OM_DECLARE_PER_ISA(om_code_loops, om_code_loops);
extern const om_code_loops om_code_loops_dot;

/* Their panel is that of om_inner_for(isa). */
static inline const om_code_loops *om_code_loops_for(om_isa isa)
{
    return om_isa_choose(isa) == OM_ISA_DOT ? &om_code_loops_dot : OM_FOR_ISA(om_code_loops, isa);
}

#endif
