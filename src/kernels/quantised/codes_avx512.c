/* The loops over codes for AVX-512. */
#include "kernels/isa.h"

#ifdef __x86_64__
#define OM_PER_ISA(name) name##_avx512
#define OM_LANES 16
#include "kernels/quantised/codes_simd.h"
#endif
