#include "runtime/cpu_calls.h"

#include "base/json.h"
#include "runtime/variants/variant.h"

void om_cpu_calls_add(om_cpu_calls *calls, om_unit *unit, int count, const om_error *cause)
{
    pthread_mutex_lock(&unit->lock);
    calls->count += count;
    bool first = calls->cause.status == OM_OK;
    if (first)
        calls->cause = *cause;
    pthread_mutex_unlock(&unit->lock);
    if (first)
        om_warn(&unit->runtime->log, "%s: %s; such calls run on ONNX Runtime's CPU provider", unit->name,
                cause->message);
}

void om_cpu_calls_remember(om_cpu_calls *calls, om_unit *unit, const om_tensor *inputs, const om_error *refusal)
{
    om_digest key = om_variant_key(unit, inputs);
    pthread_mutex_lock(&unit->lock);
    int64_t place = calls->n_refusals++ % OM_REMEMBERED_REFUSALS;
    calls->refusals[place].key = key;
    calls->refusals[place].error = *refusal;
    pthread_mutex_unlock(&unit->lock);
}

om_status om_cpu_calls_recall(om_cpu_calls *calls, om_unit *unit, const om_tensor *inputs, om_error *error)
{
    if (!calls->n_refusals)
        return OM_OK;
    om_digest key = om_variant_key(unit, inputs);
    om_status status = OM_OK;
    pthread_mutex_lock(&unit->lock);
    for (int i = 0; i < OM_MIN(calls->n_refusals, OM_REMEMBERED_REFUSALS) && status == OM_OK; i++)
        if (om_digest_equal(calls->refusals[i].key, key))
            status = om_error_set(error, calls->refusals[i].error.status, "%s", calls->refusals[i].error.message);
    pthread_mutex_unlock(&unit->lock);
    return status;
}

void om_cpu_calls_describe(const om_cpu_calls *calls, om_text *out)
{
    om_emit_count(out, "cpu_calls", calls->count);
    if (calls->cause.status != OM_OK)
        om_emit_string(out, "cpu_cause", calls->cause.message);
}
