/* The loops over codes for AVX2. */
#include "kernels/isa.h"

#ifdef __x86_64__
#define OM_PER_ISA(name) name##_avx2
#define OM_LANES 8
#include "kernels/quantised/codes_simd.h"
#endif
