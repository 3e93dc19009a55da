/* The loops over codes for processors that have an instruction for dot products of bytes. */
#define OM_PER_ISA(name) name##_dot
#ifdef __x86_64__
#define OM_LANES 16
#endif
#include "kernels/quantised/codes_simd.h"
