/* The members of a family that a proof visits: all of them, if they are few. Else the corners, two diagonals, and a
 * line along each dimension, so that every size of every dimension comes up three times. */
#ifndef OM_COMPILE_SWEEP_H
#define OM_COMPILE_SWEEP_H

#include "compile/family.h"

enum { OM_MAX_EXHAUSTIVE = 4096, OM_MAX_SWEEP = 1 << 16 };

typedef struct om_sweep {
    const om_family *family;
    int64_t count;
    bool exhaustive;
    int64_t longest; /* the most sizes that a dimension has */
    om_ints through; /* where the lines meet: the smallest sizes, until the caller knows better */
} om_sweep;

om_sweep om_sweep_of(const om_family *f);
/* The first are the smallest. */
om_ints om_sweep_at(const om_sweep *sweep, int64_t index);

#endif
