/* Matrix products: blocking for the caches, and sharing among threads.
 *
 * A block of B stays in the second-level cache while each strip of A, in the first, sweeps across it. */
#include "kernels/dense/product.h"

#include <string.h>

enum {
    BLOCK_DEPTH = 256,
    PACKED_DEPTH = 768, /* a block that costs nothing to pack may be narrow, and so deep */
    MOST_DEPTH = 4096,  /* a longer sum would lose precision */
    BLOCK_ROWS = 1024,
    ROWS_TO_REPAY_PACKING = 32,
    STREAMED_DEPTH = 16, /* rows of B that are read in place at once: as many as the processor can prefetch */
    FEW_FOR_DOTS = 4,
    CACHE_LINE_BYTES = 64
};

typedef struct range {
    int64_t begin, end;
} range;

static bool is_plain_b(const om_product *p)
{
    return !p->b_packed && !p->window && !p->codes;
}

/* With one strip, each element of B is used once, so copying it into panels would only cost. */
static bool reads_in_place(const om_product *p)
{
    return p->rows <= OM_STRIP && is_plain_b(p) && p->b.column == 1;
}

static bool uses_dots(const om_product *p)
{
    return p->rows <= FEW_FOR_DOTS && is_plain_b(p) && p->b.row == 1 && !p->a_packed && p->a.column == 1;
}

/* A matrix times a vector would fill one lane of each tile. Its transpose is one row, which suits dot products. */
static bool is_better_transposed(const om_product *p)
{
    return p->columns == 1 && p->c_row == 1 && p->depth >= p->inner->lanes && !p->a_packed && p->a.column == 1 &&
           is_plain_b(p) && p->b.row == 1;
}

/* Where the taps of a window read one line of pixels at different offsets, the rows of B overlap, so the line is copied
 * once instead of being unfolded for each tap. Gives the most columns in such a block, or 0. */
static int64_t overlapping_columns(const om_product *p)
{
    int64_t lead;
    const int64_t shift = p->window ? om_window_shift(p->window, &lead) : 0;
    if (shift == 0 || shift > OM_MAX_PANEL || (!p->a_packed && p->rows >= OM_STRIP))
        return 0;
    const int64_t taps = p->window->taps, lines = OM_MIN(p->depth, BLOCK_DEPTH) / taps + 2;
    const int64_t room = (OM_PRODUCT_WORK - BLOCK_DEPTH) / lines - (taps - 1) * shift - OM_MAX_LANES;
    return OM_MIN(OM_MAX(room, 0) / OM_MAX_PANEL * OM_MAX_PANEL, OM_MAX_BLOCK_COLUMNS);
}

static void copy_lines(const om_product *p, int64_t k, int64_t column, float *work, om_strip *s)
{
    const om_window_geometry *w = p->window;
    int64_t lead = 0;
    const int64_t shift = om_window_shift(w, &lead), first = column - lead;
    const int64_t pitch = om_round_up(om_round_up(s->columns, OM_MAX_LANES) + (w->taps - 1) * shift, OM_MAX_LANES);
    const int64_t begin = OM_MIN(OM_MAX(-first, 0), pitch), end = OM_MAX(OM_MIN(w->in_count - first, pitch), begin);
    int32_t *offsets = (void *)work;
    float *lines = work + BLOCK_DEPTH, *line = lines;
    for (int64_t row = 0, tap = k % w->taps, channel = k / w->taps; row < s->depth; tap = 0, channel++, line += pitch) {
        if (end - begin < pitch)
            memset(line, 0, (size_t)pitch * sizeof *line);
        if (begin < end) {
            const float *from = p->b.data + (channel * w->in_count + first + begin);
            for (int64_t i = 0; i < end - begin; i += CACHE_LINE_BYTES / sizeof *line) /* the next channel's */
                __builtin_prefetch((const void *)((uintptr_t)(from + i) + (uintptr_t)w->in_count * sizeof *line));
            memcpy(line + begin, from, (size_t)(end - begin) * sizeof *line);
        }
        for (; tap < w->taps && row < s->depth; tap++)
            offsets[row++] = (int32_t)(line - lines + tap * shift);
    }
    s->b = lines;
    s->b_panel = p->inner->panel;
    s->b_offsets = offsets;
}

