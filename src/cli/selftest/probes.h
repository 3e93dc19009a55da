/* What the self-test tries: each probe, a small model, in each setup. */
#ifndef OM_CLI_SELFTEST_PROBES_H
#define OM_CLI_SELFTEST_PROBES_H

#include "compile/options.h"

/* A file of labels that a probe's options may name. */
#define OM_PROBE_LABELS "labels.txt"
enum { OM_PROBE_LABEL_COUNT = 64 };

/* Kinds of file. */
typedef enum { OM_FP32_PROGRAM = 1, OM_FP16_PROGRAM = 2, OM_NETWORK = 4 } om_file_kind;

typedef struct om_setup {
    om_file_kind kind;
    const char *name; /* of the kind */
    om_compute_units units;
} om_setup;

typedef struct om_probe {
    const char *name;
    const char *model;         /* see notation.h */
    unsigned kinds;            /* om_file_kind bits; 0 for all */
    const char *options;       /* for `convert`, as Name=Value with spaces between; may be NULL */
    int sizes[3];              /* a call for each, given to every named dimension */
    int oldest_ios;            /* 0 for any */
    bool avoids_neural_engine; /* it is not meant for compute units that include that */
} om_probe;

extern const om_setup om_setups[];
extern const om_probe om_probes[];
extern const int om_setup_count, om_probe_count;

static inline bool om_setup_has_neural_engine(const om_setup *setup)
{
    return setup->units == OM_UNITS_ALL || setup->units == OM_UNITS_CPU_AND_NEURAL_ENGINE;
}

#endif
