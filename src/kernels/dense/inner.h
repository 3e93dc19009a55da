/* The inner loops of the dense kernels, of which there is a copy for each instruction set. */
#ifndef OM_KERNELS_DENSE_INNER_H
#define OM_KERNELS_DENSE_INNER_H

#include "kernels/dense.h"
#include "kernels/dense/window.h"

/* A product is computed in tiles: a strip of OM_STRIP rows of A times a panel of om_inner.panel columns of B.
 * Packed, a strip or a panel holds its first element of each row or column, then its second, and so on. */
#define OM_STRIP 6
#define OM_MAX_LANES 16
#define OM_MAX_PANEL 64
#define OM_MAX_BLOCK_COLUMNS 512

static inline int64_t om_divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

static inline int64_t om_round_up(int64_t count, int64_t unit)
{
    return om_divide_up(count, unit) * unit;
}

/* Element (i, j) is data[i * row + j * column]. One of the two strides is 1. */
typedef struct om_matrix {
    const float *data;
    int64_t row, column;
} om_matrix;

/* Memory to prefetch while a strip is computed, a little at a time, since a burst would stall. The tile of panel p
 * asks for address + p * panel + k * step at row k of B. These are only hints, and may point anywhere.
 */
typedef struct om_lookahead {
    uintptr_t address, panel, step;
} om_lookahead;

/* The first steps of most epilogues, which kernels apply to their sums before storing them. Element (i, j) becomes
 * clamp(sum + bias[i * bias_row] + addend[i * addend_row + j], low, high). */
typedef struct om_ending {
    int steps;                  /* how many of the epilogue's this stands for */
    const float *bias, *addend; /* the latter may be NULL */
    int64_t bias_row, addend_row;
    float low, high;
} om_ending;

/* For the part of a result that starts at that place. `epilogue` may be NULL. */
om_ending om_ending_at(const om_epilogue *epilogue, int64_t batch, int64_t row, int64_t column);

/* One strip of a product: C = A B, or C += A B. B's last panel is read in whole vectors. */
typedef struct om_strip {
    om_matrix a;
    const float *b;
    int64_t b_row, b_panel;
    float *c;
    int64_t c_row;
    int64_t rows, columns, depth;
    bool accumulate;
    const om_ending *ending; /* only with OM_STRIP rows; may be NULL */
    om_lookahead ahead;
    /* If set, where each row of B starts, in place of `b_row`. A is then packed, or has fewer than OM_STRIP rows. */
    const int32_t *b_offsets;
    const float *companion; /* laid out like C, and wanted next: it is prefetched too. May be NULL */
} om_strip;

/* Lines of a result, which is seen as [batch, row, column]. */
typedef struct om_patch {
    float *data;
    int64_t lines, width, pitch;
    int64_t at[3];   /* where `data` lies in the result */
    bool within_row; /* the lines are those of an image, which is one row; else each is in the next row */
    int done;        /* steps of the epilogue that it has had already */
} om_patch;

/* A vector of a stencil's results: where its window starts in the padded plane, and where it goes. */
typedef struct om_spot {
    int32_t from, to, count;
} om_spot;

typedef enum { OM_STENCIL_WEIGHTED, OM_STENCIL_SUM, OM_STENCIL_MAX } om_stencil_kind;

/* The commonest weighted windows are slid over this many lines of results at once, which share their loads. */
#define OM_BAND 7

static inline bool om_suits_bands(const om_window_geometry *w)
{
    return w->size[0] == 1 && (w->size[1] == 3 || w->size[1] == 5 || w->size[1] == 7) && w->stride[1] <= 2 &&
           w->dilation[1] == 1 && w->out[1] >= OM_BAND;
}

typedef struct om_stencil {
    om_stencil_kind kind;
    const om_window_geometry *window;
    bool in_bands;       /* each spot is then the top of a band */
    const int32_t *taps; /* offsets in the padded plane */
    const om_spot *spots;
    int64_t n_spots;
    int64_t line, plane; /* the pitches of the padded planes */
} om_stencil;

/* Winograd's F(4x4, 3x3) turns a 6x6 tile of an image into 36 terms, and 36 terms into 4x4 results. */
#define OM_TERMS 36
#define OM_MAX_TILES 64

/* Consecutive tiles of one image, and their terms: term t of each channel starts at terms + t * term_pitch. */
typedef struct om_tiles {
    const om_window_geometry *window;
    int64_t first, count;
    int64_t channels;
    float *terms;
    int64_t term_pitch;
} om_tiles;

/* One step of one sequence of a recurrent layer. The first three rows hold all the gates. */
typedef struct om_cell_step {
    const om_attrs *attr; /* the layer's */
    int64_t size;
    const float *product, *fed, *bias;
    const float *before;
    float *hidden, *cell;
} om_cell_step;

typedef struct om_inner {
    int lanes, panel;

    void (*multiply)(const om_strip *strip);
    /* The same for a B that is not in panels but has contiguous columns, `b_panel` apart. It never accumulates. */
    void (*multiply_by_dots)(const om_strip *strip);
    /* Writes [depth, columns] of `b` as panels that start `panel_pitch` apart, padded with zeros. */
    void (*pack)(float *to, int64_t panel_pitch, om_matrix b, int64_t depth, int64_t columns);
    /* Packs rows [row, row + depth) and columns [column, column + columns) of the matrix that has a row for each
     * channel and tap, and a column for each position of the window. */
    void (*unfold)(float *to, const om_window_geometry *window, const float *image, int64_t row, int64_t depth,
                   int64_t column, int64_t columns);
    /* Copies [rows, columns] of `from`, whose strides may both be above 1. */
    void (*gather)(float *to, int64_t to_row, om_matrix from, int64_t rows, int64_t columns);
    /* Element (i, j) of `from`, which is [rows, columns], becomes element (j, i) of `to`. */
    void (*transpose)(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t rows, int64_t columns);
    void (*widen)(float *to, const void *halves, int64_t count);

    void (*finish)(const om_epilogue *epilogue, const om_patch *patch);
    /* In place, softmax(row * scale + mask). `mask` may be NULL, and `mask_stride` is 0 or 1. */
    void (*softmax)(float *row, int64_t count, float scale, const float *mask, int64_t mask_stride);
    /* Reads whole vectors, so each padded plane has OM_MAX_LANES floats to spare. A plane is a row of the ending. */
    void (*stencil)(const om_stencil *stencil, int64_t planes, const float *padded, const float *weights, float *out,
                    const om_ending *ending);

    /* Writes the hidden state, and updates an LSTM's cell. */
    void (*finish_step)(const om_cell_step *step);
    /* Writes a GRU's state before the step, times its reset gate, to `hidden`. */
    void (*reset_state)(const om_cell_step *step);

    /* Each term of `count` 3x3 filters, a multiple of OM_MAX_LANES, which are given tap by tap. */
    void (*filters_to_terms)(float *terms, const float *taps, int64_t count);
    /* Writes each term as the panels of a [channels, count] matrix. */
    void (*image_to_terms)(const om_tiles *tiles, const float *image);
    /* Reads each term as a [channels, count] matrix, with rows padded to whole panels, and writes finished channels
     * from `channel` on of `image`, which is item `batch` of the result. */
    void (*terms_to_image)(const om_tiles *tiles, float *image, const om_epilogue *epilogue, int64_t batch,
                           int64_t channel);
} om_inner;

OM_DECLARE_PER_ISA(om_inner, om_inner);

static inline const om_inner *om_inner_for(om_isa isa)
{
    return OM_FOR_ISA(om_inner, isa);
}

#endif
