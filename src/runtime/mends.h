/* What a unit has learned of its float16 programs from calls that overflowed. */
#ifndef OM_RUNTIME_MENDS_H
#define OM_RUNTIME_MENDS_H

#include <stdatomic.h>

#include "compile/compile.h"

/* A list of nodes to keep in float32. It never changes, and lives as long as the unit. */
typedef struct om_mend {
    om_arena arena;
    om_names keep_fp32;
    bool watches; /* some of the program is float16, and an overflow is to be mended */
    bool
        doubts_device; /* an overflow has had no cause in the model, so the next is first taken as the device's fault */
    struct om_mend *earlier;
} om_mend;

/* Threads may use it at once. */
typedef struct om_mends {
    om_mend first;
    _Atomic(om_mend *) latest; /* NULL for the first */
} om_mends;

void om_mends_init(om_mends *mends, const om_options *options);
void om_mends_free(om_mends *mends);

const om_mend *om_latest_mend(const om_mends *mends);
/* Takes `mend`, which is from malloc, as the successor of `base`. If that has one already, it is freed instead. */
void om_add_mend(om_mends *mends, const om_mend *base, om_mend *mend);
void om_mend_destroy(om_mend *mend);

#endif
