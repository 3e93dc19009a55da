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
