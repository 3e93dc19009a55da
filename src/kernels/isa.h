/* The instruction sets that the vector kernels are compiled for, and the choice among them at run time. */
#ifndef OM_KERNELS_ISA_H
#define OM_KERNELS_ISA_H

/* Each one that a processor has implies those before it. */
typedef enum om_isa {
    OM_ISA_BEST,
    OM_ISA_BASE,   /* NEON on arm64, SSE2 on x86-64, and whatever the compiler makes of it elsewhere */
    OM_ISA_AVX2,   /* with FMA and F16C */
    OM_ISA_AVX512, /* F and BW */
    OM_ISA_DOT     /* dot products of bytes: AVX-512 VNNI, or on arm64, where the two before mean NEON, DotProd */
} om_isa;

/* `wanted`, or the best that this processor has if that is less. Never OM_ISA_BEST. It costs a few loads. */
om_isa om_isa_choose(om_isa wanted);

/* A template defines one table of functions, OM_PER_ISA(name). OM_DECLARE_PER_ISA declares all its copies, and
 * OM_FOR_ISA points to the one to use. */
#ifdef __x86_64__
#define OM_DECLARE_PER_ISA(type, name) extern const type name##_base, name##_avx2, name##_avx512
#define OM_FOR_ISA(name, isa)                             \
    (om_isa_choose(isa) >= OM_ISA_AVX512 ? &name##_avx512 \
     : om_isa_choose(isa) == OM_ISA_AVX2 ? &name##_avx2   \
                                         : &name##_base)
#else
#define OM_DECLARE_PER_ISA(type, name) extern const type name##_base
#define OM_FOR_ISA(name, isa) ((void)(isa), &name##_base)
#endif

#endif