static int64_t block_depth(const om_product *p)
{
    if (uses_dots(p))
        return p->depth;
    if (reads_in_place(p))
        return STREAMED_DEPTH;
    int64_t most = !p->b_packed ? BLOCK_DEPTH : p->rows > OM_STRIP ? PACKED_DEPTH : MOST_DEPTH;
    return om_divide_up(p->depth, om_divide_up(p->depth, most));
}

static int64_t block_columns(const om_product *p)
{
    if (reads_in_place(p))
        return OM_MAX_BLOCK_COLUMNS;
    const int64_t overlapping = overlapping_columns(p);
    if (overlapping > 0)
        return overlapping;
    const int64_t panel = p->inner->panel, depth = OM_MIN(p->depth, p->b_packed ? PACKED_DEPTH : BLOCK_DEPTH);
    return OM_MIN(OM_MAX(OM_PRODUCT_WORK / OM_MAX(depth, 1) / panel, 1) * panel, OM_MAX_BLOCK_COLUMNS);
}

/* Points the strip at a block of B, which it packs first if need be. */
static void find_block(const om_product *p, int64_t k, int64_t column, float *work, om_strip *s)
{
    const int64_t panel = p->inner->panel;
    s->b_row = panel;
    if (p->b_packed) {
        s->b = p->b.data + column * p->depth + k * panel;
        s->b_panel = p->depth * panel;
        return;
    }
    s->b = work;
    s->b_panel = s->depth * panel;
    if (p->codes) {
        for (int64_t j = 0; j < s->columns; j += panel)
            p->loops->expand(work + j * s->depth, panel, p->codes, k, s->depth, column + j);
        return;
    }
    if (overlapping_columns(p)) {
        copy_lines(p, k, column, work, s);
        return;
    }
    if (p->window) {
        p->inner->unfold(work, p->window, p->b.data, k, s->depth, column, s->columns);
        return;
    }
    om_matrix b = {p->b.data + k * p->b.row + column * p->b.column, p->b.row, p->b.column};
    if (uses_dots(p)) {
        s->b = b.data;
        s->b_panel = b.column;
    } else if (reads_in_place(p) && s->columns % p->inner->lanes == 0) {
        s->b = b.data;
        s->b_row = b.row;
        s->b_panel = panel;
    } else {
        p->inner->pack(work, s->b_panel, b, s->depth, s->columns);
    }
}

static om_matrix find_strip(const om_product *p, int64_t row, int64_t k)
{
    if (p->a_packed)
        return (om_matrix){p->a.data + row * p->depth + k * OM_STRIP, 1, OM_STRIP};
    return (om_matrix){p->a.data + row * p->a.row + k * p->a.column, p->a.row, p->a.column};
}

/* A packed weight comes from main memory. If it is A, each strip asks for the next. */
static om_lookahead look_ahead_in_a(const om_product *p, const om_strip *s)
{
    const uintptr_t share =
        (uintptr_t)om_divide_up(OM_STRIP * sizeof(float), om_divide_up(s->columns, p->inner->panel));
    return (om_lookahead){(uintptr_t)(OM_STRIP * p->depth) * sizeof(float), share * (uintptr_t)s->depth, share};
}

/* If it is B, each strip asks for its share of the next block. */
static om_lookahead look_ahead_in_b(const om_product *p, const om_strip *s, int64_t k, int64_t strips)
{
    const int64_t row = p->inner->panel * (int64_t)sizeof(float);
    int64_t next = k + s->depth < p->depth ? s->depth : om_divide_up(s->columns, p->inner->panel) * p->depth - k;
    return (om_lookahead){(uintptr_t)s->b + (uintptr_t)(next * row), (uintptr_t)(p->depth * row),
                          (uintptr_t)OM_MIN(om_divide_up(row, strips), CACHE_LINE_BYTES)};
}

/* The first operand of the epilogue that is as large as the result, from where C starts; or NULL. */
static const float *find_companion(const om_product *p)
{
    for (int i = 0; p->epilogue && i < p->epilogue->count; i++) {
        const om_step *step = &p->epilogue->step[i];
        if (step->stride[2] == 1 && step->stride[1] == p->c_row)
            return step->operand + p->batch * step->stride[0] + p->first_row * p->c_row;
    }
    return NULL;
}

static void finish_rows(const om_product *p, int64_t row, int64_t rows, range columns, int done)
{
    om_patch patch = {.data = p->c + row * p->c_row + columns.begin,
                      .lines = rows,
                      .width = columns.end - columns.begin,
                      .pitch = p->c_row,
                      .at = {p->batch, p->first_row + row, columns.begin},
                      .done = done};
    if (p->epilogue && p->epilogue->count > done)
        p->inner->finish(p->epilogue, &patch);
}

