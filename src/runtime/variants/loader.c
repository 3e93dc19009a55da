#include "runtime/variants/loader.h"

om_loader om_loader_of(om_unit *unit, om_variant_policy *policy)
{
    return (om_loader){.unit = unit, .policy = policy, .finished = PTHREAD_COND_INITIALIZER};
}

void om_loader_stop(om_loader *loader)
{
    om_worker_cancel(&loader->unit->runtime->worker, loader);
}

void om_loader_free(om_loader *loader)
{
    pthread_cond_destroy(&loader->finished);
}

static void finish(om_variant *variant, om_program *program, om_status status)
{
    variant->program = program;
    variant->calls_since_load = 0;
    variant->state = program ? OM_VARIANT_LOADED : status == OM_OK ? OM_VARIANT_REFUSED : OM_VARIANT_COLD;
}

/* The caller does not hold the lock. */
static om_status build(om_loader *loader, om_variant *variant, om_error *error)
{
    om_unit *unit = loader->unit;
    om_program *program = NULL;
    om_status status = variant->builder.build(variant->builder.context, variant, &program, error);
    pthread_mutex_lock(&unit->lock);
    finish(variant, program, status);
    loader->pending--;
    loader->compiles += program != NULL;
    om_policy_evict(loader->policy);
    pthread_cond_broadcast(&loader->finished);
    pthread_mutex_unlock(&unit->lock);
    om_report_changed(&unit->runtime->report);
    return status;
}

/* A failure leaves the variant cold, so the next call meets it again and reports it. */
static void build_in_background(void *owner, void *variant)
{
    om_loader *loader = owner;
    (void)build(loader, variant, NULL);
    pthread_mutex_lock(&loader->unit->lock);
    om_policy_release(loader->policy, variant);
    pthread_mutex_unlock(&loader->unit->lock);
}

om_status om_loader_load(om_loader *loader, om_variant *variant, om_program_builder builder, om_load_mode mode,
                         om_error *error)
{
    om_unit *unit = loader->unit;
    while (mode == OM_LOAD_HERE_OR_WAIT && variant->state == OM_VARIANT_LOADING)
        pthread_cond_wait(&loader->finished, &unit->lock);
    if (variant->state != OM_VARIANT_COLD)
        return OM_OK;
    variant->state = OM_VARIANT_LOADING;
    variant->builder = builder;
    loader->pending++;
    variant->job = (om_work_item){build_in_background, loader, variant, NULL};
    if (mode == OM_LOAD_IN_BACKGROUND && om_worker_submit(&unit->runtime->worker, &variant->job)) {
        variant->users++;
        return OM_OK;
    }
    pthread_mutex_unlock(&unit->lock);
    om_status status = build(loader, variant, error);
    pthread_mutex_lock(&unit->lock);
    return status;
}
