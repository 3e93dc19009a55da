/* Random numbers. An element follows from the call, the number of the draw within it, and the element's coordinates.
 * So the host and a program see the same noise in one call, however much padding the program has.
 *
 * The call is a property of the thread. */
#ifndef OM_KERNELS_NOISE_H
#define OM_KERNELS_NOISE_H

#include "kernels/ops.h"

/* What every element is while noise is held. */
#define OM_HELD_NORMAL 0.75
#define OM_HELD_UNIFORM 0.5

/* Begins a call: what follows is unlike all that came before, in any process. */
void om_renew_noise(void);
/* For comparing with a reference that has a generator of its own. */
void om_hold_noise(bool held);

/* `out` is float32. A uniform number is never 0 or 1. */
void om_fill_with_noise(om_distribution distribution, int draw, const om_tensor *out);

#endif