/* The last block in depth. Dot products have no other. */
static void multiply_and_finish(const om_product *p, om_strip *s, int64_t row, range columns)
{
    const om_ending ending =
        om_ending_at(s->rows == OM_STRIP ? p->epilogue : NULL, p->batch, p->first_row + row, columns.begin);
    s->ending = ending.steps > 0 ? &ending : NULL;
    (uses_dots(p) ? p->inner->multiply_by_dots : p->inner->multiply)(s);
    s->ending = NULL;
    finish_rows(p, row, s->rows, columns, ending.steps);
}

/* `rows` starts at a strip, and `columns` at a panel and is at most block_columns() wide. */
static void multiply_block(const om_product *p, range rows, range columns, float *work)
{
    om_strip s = {.c_row = p->c_row, .columns = columns.end - columns.begin};
    if (p->depth == 0) {
        for (int64_t row = rows.begin; row < rows.end; row++)
            memset(p->c + row * p->c_row + columns.begin, 0, (size_t)s.columns * sizeof(float));
        finish_rows(p, rows.begin, rows.end - rows.begin, columns, 0);
        return;
    }
    if (is_better_transposed(p)) {
        s = (om_strip){.a = {p->b.data, p->depth, 1},
                       .b = p->a.data + rows.begin * p->a.row,
                       .b_panel = p->a.row,
                       .c = p->c + rows.begin,
                       .rows = 1,
                       .columns = rows.end - rows.begin,
                       .depth = p->depth};
        p->inner->multiply_by_dots(&s);
        finish_rows(p, rows.begin, s.columns, columns, 0);
        return;
    }
    const int64_t step = block_depth(p), strips = om_divide_up(rows.end - rows.begin, OM_STRIP);
    for (int64_t k = 0; k < p->depth; k += step) {
        s.depth = OM_MIN(step, p->depth - k);
        s.accumulate = k > 0;
        find_block(p, k, columns.begin, work, &s);
        const om_lookahead ahead =
            p->b_packed && !p->a_packed ? look_ahead_in_b(p, &s, k, strips) : look_ahead_in_a(p, &s);
        const float *companion = k + step >= p->depth ? find_companion(p) : NULL;
        for (int64_t strip = 0; strip < strips; strip++) {
            int64_t row = rows.begin + strip * OM_STRIP;
            s.rows = OM_MIN(OM_STRIP, rows.end - row);
            s.a = find_strip(p, row, k);
            s.c = p->c + row * p->c_row + columns.begin;
            s.ahead = ahead;
            s.ahead.address +=
                p->b_packed && !p->a_packed ? (uintptr_t)(strip * s.depth) * ahead.step : (uintptr_t)s.a.data;
            s.companion = companion ? companion + (s.c - p->c) : NULL;
            if (k + step >= p->depth)
                multiply_and_finish(p, &s, row, columns);
            else
                p->inner->multiply(&s);
        }
    }
}

void om_multiply(const om_product *p, float *work)
{
    const int64_t step = block_columns(p);
    for (int64_t column = 0; column < p->columns; column += step)
        multiply_block(p, (range){0, p->rows}, (range){column, OM_MIN(column + step, p->columns)}, work);
}

typedef struct batch {
    const om_product *first;
    om_product_locator *locate;
    const void *context;
    int64_t row_parts, column_parts;
    float *work;
} batch;

static range part(int64_t size, int64_t unit, int64_t parts, int64_t index)
{
    return (range){om_part_start(size, unit, parts, index), om_part_start(size, unit, parts, index + 1)};
}

static void multiply_parts(void *context, int64_t begin, int64_t end, int thread)
{
    const batch *job = context;
    for (int64_t task = begin; task < end; task++) {
        om_product p = *job->first;
        job->locate(job->context, task / job->column_parts / job->row_parts, &p);
        range rows = part(p.rows, OM_STRIP, job->row_parts, task / job->column_parts % job->row_parts);
        range columns = part(p.columns, p.inner->panel, job->column_parts, task % job->column_parts);
        multiply_block(&p, rows, columns, job->work + thread * OM_PRODUCT_WORK);
    }
}

