/* The template of om_code_loops. */
#include <math.h>

#include "kernels/quantised/dot_simd.h"

/* Bytes by bytes. */

/* NaN gives some byte, as it does when it is quantised. */
OM_INLINE om_uvec nearest_bytes(om_vec x, float gain, int32_t zero)
{
    const om_vec rounder = om_vec_splat(0x1.8p23F); /* adding it leaves a rounded integer in the low bits */
    return byte_of((om_uvec)om_vec_fma(x, om_vec_splat(gain), rounder) + (uint32_t)zero, 0, true);
}

static int32_t to_bytes(int8_t *to, const float *x, int64_t count, float gain, int32_t zero)
{
    om_uvec total = {0};
    for (int64_t i = 0; i < count; i += OM_LANES) {
        om_uvec bytes = nearest_bytes(load_up_to(x + i, count - i), gain, zero);
        if (count - i >= OM_LANES) {
            om_vec_store_bytes(to + i, bytes, OM_LANES);
            total += bytes;
        } else {
            om_vec_store_bytes(to + i, bytes, (int)(count - i));
            total += bytes & (om_uvec)(om_vec_iota() < (int32_t)(count - i));
        }
    }
    return (int32_t)om_vec_sum(as_floats(total));
}

static void to_words(uint32_t *to, int32_t *totals, const float *x, int64_t pitch, int64_t rows, int64_t count,
                     float gain, int32_t zero)
{
    for (int64_t i = 0; i < count; i += OM_LANES) {
        om_uvec words = {0}, total = (om_uvec)load_up_to((const float *)totals + i, count - i);
        for (int row = 0; row < rows; row++) {
            om_uvec bytes = nearest_bytes(load_up_to(x + row * pitch + i, count - i), gain, zero);
            words |= (bytes & 0xFF) << 8 * row;
            total += bytes;
        }
        store_up_to((float *)to + i, (om_vec)words, count - i);
        store_up_to((float *)totals + i, (om_vec)total, count - i);
    }
}

/* Where a column's entries start in an array that has `count` for each. */
OM_INLINE uint64_t place_of(uint64_t column, uint64_t count)
{
    return column / PANEL * count * PANEL + column % PANEL;
}

/* `rows` and `vectors` are constants wherever this is inlined, so the sums stay in registers. */
OM_INLINE void multiply_byte_tile(const om_byte_strip *s, int64_t first, int rows, int vectors)
{
    const om_codes *b = s->b;
    const int64_t column = s->column + first, words = b->words;
    const uint32_t *word = b->word + place_of(column, words);
    om_uvec sum[OM_STRIP][PANEL_VECTORS] = {{{0}}};
    for (int64_t k = 0; k < words; k++, word += PANEL) {
        __builtin_prefetch((const void *)((uintptr_t)word + s->ahead), 0, 2);
        om_uvec right[PANEL_VECTORS];
#pragma GCC unroll 4
        for (int64_t j = 0; j < vectors; j++)
            right[j] = load_words(word + j * OM_LANES);
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            om_uvec left = splat_word(s->a[i] + s->offsets[k]);
#pragma GCC unroll 4
            for (int j = 0; j < vectors; j++)
                sum[i][j] = add_dots(sum[i][j], right[j], left);
        }
    }

#pragma GCC unroll 4
    for (int64_t j = 0; j < vectors; j++) {
        const int64_t at = column + j * OM_LANES, count = s->column + s->columns - at;
        const om_uvec zero = (om_uvec) __builtin_convertvector(om_vec_load(b->zero + at), om_ivec);
        const om_uvec shared = load_words(b->total + at) * (uint32_t)s->zero;
        const om_vec scale = om_vec_load(b->scale + at) * s->step;
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            om_uvec exact = sum[i][j] - shared - zero * (uint32_t)s->totals[i];
            store_up_to(s->c + i * s->c_row + first + j * OM_LANES, as_floats(exact) * scale, count);
        }
    }
}

OM_INLINE void multiply_byte_rows(const om_byte_strip *s, int rows)
{
    for (int64_t done = 0; done < s->columns; done += PANEL) {
        const int64_t vectors = om_divide_up(s->columns - done, OM_LANES);
        if (vectors >= PANEL_VECTORS)
            multiply_byte_tile(s, done, rows, PANEL_VECTORS);
        else if (vectors == 1)
            multiply_byte_tile(s, done, rows, 1);
        else if (vectors == 2)
            multiply_byte_tile(s, done, rows, 2);
        else
            multiply_byte_tile(s, done, rows, PANEL_VECTORS - 1);
    }
}

