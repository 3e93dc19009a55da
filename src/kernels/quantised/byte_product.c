/* Products and convolutions of quantised activations and an eight-bit weight, summed exactly in integers.
 *
 * The activations become bytes again first. A matrix keeps its order. An image gets its padding, and becomes a plane of
 * words for each four channels. Then a row of the product is a position of the window, whose words are found through a
 * table of offsets, so nothing is unfolded. */
#include <math.h>
#include <string.h>

#include "kernels/dense/methods.h"
#include "kernels/rows.h"

enum {
    BLOCK_WORDS = 1 << 16, /* of the weight, to stay in the second-level cache */
    BLOCK_COLUMNS = 256,
    BAND_ROWS = 8 * OM_STRIP, /* of an image's result, which are transposed together */
    BLOCK_ROWS = 8 * BAND_ROWS
};

typedef struct byte_product {
    const om_call *call;
    const om_inner *inner;
    const om_code_loops *loops;
    const om_epilogue *epilogue;
    om_byte_strip strip; /* what all strips have in common */
    int64_t items, rows, columns;
    const om_window_geometry *window; /* NULL for a matrix */
    int64_t padded[3], pixels;        /* of a plane */
    int64_t item_words;
    uint32_t *words;
    int32_t *totals; /* of each row of a matrix, or each pixel of an image */
    float *bands;    /* one for each thread */
    int64_t row_parts, column_parts;
} byte_product;

static void narrow_rows(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const byte_product *p = context;
    const om_tensor *x = &p->call->in[0];
    const int64_t depth = x->type.dim[x->type.rank - 1], words = p->strip.b->words;
    for (int64_t row = begin; row < end; row++) {
        p->words[(row + 1) * words - 1] = 0;
        p->totals[row] = p->loops->to_bytes((int8_t *)(p->words + row * words), (const float *)x->data + row * depth,
                                            depth, 1 / p->strip.step, p->strip.zero);
    }
}

/* A task is a line of a padded image, through all its channels. */
static void narrow_lines(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const byte_product *p = context;
    const om_window_geometry *w = p->window;
    const int64_t channels = p->call->in[0].type.dim[1], width = p->padded[2], lines = p->pixels / width;
    for (int64_t task = begin; task < end; task++) {
        const int64_t item = task / lines, line = task % lines;
        const int64_t z = line / p->padded[1] - w->pad[0], y = line % p->padded[1] - w->pad[1];
        const bool inside = z >= 0 && z < w->in[0] && y >= 0 && y < w->in[1];
        const int64_t left = inside ? w->pad[2] : 0, right = inside ? left + w->in[2] : 0;
        int32_t *totals = p->totals + task * width;
        for (int64_t x = 0; x < width; x++)
            totals[x] = x >= left && x < right ? 0 : (int32_t)channels * p->strip.zero;
        for (int64_t channel = 0; channel < channels; channel += 4) {
            const int64_t count = OM_MIN(channels - channel, 4);
            const uint32_t border = 0x01010101U * (uint8_t)p->strip.zero >> 8 * (4 - count);
            uint32_t *to = p->words + item * p->item_words + channel / 4 * p->pixels + line * width;
            for (int64_t x = 0; x < left; x++)
                to[x] = border;
            for (int64_t x = right; x < width; x++)
                to[x] = border;
            const int64_t from = (item * channels + channel) * w->in_count + (z * w->in[1] + y) * w->in[2];
            if (inside)
                p->loops->to_words(to + left, totals + left, om_floats_of(&p->call->in[0]) + from, w->in_count, count,
                                   w->in[2], 1 / p->strip.step, p->strip.zero);
        }
    }
}

static void find_windows(const byte_product *p, int64_t item, int64_t row, om_byte_strip *s)
{
    const om_window_geometry *w = p->window;
    for (int64_t i = 0, x = 0, pixel = 0; i < s->rows; i++, x++, pixel += w->stride[2]) {
        if (i == 0 || x == w->out[2]) {
            const int64_t line = (row + i) / w->out[2];
            x = (row + i) % w->out[2];
            pixel = line / w->out[1] * w->stride[0] * p->padded[1] + line % w->out[1] * w->stride[1];
            pixel = pixel * p->padded[2] + x * w->stride[2];
        }
        s->a[i] = p->words + item * p->item_words + pixel;
        int32_t total = 0;
        for (int64_t tap = 0; tap < w->taps; tap++)
            total += p->totals[item * p->pixels + pixel + s->offsets[tap]];
        s->totals[i] = total;
    }
}

