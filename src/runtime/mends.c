#include "runtime/mends.h"

#include <stdlib.h>

void om_mends_init(om_mends *mends, const om_options *options)
{
    *mends = (om_mends){
        .first = {.keep_fp32 = options->keep_fp32, .watches = options->half_precision && !options->leave_overflow}};
}

void om_mend_destroy(om_mend *mend)
{
    om_arena_free(&mend->arena);
    free(mend);
}

void om_mends_free(om_mends *mends)
{
    for (om_mend *mend = mends->latest, *earlier; mend; mend = earlier) {
        earlier = mend->earlier;
        om_mend_destroy(mend);
    }
}

const om_mend *om_latest_mend(const om_mends *mends)
{
    const om_mend *latest = mends->latest;
    return latest ? latest : &mends->first;
}

void om_add_mend(om_mends *mends, const om_mend *base, om_mend *mend)
{
    om_mend *expected = mend->earlier = base == &mends->first ? NULL : (om_mend *)base;
    if (!atomic_compare_exchange_strong(&mends->latest, &expected, mend))
        om_mend_destroy(mend);
}
