/* Loop nests, and the one strided copy. */
#include "kernels/walk.h"

#include <string.h>

#include "kernels/simd.h"

enum {
    TILE = 32,      /* the side of a square that is transposed within the first-level cache */
    SHORT_ROW = 8,  /* a row that does not repay a loop of its own */
    PIECE = 1 << 13 /* elements in a tile that is not square */
};

void om_walk_add(om_walk *walk, int64_t size, int64_t from, int64_t to)
{
    if (size == 1)
        return;
    om_loop *last = walk->depth > 0 ? &walk->loop[walk->depth - 1] : NULL;
    if (last && last->from == size * from && last->to == size * to)
        *last = (om_loop){last->size * size, from, to};
    else
        walk->loop[walk->depth++] = (om_loop){size, from, to};
}

om_loop om_walk_pop(om_walk *walk)
{
    return walk->depth > 0 ? walk->loop[--walk->depth] : (om_loop){1, 1, 1};
}

int64_t om_walk_count(const om_walk *walk)
{
    int64_t count = 1;
    for (int i = 0; i < walk->depth; i++)
        count *= walk->loop[i].size;
    return count;
}

void om_walk_seek(const om_walk *walk, int64_t index, om_cursor *cursor)
{
    cursor->from = cursor->to = 0;
    for (int i = walk->depth - 1; i >= 0; i--) {
        const om_loop *loop = &walk->loop[i];
        int64_t above = index < loop->size ? 0 : index / loop->size;
        cursor->at[i] = index - above * loop->size;
        cursor->from += cursor->at[i] * loop->from;
        cursor->to += cursor->at[i] * loop->to;
        index = above;
    }
}

int64_t om_span(const om_type *type, int begin, int end)
{
    uint64_t product = 1;
    for (int i = begin; i < end; i++)
        product *= (uint64_t)type->dim[i];
    return (int64_t)product;
}

om_split om_split_at(const om_type *type, int axis)
{
    return (om_split){om_span(type, 0, axis), type->dim[axis], om_span(type, axis + 1, type->rank)};
}

void om_view_broadcast(om_view *view, const om_type *x, const om_type *out)
{
    view->first = 0;
    view->walk.depth = 0;
    for (int i = 0; i < out->rank; i++) {
        int axis = i - (out->rank - x->rank);
        int64_t from = axis < 0 || x->dim[axis] == 1 ? 0 : om_span(x, axis + 1, x->rank);
        om_walk_add(&view->walk, out->dim[i], from, om_span(out, i + 1, out->rank));
    }
}

/* Inlined with a constant width, each memcpy is one move. */
OM_INLINE void move(char *to, const char *from, om_loop loop, int64_t width)
{
    if (loop.from == 0 && loop.to == 1) {
        char element[sizeof(int64_t)];
        memcpy(element, from, (size_t)width);
        for (int64_t i = 0; i < loop.size; i++)
            memcpy(to + i * width, element, (size_t)width);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < loop.size; i++)
        memcpy(to + i * loop.to * width, from + i * loop.from * width, (size_t)width);
}

void om_copy_loop(void *to, const void *from, om_loop loop, size_t width)
{
    if (loop.from == 1 && loop.to == 1 && loop.size > 2)
        memcpy(to, from, (size_t)loop.size * width);
    else if (width == 4)
        move(to, from, loop, 4);
    else if (width == 2)
        move(to, from, loop, 2);
    else if (width == 8)
        move(to, from, loop, 8);
    else
        move(to, from, loop, 1);
}

/* Transposes a 4 by 4 square of 4-byte elements. */
static inline void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step)
{
    om_uvec a, b, c, d;
    memcpy(&a, from, sizeof a);
    memcpy(&b, from + from_step, sizeof b);
    memcpy(&c, from + 2 * from_step, sizeof c);
    memcpy(&d, from + 3 * from_step, sizeof d);
    const om_uvec ab0 = OM_SHUFFLE(a, b, 0, 4, 1, 5), ab1 = OM_SHUFFLE(a, b, 2, 6, 3, 7);
    const om_uvec cd0 = OM_SHUFFLE(c, d, 0, 4, 1, 5), cd1 = OM_SHUFFLE(c, d, 2, 6, 3, 7);
    const om_uvec rows[] = {OM_SHUFFLE(ab0, cd0, 0, 1, 4, 5), OM_SHUFFLE(ab0, cd0, 2, 3, 6, 7),
                            OM_SHUFFLE(ab1, cd1, 0, 1, 4, 5), OM_SHUFFLE(ab1, cd1, 2, 3, 6, 7)};
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; i++)
        memcpy(to + i * to_step, &rows[i], sizeof a);
}

