/* Clusters in one dimension are intervals, so dynamic programming finds the best ones, as no iteration from a guess
 * does where there are outliers. It chooses among a few times as many cuts as it needs, and then among the
 * bins around each of those. */
#include "passes/precision/palette.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/constant.h"
#include "ir/range.h"

enum { OCTAVES = 14, FLOAT_FRACTION_BITS = 23, MOST_ENTRIES = 256, MOST_CUTS = 2048, BLOCK = 1024 };
enum { OUTLIER = 16 }; /* times the root mean square */

/* Of some elements. */
typedef struct totals {
    double count, sum;
} totals;

typedef struct fit {
    /* A bin is the leading bits of a float: the element's distance from `centre`, plus `floor`. So bins are even up to
     * the floor, and then widen as the elements thin out. */
    float centre, floor;
    int shift, bins_a_side;
    totals *bins;
    int64_t length, seen; /* of the run */
    int entries;
    float *table; /* the run's */

    int used;       /* the bins that hold something */
    totals *before; /* for each of those and the end, all that comes before it */
    float *means;
    double *lengths; /* see list_cuts */
    int most_cuts, *cuts;
    double *scores;   /* two rows of `most_cuts + 1` */
    uint16_t *starts; /* such a row for each entry */
} fit;

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* In two loops, so that the C compiler can vectorise the first. */
static void add_elements(const fit *f, const char *data, int count)
{
    float x[BLOCK];
    int32_t places[BLOCK], lowest = (int32_t)bits_of(f->floor), last = f->bins_a_side - 1;
    memcpy(x, data, (size_t)count * sizeof *x);
    for (int i = 0; i < count; i++) {
        float distance = x[i] - f->centre;
        int32_t step = ((int32_t)(bits_of(fabsf(distance) + f->floor) & INT32_MAX) - lowest) >> f->shift;
        places[i] = OM_MIN(step, last) ^ -(int32_t)(bits_of(distance) >> 31);
    }
    totals *middle = f->bins + f->bins_a_side;
    for (int i = 0; i < count; i++)
        middle[places[i]] = (totals){middle[places[i]].count + 1, middle[places[i]].sum + x[i]};
}

static totals between(const fit *f, int begin, int end)
{
    return (totals){f->before[end].count - f->before[begin].count, f->before[end].sum - f->before[begin].sum};
}

static double mean_of(totals t)
{
    return t.sum / t.count;
}

/* The squared error hardly notices one element among millions, but a model that has learned so large a weight does.
 * Such an end of the run is made to count as much as all the rest, which gives it an entry of its own. */
static void keep_outliers(fit *f)
{
    totals *ends[2] = {NULL, NULL};
    double squares = 0;
    for (totals *bin = f->bins; bin < f->bins + 2 * f->bins_a_side; bin++) {
        if (bin->count == 0)
            continue;
        ends[0] = ends[0] ? ends[0] : bin;
        ends[1] = bin;
        squares += bin->sum * mean_of(*bin);
    }
    double length = (double)f->length, limit = OUTLIER * sqrt(squares / length);
    for (int i = 0; i < 2; i++)
        if (ends[i] && fabs(mean_of(*ends[i])) > limit)
            *ends[i] = (totals){length, length * mean_of(*ends[i])};
}

/* Also empties the bins. */
static void list_used_bins(fit *f)
{
    f->used = 0;
    for (totals *bin = f->bins; bin < f->bins + 2 * f->bins_a_side; bin++) {
        if (bin->count == 0)
            continue;
        totals earlier = f->before[f->used];
        f->means[f->used] = (float)mean_of(*bin);
        f->before[++f->used] = (totals){earlier.count + bin->count, earlier.sum + bin->sum};
        *bin = (totals){0};
    }
}

