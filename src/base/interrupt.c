#include "base/interrupt.h"

static _Thread_local const volatile bool *watched;

void om_interrupt_watch(const volatile bool *flag)
{
    watched = flag;
}

om_status om_interrupt_check(om_error *error)
{
    return watched && *watched ? om_error_set(error, OM_INTERRUPTED, "the call was told to terminate") : OM_OK;
}