/* Each strip asks for another cache line of each word of the next block. */
static void multiply_strip(const byte_product *p, om_byte_strip *s, int64_t number)
{
    const int64_t words = om_round_up(s->columns, p->inner->panel) * s->b->words + number * 16 % p->inner->panel;
    s->ahead = (uintptr_t)words * sizeof(uint32_t);
    p->loops->multiply_bytes(s);
}

static void multiply_matrix(const byte_product *p, om_byte_strip *s, int64_t begin, int64_t end)
{
    s->c_row = p->columns;
    for (int64_t row = begin; row < end; row += OM_STRIP) {
        s->rows = OM_MIN(OM_STRIP, end - row);
        s->c = (float *)p->call->out.data + row * p->columns + s->column;
        for (int64_t i = 0; i < s->rows; i++) {
            s->a[i] = p->words + (row + i) * s->b->words;
            s->totals[i] = p->totals[row + i];
        }
        multiply_strip(p, s, row / OM_STRIP);
        om_finish_stacked(p->call, p->inner, p->epilogue, row, s->rows, s->column, s->columns);
    }
}

static void multiply_image(const byte_product *p, om_byte_strip *s, int64_t item, int64_t begin, int64_t end,
                           float *band)
{
    float *out = (float *)p->call->out.data + (item * p->columns + s->column) * p->rows;
    s->c_row = om_round_up(s->columns, OM_MAX_LANES);
    for (int64_t first = begin; first < end; first += BAND_ROWS) {
        const int64_t count = OM_MIN(BAND_ROWS, end - first);
        for (int64_t row = 0; row < count; row += OM_STRIP) {
            s->rows = OM_MIN(OM_STRIP, count - row);
            s->c = band + row * s->c_row;
            find_windows(p, item, first + row, s);
            multiply_strip(p, s, row / OM_STRIP);
        }
        p->inner->transpose(out + first, p->rows, band, s->c_row, count, s->columns);
    }
    p->inner->finish(p->epilogue, &(om_patch){out + begin, s->columns, end - begin, p->rows, {item, s->column, begin}});
}

static void multiply_parts(void *context, int64_t begin, int64_t end, int thread)
{
    const byte_product *p = context;
    om_byte_strip s = p->strip;
    for (int64_t task = begin; task < end; task++) {
        const int64_t across = task % p->column_parts, down = task / p->column_parts % p->row_parts;
        const int64_t unit = p->window ? BAND_ROWS : OM_STRIP;
        const int64_t first = om_part_start(p->rows, unit, p->row_parts, down);
        const int64_t last = om_part_start(p->rows, unit, p->row_parts, down + 1);
        s.column = om_part_start(p->columns, p->inner->panel, p->column_parts, across);
        s.columns = om_part_start(p->columns, p->inner->panel, p->column_parts, across + 1) - s.column;
        if (p->window)
            multiply_image(p, &s, task / p->column_parts / p->row_parts, first, last,
                           p->bands + (int64_t)thread * BAND_ROWS * BLOCK_COLUMNS);
        else
            multiply_matrix(p, &s, first, last);
    }
}

static void list_offsets(const byte_product *p, int32_t *offsets)
{
    const om_window_geometry *w = p->window;
    const int64_t taps = w ? w->taps : 1;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t z = w ? tap / w->size[2] / w->size[1] * w->dilation[0] : 0;
        const int64_t y = w ? tap / w->size[2] % w->size[1] * w->dilation[1] : 0;
        offsets[tap] = w ? (int32_t)((z * p->padded[1] + y) * p->padded[2] + tap % w->size[2] * w->dilation[2]) : 0;
    }
    for (int64_t k = taps; k < p->strip.b->words; k++)
        offsets[k] = offsets[k - taps] + (w ? (int32_t)p->pixels : 1);
}