/* Within 6%, by dividing the exponent. Unlike cbrt it is quick, and the same in every C library. */
static double cube_root(double x)
{
    const uint64_t one = 0x3FF0000000000000;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = bits / 3 + one / 3 * 2;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The best quantiser's entries are as dense as the cube root of the elements are (Panter and Dite), and so are these
 * cuts. A wide gap always gets one. Returns the number of intervals. */
static int list_cuts(fit *f)
{
    double total = 0;
    for (int i = 1; i < f->used; i++) {
        double gap = f->means[i] - f->means[i - 1];
        total += f->lengths[i] = cube_root(gap * gap * between(f, i - 1, i + 1).count);
    }
    int count = 0;
    double passed = 0;
    for (int i = 1; i < f->used && count + 1 < f->most_cuts; i++) {
        passed += f->lengths[i];
        if (passed * (f->most_cuts - count) >= total || f->used - i < f->most_cuts - count) {
            f->cuts[++count] = i;
            total -= passed;
            passed = 0;
        }
    }
    f->cuts[++count] = f->used;
    return count;
}

/* The squared error is least where the sum of this over the clusters is greatest. */
static double score_of(const fit *f, int begin, int end)
{
    totals t = between(f, begin, end);
    return t.sum * t.sum / t.count;
}

/* Row k holds the best k + 1 clusters up to each cut, and where the last starts. That start moves no lower with more
 * clusters or a later end (Knuth), which leaves few to try. */
static void cluster(const fit *f, int intervals, int clusters, int *bounds)
{
    size_t width = (size_t)f->most_cuts + 1;
    for (int end = 1; end <= intervals; end++)
        f->scores[end] = score_of(f, 0, f->cuts[end]);
    for (int k = 1; k < clusters; k++) {
        const double *fewer = f->scores + (size_t)(k - 1) % 2 * width;
        double *scores = f->scores + (size_t)k % 2 * width;
        uint16_t *starts = f->starts + (size_t)k * width;
        for (int end = intervals, latest = end; end > k; end--) {
            int best = latest = OM_MIN(latest, end - 1), earliest = OM_MAX((starts - width)[end], k);
            double most = -1;
            for (int start = OM_MIN(earliest, latest); start <= latest; start++) {
                double score = fewer[start] + score_of(f, f->cuts[start], f->cuts[end]);
                best = score > most ? start : best;
                most = score > most ? score : most;
            }
            scores[end] = most;
            starts[end] = (uint16_t)(latest = best);
        }
    }
    for (int k = clusters, end = intervals; k >= 0; k--) {
        bounds[k] = f->cuts[end];
        end = k ? f->starts[(size_t)(k - 1) * width + (size_t)end] : 0;
    }
}

/* Moves each inner bound by `step` bins either way or not at all, as is best for all together. Returns the score. */
static double nudge(const fit *f, int clusters, int step, int *bounds)
{
    enum { STAY = 1, MOVES = 3 };
    double scores[MOVES] = {-INFINITY, 0, -INFINITY};
    uint8_t earlier[MOST_ENTRIES + 1][MOVES] = {{0}};
    for (int k = 1; k <= clusters; k++) {
        double next[MOVES] = {-INFINITY, -INFINITY, -INFINITY};
        for (int from = 0; from < MOVES; from++) {
            for (int to = 0; to < MOVES; to++) {
                int begin = bounds[k - 1] + (from - STAY) * step, end = bounds[k] + (to - STAY) * step;
                double score =
                    begin >= 0 && begin < end && end <= f->used ? scores[from] + score_of(f, begin, end) : -INFINITY;
                earlier[k][to] = score > next[to] ? (uint8_t)from : earlier[k][to];
                next[to] = OM_MAX(score, next[to]);
            }
        }
        memcpy(scores, next, sizeof scores);
    }
    for (int k = clusters, move = STAY; k > 0; move = earlier[k--][move])
        bounds[k] += (move - STAY) * step;
    return scores[STAY];
}

static void refine(const fit *f, int clusters, int *bounds)
{
    double best = -1;
    for (int step = 1 << ilogb(f->used / (double)f->most_cuts + 1); step > 0;) {
        double score = nudge(f, clusters, step, bounds);
        step = score > best ? step : step / 2;
        best = fmax(best, score);
    }
}

static bool fit_run(fit *f)
{
    keep_outliers(f);
    list_used_bins(f);
    if (isnan(f->before[f->used].sum))
        return false;
    int intervals = list_cuts(f), clusters = OM_MIN(intervals, f->entries), bounds[MOST_ENTRIES + 1];
    cluster(f, intervals, clusters, bounds);
    refine(f, clusters, bounds);
    for (int k = 0; k < f->entries; k++)
        f->table[k] = k < clusters ? (float)mean_of(between(f, bounds[k], bounds[k + 1])) : f->table[k - 1];
    f->table += f->entries;
    f->seen = 0;
    return true;
}

static bool take(void *context, const void *data, size_t size)
{
    fit *f = context;
    for (size_t done = 0; done < size;) {
        int count = (int)OM_MIN((int64_t)OM_MIN((size - done) / sizeof(float), BLOCK), f->length - f->seen);
        add_elements(f, (const char *)data + done, count);
        done += (size_t)count * sizeof(float);
        f->seen += count;
        if (f->seen == f->length && !fit_run(f))
            return false;
    }
    return true;
}

static bool allocate(fit *f, om_arena *arena)
{
    int bins = 2 * f->bins_a_side, width = f->most_cuts + 1;
    f->bins = OM_NEW(arena, totals, bins);
    f->before = OM_NEW(arena, totals, bins + 1);
    f->means = OM_NEW(arena, float, bins);
    f->lengths = OM_NEW(arena, double, bins);
    f->cuts = OM_NEW(arena, int, width);
    f->scores = OM_NEW(arena, double, 2 * width);
    f->starts = OM_NEW(arena, uint16_t, f->entries * width);
    return f->bins && f->before && f->means && f->lengths && f->cuts && f->scores && f->starts;
}

bool om_fit_palettes(om_graph *g, om_value weight, int64_t runs, int bits, float *tables)
{
    om_range range = om_range_of(g, weight);
    fit f = {.length = om_count(weight) / runs, .entries = 1 << bits, .table = tables};
    f.centre = (float)fmin(fmax(range.low, 0), range.high);
    f.floor = (float)fmax(ldexp(fmax(range.high - f.centre, f.centre - range.low), -OCTAVES), 0x1p-126);
    /* Both are so chosen that a fit costs about as much as reading its run. */
    int fraction_bits = OM_MIN(OM_MAX(ilogb((double)f.length) - 7, bits), 10);
    f.most_cuts = OM_MIN(OM_MAX((int)sqrt((double)f.length), 2 * f.entries), MOST_CUTS);
    f.shift = FLOAT_FRACTION_BITS - fraction_bits;
    f.bins_a_side = (OCTAVES << fraction_bits) + 1;

    om_arena arena = {0};
    if (!allocate(&f, &arena))
        om_out_of_memory(g);
    bool fitted = !om_failed(g) && om_stream(g, weight, take, &f);
    om_arena_free(&arena);
    return fitted;
}
