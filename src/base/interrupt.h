/* Lets another thread stop what this one computes. The executor looks between ops. */
#ifndef OM_BASE_INTERRUPT_H
#define OM_BASE_INTERRUPT_H

#include "base/error.h"

/* Until the next call, which may pass NULL, this thread's work stops once `*flag` is true. */
void om_interrupt_watch(const volatile bool *flag);
/* OM_INTERRUPTED if it is. */
om_status om_interrupt_check(om_error *error);

#endif
