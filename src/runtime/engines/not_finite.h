/* Finding infinities and NaNs in a result of float16 arithmetic. */
#ifndef OM_RUNTIME_ENGINES_NOT_FINITE_H
#define OM_RUNTIME_ENGINES_NOT_FINITE_H

#include "base/digest.h"
#include "base/tensor.h"

/* True of any tensor that is not of floats. It costs about as much as a copy. */
bool om_is_all_finite(const om_tensor *tensor);
/* Whether an element is not finite although that of `expected`, which has the same type, is. */
bool om_lost_finite(const om_tensor *got, const om_tensor *expected);
/* Whether it looks like masked logits: finite but for some -inf. If so, adds their places to `*pattern`. */
bool om_is_masked(const om_tensor *tensor, om_digest *pattern);

#endif
