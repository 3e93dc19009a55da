/* The loops over codes for any processor. */
#define OM_PER_ISA(name) name##_base
#include "kernels/quantised/codes_simd.h"
