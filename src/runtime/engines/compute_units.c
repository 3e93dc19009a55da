#include "runtime/engines/compute_units.h"

#include "compile/overflow.h"
#include "ir/build.h"

om_compute_units om_choose_compute_units(om_unit *unit, om_graph *g, om_notes *notes)
{
    om_compute_units units = unit->options->compute_units;
    if (unit->recipe.target.format == OM_NEURAL_NETWORK && units != OM_UNITS_CPU_ONLY && om_has_wide_integers(g)) {
        units = OM_UNITS_CPU_ONLY;
        om_unit_fall_back(unit, notes, OM_FALLBACK_HALF_INTEGERS,
                          "an integer may pass 2048, which a NeuralNetwork rounds on the GPU and the Neural Engine",
                          "using MLComputeUnits=CPUOnly; ModelFormat=MLProgram has no such limit");
    }
    pthread_mutex_lock(&unit->lock);
    notes->compute_units = om_compute_units_name(units);
    pthread_mutex_unlock(&unit->lock);
    return units;
}

bool om_computes_in_half(const om_unit *unit, om_graph *g, om_compute_units units)
{
    bool half = units != OM_UNITS_CPU_ONLY &&
                (unit->recipe.target.format == OM_NEURAL_NETWORK || unit->options->low_precision_accumulation);
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++)
        half |= om_dtype_of(schedule.at[i]) == OM_F16;
    om_schedule_free(&schedule);
    return half;
}

/* The GPU is the commonest culprit, so it is the first to go. */
bool om_fewer_compute_units(om_compute_units asked, om_compute_units units, om_compute_units *out)
{
    if (units == OM_UNITS_ALL)
        *out = OM_UNITS_CPU_AND_NEURAL_ENGINE;
    else if (units == OM_UNITS_CPU_AND_NEURAL_ENGINE && asked == OM_UNITS_ALL)
        *out = OM_UNITS_CPU_AND_GPU;
    else
        *out = OM_UNITS_CPU_ONLY;
    return units != OM_UNITS_CPU_ONLY;
}

/* Ranges reach the Neural Engine only with "infrequent", which has Core ML prepare the program for each new shape.
 * Where the Neural Engine is out of reach, that would be a cost with no gain. */
om_reshape_hint om_choose_reshape_hint(om_compute_units units, bool half_precision)
{
    bool neural_engine = units == OM_UNITS_ALL || units == OM_UNITS_CPU_AND_NEURAL_ENGINE;
    return neural_engine && half_precision ? OM_RESHAPES_INFREQUENT : OM_RESHAPES_FREQUENT;
}
