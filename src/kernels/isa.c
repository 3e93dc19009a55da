/* Asks the processor itself, since __builtin_cpu_supports needs a run-time library that zig lacks for macOS. */
#include "kernels/isa.h"

#include <stdatomic.h>

#if defined(OM_ASSUME_ISA) /* for `make test-wide` */
static om_isa detect(void)
{
    return OM_ASSUME_ISA;
}
#elif defined(__x86_64__)
#include <cpuid.h>

static om_isa detect(void)
{
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6, NEEDED = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C };
    unsigned basic = 0, extended = 0, more = 0, saved = 0, unused[3];
    if (!__get_cpuid(1, &unused[0], &unused[1], &basic, &unused[2]) || (basic & NEEDED) != NEEDED ||
        !__get_cpuid_count(7, 0, &unused[0], &extended, &more, &unused[2]))
        return OM_ISA_BASE;
    __asm__("xgetbv" : "=a"(saved), "=d"(unused[0]) : "c"(0)); /* which registers the system saves for a thread */
    if ((saved & SAVES_YMM) != SAVES_YMM || !(extended & bit_AVX2))
        return OM_ISA_BASE;
    if ((saved & SAVES_ZMM) != SAVES_ZMM || !(extended & bit_AVX512F) || !(extended & bit_AVX512BW))
        return OM_ISA_AVX2;
    return more & bit_AVX512VNNI ? OM_ISA_DOT : OM_ISA_AVX512;
}
#elif defined(__ARM_FEATURE_DOTPROD) /* as on every Mac with Apple's processors */
static om_isa detect(void)
{
    return OM_ISA_DOT;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static om_isa detect(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? OM_ISA_DOT : OM_ISA_BASE;
}
#else
static om_isa detect(void)
{
    return OM_ISA_BASE;
}
#endif

om_isa om_isa_choose(om_isa wanted)
{
    static _Atomic om_isa known; /* A virtual machine takes microseconds to answer. */
    om_isa best = atomic_load_explicit(&known, memory_order_relaxed);
    if (best == OM_ISA_BEST)
        known = best = detect();
    return wanted == OM_ISA_BEST || wanted > best ? best : wanted;
}