/* Cuts the longer side of the blocks again until the threads have equal shares. */
static void cut(batch *job, int64_t count, int threads)
{
    const om_product *p = job->first;
    job->row_parts = om_divide_up(p->rows, BLOCK_ROWS);
    job->column_parts = om_divide_up(p->columns, block_columns(p));
    while (om_is_lopsided(count * job->row_parts * job->column_parts, threads)) {
        int64_t rows = p->rows / (job->row_parts + 1), columns = p->columns / (job->column_parts + 1);
        if (columns >= p->inner->panel && 2 * columns >= rows)
            job->column_parts++;
        else if (rows >= OM_STRIP)
            job->row_parts++;
        else
            break;
    }
    /* Parts are whole panels, so 196 columns come as 128 and 68. With one part each, threads would wait. */
    const int64_t widest = om_round_up(om_divide_up(p->columns, job->column_parts), p->inner->panel);
    if (job->column_parts > 1 && count * job->row_parts * job->column_parts == threads &&
        8 * widest * job->column_parts > 9 * p->columns && p->rows / job->row_parts >= 2 * ROWS_TO_REPAY_PACKING)
        job->row_parts *= 2;
}

bool om_suits_sgemm(const om_call *call, int64_t rows, int64_t columns, int64_t depth)
{
    return call->sgemm && OM_MIN(rows, OM_MIN(columns, depth)) >= 16 && rows * columns >= (1 << 20) / depth;
}

static void finish_strips(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const om_product *p = context;
    for (int64_t row = begin; row < end; row++)
        finish_rows(p, row, 1, (range){0, p->columns}, 0);
}

static void call_sgemm(const om_call *call, const om_product *p)
{
    call->sgemm(OM_CBLAS_ROW_MAJOR, p->a.column == 1 ? OM_CBLAS_AS_IT_IS : OM_CBLAS_TRANSPOSED,
                p->b.column == 1 ? OM_CBLAS_AS_IT_IS : OM_CBLAS_TRANSPOSED, (int)p->rows, (int)p->columns,
                (int)p->depth, 1, p->a.data, (int)OM_MAX(p->a.row, p->a.column), p->b.data,
                (int)OM_MAX(p->b.row, p->b.column), 0, p->c, (int)p->c_row);
}

static om_status expand_for_sgemm(const om_call *call, const om_product *p)
{
    enum { SLAB = OM_MAX_BLOCK_COLUMNS };
    float *slab = om_scratch_get(call->scratch, (size_t)p->depth * SLAB * sizeof *slab);
    if (!slab)
        return om_no_memory(call->error);
    om_product part = *p;
    part.b = (om_matrix){slab, SLAB, 1};
    for (int64_t column = 0; column < p->columns; column += SLAB) {
        part.columns = OM_MIN(SLAB, p->columns - column);
        part.c = p->c + column;
        for (int64_t j = 0; j < part.columns; j += p->inner->panel)
            p->loops->expand(slab + j, SLAB, p->codes, 0, p->depth, column + j);
        call_sgemm(call, &part);
    }
    return OM_OK;
}

static om_status multiply_by_sgemm(const om_call *call, om_product *p)
{
    if (p->codes)
        OM_TRY(expand_for_sgemm(call, p));
    else
        call_sgemm(call, p);
    if (p->epilogue && p->epilogue->count > 0)
        om_parallel_for(call->pool, p->rows, om_divide_up(1 << 15, p->columns), finish_strips, p);
    return OM_OK;
}

om_status om_multiply_batch(const om_call *call, const om_product *first, int64_t count, om_product_locator *locate,
                            const void *context)
{
    bool plain = !first->a_packed && !first->b_packed && !first->window;
    if (plain && om_suits_sgemm(call, first->rows, first->columns, first->depth)) {
        for (int64_t i = 0; i < count; i++) {
            om_product p = *first;
            locate(context, i, &p);
            OM_TRY(multiply_by_sgemm(call, &p));
        }
        return OM_OK;
    }

    /* A lone row takes as long as a strip: the time goes into reading B. */
    double work = (double)(count * OM_MAX(first->rows, OM_STRIP) * first->columns) * (double)first->depth;
    om_pool *pool = om_pool_for(call, work);
    batch job = {.first = first, .locate = locate, .context = context};
    job.work = om_scratch_get(call->scratch, (size_t)(om_pool_threads(pool) * OM_PRODUCT_WORK) * sizeof(float));
    if (!job.work)
        return om_no_memory(call->error);
    cut(&job, count, om_pool_threads(pool));
    om_parallel_for(pool, count * job.row_parts * job.column_parts, 1, multiply_parts, &job);
    return OM_OK;
}
