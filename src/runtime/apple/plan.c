/* Core ML's compute plan: the device that it prefers for each op. */
#include <pthread.h>
#include <string.h>

#include "runtime/apple/bridge.h"

enum { MAX_NESTING = 64 };

typedef struct delivery {
    const om_objc *objc;
    pthread_mutex_t lock;
    pthread_cond_t arrived;
    bool done;
    om_id plan, problem; /* retained */
} delivery;

/* Runs on a thread of Core ML's, whose pool ends when this returns. */
static void deliver(om_block *block, om_id plan, om_id problem)
{
    delivery *d = block->context;
    pthread_mutex_lock(&d->lock);
    d->plan = OM_SEND(d->objc, plan, retain);
    d->problem = OM_SEND(d->objc, problem, retain);
    d->done = true;
    pthread_cond_signal(&d->arrived);
    pthread_mutex_unlock(&d->lock);
}

/* There is no synchronous loader. The wait has no limit, since the block points into this frame. */
static om_status load_plan(const om_objc *objc, om_id url, om_id configuration, om_id *out, om_error *error)
{
    delivery d = {objc, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    om_block block = om_block_for_load_plan(objc, deliver, &d);
    OM_SEND_CLASS(objc, MLComputePlan, load_plan, url, configuration, &block);
    pthread_mutex_lock(&d.lock);
    while (!d.done)
        pthread_cond_wait(&d.arrived, &d.lock);
    pthread_mutex_unlock(&d.lock);
    pthread_cond_destroy(&d.arrived);
    pthread_mutex_destroy(&d.lock);
    om_id problem = OM_SEND(objc, d.problem, autorelease);
    *out = OM_SEND(objc, d.plan, autorelease);
    return *out ? OM_OK : om_objc_refusal(objc, problem, "Core ML cannot plan the model", error);
}

typedef struct tour {
    const om_objc *objc;
    const char *compiled;
    const om_device_options *options;
    om_id plan;
    om_plan_visitor *visit;
    void *context;
} tour;

static om_id first_item(const om_objc *objc, om_id list)
{
    return OM_SEND(objc, list, count) ? OM_SEND(objc, list, item, 0) : NULL;
}

/* A constant has no usage, and a layer no cost. */
static void tell(const tour *t, om_id type, om_id output, om_id usage, om_id cost)
{
    const om_objc *objc = t->objc;
    om_id device = OM_SEND(objc, usage, device);
    if (!device)
        return;
    om_planned_op op = {om_objc_text(objc, type), om_objc_text(objc, output), "CPU",
                        cost ? OM_SEND(objc, cost, weight) : 0};
    const char *dot = strrchr(op.op, '.'); /* as in "ios17.conv" */
    if (dot)
        op.op = dot + 1;
    if (OM_SEND(objc, device, is_kind_of, objc->classes[OM_MLGPUComputeDevice]))
        op.device = "GPU";
    if (OM_SEND(objc, device, is_kind_of, objc->classes[OM_MLNeuralEngineComputeDevice]))
        op.device = "NeuralEngine";
    t->visit(t->context, &op);
}

static void tour_block(const tour *t, om_id block, int depth)
{
    const om_objc *objc = t->objc;
    om_id operations = OM_SEND(objc, block, operations);
    for (unsigned long i = 0; i < OM_SEND(objc, operations, count); i++) {
        om_id op = OM_SEND(objc, operations, item, i);
        om_id output = OM_SEND(objc, first_item(objc, OM_SEND(objc, op, op_outputs)), value_name);
        tell(t, OM_SEND(objc, op, op_type), output, OM_SEND(objc, t->plan, op_usage, op),
             OM_SEND(objc, t->plan, op_cost, op));
        om_id blocks = OM_SEND(objc, op, op_blocks);
        for (unsigned long k = 0; k < OM_SEND(objc, blocks, count) && depth < MAX_NESTING; k++)
            tour_block(t, OM_SEND(objc, blocks, item, k), depth + 1);
    }
}

static void tour_layers(const tour *t, om_id layers)
{
    const om_objc *objc = t->objc;
    for (unsigned long i = 0; i < OM_SEND(objc, layers, count); i++) {
        om_id layer = OM_SEND(objc, layers, item, i);
        tell(t, OM_SEND(objc, layer, layer_type), first_item(objc, OM_SEND(objc, layer, layer_outputs)),
             OM_SEND(objc, t->plan, layer_usage, layer), NULL);
    }
}

static om_status tour_model(const tour *t, const char *function_name, om_error *error)
{
    const om_objc *objc = t->objc;
    om_id structure = OM_SEND(objc, t->plan, structure);
    om_id network = OM_SEND(objc, structure, network);
    if (network) {
        tour_layers(t, OM_SEND(objc, network, layers));
        return OM_OK;
    }
    om_id name = NULL;
    OM_TRY(om_objc_string(objc, function_name, &name, error));
    om_id function = OM_SEND(objc, OM_SEND(objc, OM_SEND(objc, structure, program), functions), get, name);
    if (!function)
        return om_error_set(error, OM_UNSUPPORTED, "Core ML's plan has no function '%s'", function_name);
    tour_block(t, OM_SEND(objc, function, body), 0);
    return OM_OK;
}

static om_status plan(const om_objc *objc, void *context, om_error *error)
{
    tour *t = context;
    const om_device_options *options = t->options;
    /* The rest of the plan's interface came with its loader. */
    if (!om_objc_can(objc, objc->classes[OM_MLComputePlan], OM_SEL_load_plan))
        return om_error_set(error, OM_UNSUPPORTED, "Core ML tells its plan from macOS 14.4 and iOS 17.4");
    om_id url = NULL, configuration = NULL;
    OM_TRY(om_objc_url(objc, t->compiled, &url, error));
    OM_TRY(om_device_configuration(objc, options, &configuration, error));
    OM_TRY(load_plan(objc, url, configuration, &t->plan, error));
    return tour_model(t, options->function ? options->function : "main", error);
}

om_status om_device_plan(om_device *device, const char *compiled, const om_device_options *options,
                         om_plan_visitor *visit, void *context, om_error *error)
{
    return om_objc_perform(&device->objc, plan, &(tour){&device->objc, compiled, options, NULL, visit, context}, error);
}
