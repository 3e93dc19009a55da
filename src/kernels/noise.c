#include "kernels/noise.h"

#include <math.h>
#include <sys/random.h>
#include <unistd.h>

#include "kernels/kernels.h"

static _Thread_local struct {
    uint64_t seed;
    bool is_stale, is_held;
} noise;

void om_renew_noise(void)
{
    noise.is_stale = true;
}

void om_hold_noise(bool held)
{
    noise.is_held = held;
}

/* Element `position` of the SplitMix64 sequence that starts from `seed`. */
static uint64_t split_mix(uint64_t seed, int64_t position)
{
    uint64_t z = seed + 0x9e3779b97f4a7c15U * ((uint64_t)position + 1);
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static float unit_uniform(uint32_t bits)
{
    return ((float)(bits >> 9) + 0.5F) * 0x1p-23F;
}

/* Box and Muller's transform. */
static float standard_normal(uint64_t bits)
{
    return sqrtf(-2 * logf(unit_uniform((uint32_t)bits))) *
           cosf(2 * (float)M_PI * unit_uniform((uint32_t)(bits >> 32)));
}

static float *fill(om_distribution distribution, uint64_t seed, const om_type *type, int axis, float *out)
{
    if (axis < type->rank) {
        for (int64_t i = 0; i < type->dim[axis]; i++)
            out = fill(distribution, split_mix(seed, i), type, axis + 1, out);
        return out;
    }
    if (distribution == OM_UNIT_UNIFORM)
        *out = noise.is_held ? (float)OM_HELD_UNIFORM : unit_uniform((uint32_t)seed);
    else
        *out = noise.is_held ? (float)OM_HELD_NORMAL : standard_normal(seed);
    return out + 1;
}

void om_fill_with_noise(om_distribution distribution, int draw, const om_tensor *out)
{
    if (noise.is_stale && getentropy(&noise.seed, sizeof noise.seed) != 0)
        noise.seed = split_mix(noise.seed, getpid());
    noise.is_stale = false;
    fill(distribution, split_mix(noise.seed, draw), &out->type, 0, out->data);
}

om_status om_run_random(const om_call *call)
{
    om_fill_with_noise((om_distribution)call->attr->mode, call->attr->index, &call->out);
    return OM_OK;
}
