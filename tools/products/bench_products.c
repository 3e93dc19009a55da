/* Times our matrix product beside a CBLAS library's, on one thread, on the shapes that real models use.
 *
 * Usage: bench_products LIBRARY. The weights take turns, so that they come from main memory as a model's do. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kernels/dense.h"

enum { ROUNDS = 41, WEIGHT_BYTES = 96 << 20 };

typedef struct shape {
    const char *name;
    int m, n, k;
} shape;

static const shape shapes[] = {
    {"bert, projection", 128, 768, 768}, {"bert, widening", 128, 3072, 768}, {"bert, narrowing", 128, 768, 3072},
    {"vit, widening", 197, 3072, 768},   {"gpt2, logits", 128, 50257, 768},  {"gpt2, one token", 1, 3072, 768},
};

static void *must(void *pointer)
{
    if (!pointer) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return pointer;
}

static om_tensor matrix(int rows, int columns)
{
    size_t count = (size_t)rows * (size_t)columns;
    float *data = must(om_alloc_aligned(count * sizeof *data));
    for (size_t i = 0; i < count; i++)
        data[i] = (float)(i % 101) / 101 - 0.5F;
    return (om_tensor){om_type_make(OM_F32, OM_INTS(rows, columns)), data};
}

static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times)
{
    qsort(times, ROUNDS, sizeof *times, compare);
    return times[ROUNDS / 2];
}

static void measure(shape s, om_sgemm *sgemm)
{
    const int copies = OM_MIN(ROUNDS, WEIGHT_BYTES / (s.n * s.k * 4) + 1);
    om_tensor in[2] = {matrix(s.m, s.k)};
    om_scratch scratch = {0};
    om_call call = {OM_LINEAR, &(om_attrs){0}, in, 2, matrix(s.m, s.n), .scratch = &scratch};
    om_packed *packed[ROUNDS] = {0};
    float *plain[ROUNDS] = {0};
    for (int i = 0; i < copies; i++) {
        om_weight_layout layout;
        in[1] = matrix(s.n, s.k);
        plain[i] = in[1].data;
        if (!om_dense_layout(&call, &layout) || om_pack(&layout, &in[1], NULL, &packed[i], NULL) != OM_OK)
            must(NULL);
    }
    double ours[ROUNDS], theirs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = thread_seconds();
        if (om_run_dense(&call, packed[round % copies], NULL) != OM_OK)
            must(NULL);
        double middle = thread_seconds();
        sgemm(OM_CBLAS_ROW_MAJOR, OM_CBLAS_AS_IT_IS, OM_CBLAS_TRANSPOSED, s.m, s.n, s.k, 1, in[0].data, s.k,
              plain[round % copies], s.k, 0, call.out.data, s.n);
        ours[round] = middle - start;
        theirs[round] = thread_seconds() - middle;
    }
    double gflop = 2e-9 * s.m * s.n * s.k;
    printf("%-18s %4d x %5d x %4d  %8.1f %8.1f  %10.2f\n", s.name, s.m, s.n, s.k, gflop / median(ours),
           gflop / median(theirs), median(ours) / median(theirs));
    for (int i = 0; i < copies; i++) {
        om_packed_destroy(packed[i]);
        free(plain[i]);
    }
    free(in[0].data);
    free(call.out.data);
    om_scratch_free(&scratch);
}

int main(int argc, char **argv)
{
    om_sgemm *sgemm = argc == 2 ? om_sgemm_in(argv[1]) : NULL;
    if (!sgemm) {
        fprintf(stderr, "usage: bench_products LIBRARY, a shared library with cblas_sgemm, such as libopenblas.so.0\n");
        return 2;
    }
    printf("%-18s %19s  %8s %8s  %10s\n", "GFLOP/s", "M x N x K", "onemil", "library", "time ratio");
    for (int i = 0; i < OM_COUNT(shapes); i++)
        measure(shapes[i], sgemm);
    return 0;
}