/* Through a copy, since lines that are a power of two apart push each other out of the cache. */
static void transpose_tile(char *to, const char *from, om_loop rows, om_loop columns)
{
    uint32_t tile[TILE][TILE];
    for (int64_t c = 0; c < columns.size; c++) {
        const char *line = from + c * columns.from * 4;
        for (int64_t r = 0; r <= TILE; r += 16) /* that of the next tile, which the processor does not foresee */
            __builtin_prefetch((const void *)((uintptr_t)line + (uintptr_t)(TILE * columns.from + r) * 4), 0, 2);
        memcpy(tile[c], line, sizeof tile[c]);
    }
    for (int64_t r = 0; r < rows.size; r += 4)
        for (int64_t c = 0; c < columns.size; c += 4)
            transpose_square(to + (r * rows.to + c) * 4, rows.to * 4, (const char *)&tile[c][r], sizeof tile[c]);
}

static void copy_tile(char *to, const char *from, om_loop rows, om_loop columns, int64_t width)
{
    if (width == 4 && rows.from == 1 && columns.to == 1 && rows.size % 4 == 0 && columns.size % 4 == 0) {
        if (rows.size == TILE && columns.size <= TILE) {
            transpose_tile(to, from, rows, columns);
            return;
        }
        for (int64_t r = 0; r < rows.size; r += 4)
            for (int64_t c = 0; c < columns.size; c += 4)
                transpose_square(to + (r * rows.to + c) * 4, rows.to * 4, from + (c * columns.from + r) * 4,
                                 columns.from * 4);
        return;
    }
    bool by_columns = columns.size < SHORT_ROW && rows.size > columns.size;
    om_loop outer = by_columns ? columns : rows, inner = by_columns ? rows : columns;
    for (int64_t i = 0; i < outer.size; i++)
        om_copy_loop(to + i * outer.to * width, from + i * outer.from * width, inner, (size_t)width);
}

/* A copy as planes of `rows` by `columns`, cut into tiles, which are the items of work. */
typedef struct tiling {
    char *to;
    const char *from;
    int64_t width;
    om_walk planes;
    om_loop rows, columns;
    int64_t tile_rows, tile_columns, down, across;
} tiling;

static void copy_tiles(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const tiling *t = context;
    om_cursor plane;
    om_walk_seek(&t->planes, begin / (t->down * t->across), &plane);
    int64_t r = begin / t->across % t->down * t->tile_rows, c = begin % t->across * t->tile_columns;
    for (int64_t i = begin; i < end; i++) {
        om_loop rows = t->rows, columns = t->columns;
        rows.size = OM_MIN(t->tile_rows, rows.size - r);
        columns.size = OM_MIN(t->tile_columns, columns.size - c);
        copy_tile(t->to + (plane.to + r * rows.to + c * columns.to) * t->width,
                  t->from + (plane.from + r * rows.from + c * columns.from) * t->width, rows, columns, t->width);
        c += columns.size;
        if (c < t->columns.size)
            continue;
        c = 0;
        r += rows.size;
        if (r < t->rows.size)
            continue;
        r = 0;
        om_walk_next(&t->planes, &plane);
    }
}

/* Makes the loop that reads neighbouring elements the innermost, if there is one. */
static bool sink_contiguous_loop(om_walk *walk)
{
    for (int i = 0; i < walk->depth; i++) {
        om_loop loop = walk->loop[i];
        if (loop.from != 1)
            continue;
        memmove(&walk->loop[i], &walk->loop[i + 1], (size_t)(walk->depth - 1 - i) * sizeof loop);
        walk->loop[walk->depth - 1] = loop;
        return true;
    }
    return false;
}

void om_copy_walk(void *to, const void *from, const om_walk *walk, size_t width, om_pool *pool)
{
    tiling t = {.to = to, .from = from, .width = (int64_t)width, .planes = *walk};
    t.columns = om_walk_pop(&t.planes);
    bool transposes = t.columns.from > 1 && sink_contiguous_loop(&t.planes);
    t.rows = om_walk_pop(&t.planes);
    if (t.rows.size <= 0 || t.columns.size <= 0)
        return;

    int64_t area = transposes || t.columns.size < SHORT_ROW ? TILE * TILE : PIECE;
    int64_t widest = transposes ? (t.rows.size < SHORT_ROW ? SHORT_ROW * TILE : TILE) : PIECE;
    t.tile_columns = OM_MIN(t.columns.size, widest);
    t.tile_rows = OM_MIN(t.rows.size, OM_MAX(area / t.tile_columns, 1));
    t.down = (t.rows.size + t.tile_rows - 1) / t.tile_rows;
    t.across = (t.columns.size + t.tile_columns - 1) / t.tile_columns;
    om_parallel_for(pool, om_walk_count(&t.planes) * t.down * t.across, om_grain(t.tile_rows * t.tile_columns),
                    copy_tiles, &t);
}