/* Other numbers of rows are made of these, which keeps the copies of multiply_byte_tile few. */
static void multiply_bytes(const om_byte_strip *strip)
{
    om_byte_strip s = *strip;
    for (int done; s.rows > 0; s.rows -= done) {
        if (s.rows == OM_STRIP)
            multiply_byte_rows(&s, done = OM_STRIP);
        else if (s.rows >= 3)
            multiply_byte_rows(&s, done = 3);
        else
            multiply_byte_rows(&s, done = 1);
        for (int i = done; i < s.rows; i++) {
            s.a[i - done] = s.a[i];
            s.totals[i - done] = s.totals[i];
        }
        s.c += s.rows > done ? done * s.c_row : 0;
    }
}

/* Floats by codes. */

static bool run_to_digits(const om_digits *to, int64_t first, om_digit_run *run, const float *x, int64_t count)
{
    om_vec sizes = {0}, faults = {0};
    for (int64_t i = 0; i < count; i += OM_LANES) {
        om_vec v = load_up_to(x + i, count - i);
        sizes = om_vec_at_least(sizes, om_vec_abs(v));
        faults += v * 0;
    }
    float largest = om_vec_largest(sizes);
    largest = largest == 0 ? 1 : largest;
    if (om_vec_sum(faults) != 0 || largest < 0x1p-60F || largest > 0x1p60F)
        return false;

    /* A power of two, so that scaling is exact. Three signed digits reach 0x7F7F7F, a little less than 2^23. */
    const om_vec unit = (om_vec)((om_uvec)om_vec_splat(largest * 0x1.02p-22F) & 0x7F800000), gain = 1 / unit;
    om_uvec totals[OM_DIGITS] = {{0}};
    for (int64_t i = 0; i < count; i += OM_LANES) {
        om_vec v = load_up_to(x + i, count - i) * gain;
        om_ivec whole = __builtin_convertvector(om_vec_copy_sign(om_vec_abs(v) + 0x1p23F - 0x1p23F, v), om_ivec);
        om_uvec digits = ((om_uvec)whole + 0x808080) ^ 0x808080;
#pragma GCC unroll 3
        for (int d = 0; d < OM_DIGITS; d++) {
            om_vec_store_bytes(to->digit + d * to->pitch + first + i, digits >> 8 * d, OM_LANES);
            totals[d] += byte_of(digits, d, true);
        }
    }
    run->unit = unit[0];
    for (int d = 0; d < OM_DIGITS; d++)
        run->totals[d] = om_vec_sum(as_floats(totals[d]));
    return true;
}

static bool to_digits(const om_digits *to, const float *x, int64_t count)
{
    for (int d = 0; d < OM_DIGITS; d++) /* for the rest of the last word */
        memset(to->digit + d * to->pitch + count, 0, OM_MAX_LANES);
    om_digit_run *run = to->runs;
    for (int64_t first = 0; first < count; first += to->run)
        if (!run_to_digits(to, first, run++, x + first, OM_MIN(to->run, count - first)))
            return false;
    return true;
}

/* The sums over words [first, last) of a panel. `bits` is a constant wherever this is inlined. */
OM_INLINE void sum_digits(om_uvec sum[OM_DIGITS][PANEL_VECTORS], const om_digits *a, const uint32_t *word,
                          int64_t first, int64_t last, int bits)
{
    enum { AHEAD = 1024 }; /* words; the processor's own prefetching stops at each page */
    for (int64_t k = first; k < last; k++) {
        const int8_t *digit = a->digit + k * (32 / bits);
#pragma GCC unroll 4
        for (int64_t j = 0; j < PANEL_VECTORS; j++) {
            if (j * OM_LANES % CACHE_LINE == 0)
                prefetch_at((const float *)word, k * PANEL + j * OM_LANES + AHEAD);
            const om_uvec codes = load_words(word + k * PANEL + j * OM_LANES);
#pragma GCC unroll 3
            for (int d = 0; d < OM_DIGITS; d++) {
                const om_uvec left = splat_word(digit + d * a->pitch);
                sum[d][j] = bits == 8 ? add_dots(sum[d][j], codes, left)
                                      : add_nibble_dots(sum[d][j], codes, left, splat_word(digit + d * a->pitch + 4));
            }
        }
    }
}