static void cut(byte_product *p, int threads)
{
    const int64_t panel = p->inner->panel, panels = om_divide_up(p->columns, panel);
    const int64_t width = OM_MIN(BLOCK_WORDS / p->strip.b->words, BLOCK_COLUMNS);
    p->row_parts = om_divide_up(p->rows, BLOCK_ROWS);
    p->column_parts = om_divide_up(panels, OM_MAX(width / panel, 1));
    while (om_is_lopsided(p->items * p->row_parts * p->column_parts, threads)) {
        if (p->rows / (p->row_parts + 1) >= BAND_ROWS)
            p->row_parts++;
        else if (p->column_parts < panels)
            p->column_parts++;
        else
            break;
    }
}

/* The lowest activation becomes the lowest byte. */
static int32_t zero_of(const om_call *call)
{
    const om_tensor *x = &call->in[0];
    double lowest = OM_FOR_ISA(om_float_rows, call->isa)->fold(OM_MINIMUM, om_floats_of(x), om_type_count(&x->type));
    for (int64_t i = 0, count = isnan(lowest) ? om_type_count(&x->type) : 0; i < count; i++)
        lowest = fmin(lowest, om_floats_of(x)[i]); /* which passes over NaN */
    return (int32_t)lrint(fmin(-fmin(lowest, 0) / call->input_step, UINT8_MAX)) + INT8_MIN;
}

static int64_t padded_size(const om_window_geometry *w, int i)
{
    return OM_MAX(w->pad[i] + w->in[i], (w->out[i] - 1) * w->stride[i] + (w->size[i] - 1) * w->dilation[i] + 1);
}

static void describe_image(byte_product *p)
{
    const om_window_geometry *w = p->window;
    p->pixels = 1;
    for (int i = 0; i < 3; i++) {
        p->padded[i] = padded_size(w, i);
        p->pixels *= p->padded[i];
    }
    p->items = p->call->out.type.dim[0];
    p->rows = w->out_count;
    p->item_words = p->strip.b->words / w->taps * p->pixels;
}

bool om_suits_byte_conv(const om_call *call)
{
    const om_window_geometry window = om_window_make(call->attr, &call->in[0].type, &call->out.type, &call->in[1].type),
                             *w = &window;
    double pixels = 1;
    for (int i = 0; i < 3; i++)
        pixels *= (double)padded_size(w, i);
    return pixels <= 16 * (double)(w->in_count + w->out_count) + 1024 &&
           pixels * (double)call->in[0].type.dim[1] < INT32_MAX;
}

om_status om_dense_bytes(const om_call *call, const om_window_geometry *window, const om_packed *packed,
                         const om_epilogue *epilogue)
{
    const om_isa isa = (om_isa)packed->layout.isa;
    byte_product p = {call, om_inner_for(isa), om_code_loops_for(isa), epilogue, .window = window};
    p.strip = (om_byte_strip){.b = &packed->codes, .zero = zero_of(call), .step = call->input_step};
    p.columns = packed->layout.outputs;
    p.items = 1;
    p.pixels = p.rows = om_type_count(&call->out.type) / p.columns;
    p.item_words = p.rows * packed->codes.words;
    if (window)
        describe_image(&p);

    om_pool *pool =
        om_pool_for(call, (double)(OM_MAX(p.items * p.rows, OM_STRIP) * p.columns) * (double)packed->codes.words);
    const int64_t bands = window ? (int64_t)om_pool_threads(pool) * BAND_ROWS * BLOCK_COLUMNS : 0;
    p.bands = om_scratch_get(
        call->scratch, (size_t)(bands + p.items * (p.item_words + p.pixels) + packed->codes.words) * sizeof(float));
    if (!p.bands)
        return om_no_memory(call->error);
    p.words = (uint32_t *)(p.bands + bands);
    p.totals = (int32_t *)(p.words + p.items * p.item_words);
    p.strip.offsets = p.totals + p.items * p.pixels;
    list_offsets(&p, p.totals + p.items * p.pixels);

    const int64_t lines = window ? p.items * p.pixels / p.padded[2] : p.rows;
    om_parallel_for(pool, lines, om_divide_up(lines << 13, p.items * p.item_words), window ? narrow_lines : narrow_rows,
                    &p);
    cut(&p, om_pool_threads(pool));
    om_parallel_for(pool, p.items * p.row_parts * p.column_parts, 1, multiply_parts, &p);
    return OM_OK;
}