OM_INLINE void multiply_digit_panel(float *c, const om_digits *a, const om_codes *b, int64_t column, int64_t columns,
                                    int bits)
{
    const uint32_t *word = b->word + column * b->words;
    const float *scale = b->scale + column * b->scales, *zero = b->zero + column * b->zeros;
    const int64_t run_words = a->run / (32 / bits);
    const om_digit_run *run = a->runs;
    om_vec result[PANEL_VECTORS] = {{0}};
    for (int64_t k = 0, in_block = 0; k < b->words; k += run_words, in_block += a->run, run++) {
        if (in_block == b->block) {
            in_block = 0;
            scale += PANEL;
            zero += b->zeros > 1 ? PANEL : 0;
        }
        om_uvec sum[OM_DIGITS][PANEL_VECTORS] = {{{0}}};
        sum_digits(sum, a, word, k, OM_MIN(k + run_words, b->words), bits);
#pragma GCC unroll 4
        for (int64_t j = 0; j < PANEL_VECTORS; j++) {
            prefetch_at(scale, (int64_t)8 * PANEL + j * OM_LANES);
            om_vec whole = {0};
#pragma GCC unroll 3
            for (int d = OM_DIGITS - 1; d >= 0; d--) {
                /* Exact, since a run is short. */
                om_vec part = as_floats(sum[d][j]) - om_vec_load(zero + j * OM_LANES) * run->totals[d];
                whole = d == OM_DIGITS - 1 ? part : om_vec_fma(whole, om_vec_splat(256), part);
            }
            result[j] = om_vec_fma(whole * run->unit, om_vec_load(scale + j * OM_LANES), result[j]);
        }
    }
#pragma GCC unroll 4
    for (int64_t j = 0; j < PANEL_VECTORS; j++)
        if (j * OM_LANES < columns)
            store_up_to(c + j * OM_LANES, result[j], columns - j * OM_LANES);
}

static void multiply_digits(float *c, const om_digits *a, const om_codes *b, int64_t column, int64_t columns)
{
    for (int64_t done = 0; done < columns; done += PANEL) {
        if (b->bits == 4)
            multiply_digit_panel(c + done, a, b, column + done, columns - done, 4);
        else
            multiply_digit_panel(c + done, a, b, column + done, columns - done, 8);
    }
}

/* Rows of one block. */
OM_INLINE void expand_block(float *to, int64_t to_row, const om_codes *b, uint64_t row, uint64_t end, int64_t column,
                            int bits)
{
    const int64_t block = (int64_t)row / b->block;
    const uint32_t *word = b->word + column * b->words;
    om_vec scale[PANEL_VECTORS], zero[PANEL_VECTORS];
    memcpy(scale, b->scale + column * b->scales + block * PANEL, sizeof scale);
    memcpy(zero, b->zero + column * b->zeros + (b->zeros > 1 ? block * PANEL : 0), sizeof zero);
    for (uint64_t k = row; k < end; k++, to += to_row) {
        prefetch_at((const float *)word, (int64_t)(k * PANEL / (32 / bits)) + 1024);
#pragma GCC unroll 4
        for (int64_t j = 0; j < PANEL_VECTORS; j++) {
            om_uvec codes = load_words(word + k / (32 / bits) * PANEL + j * OM_LANES);
            codes = bits == 8 ? byte_of(codes, (int)(k % 4), OM_LOWEST_BYTE_CODE < 0)
                              : codes >> (uint32_t)(k % 4 * 8 + (k & 4)) & 0xF;
            om_vec_store(to + j * OM_LANES, (as_floats(codes) - zero[j]) * scale[j]);
        }
    }
}

static void expand(float *to, int64_t to_row, const om_codes *b, int64_t row, int64_t depth, int64_t column)
{
    for (int64_t k = row, end; k < row + depth; k = end) {
        end = OM_MIN((k / b->block + 1) * b->block, row + depth);
        if (b->bits == 4)
            expand_block(to + (k - row) * to_row, to_row, b, k, end, column, 4);
        else
            expand_block(to + (k - row) * to_row, to_row, b, k, end, column, 8);
    }
}

const om_code_loops OM_PER_ISA(om_code_loops) = {
    .to_bytes = to_bytes,
    .to_words = to_words,
    .multiply_bytes = multiply_bytes,
    .to_digits = to_digits,
    .multiply_digits = multiply_digits,
    .expand = expand,
};
