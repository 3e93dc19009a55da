/* One prediction. */
#include "runtime/apple/bridge.h"
#include "runtime/apple/features.h"

static om_status add_input(const om_objc *objc, om_id values, const om_binding *input, om_error *error)
{
    om_id name = NULL, value = NULL;
    OM_TRY(om_objc_string(objc, input->name, &name, error));
    om_status status = om_feature_create(objc, input, &value, error);
    if (status == OM_OK)
        OM_SEND(objc, values, put, value, name);
    else
        om_error_prefix(error, "input '%s'", input->name);
    return status;
}

static om_status gather_inputs(const om_objc *objc, const om_binding *inputs, int count, om_id *out, om_error *error)
{
    om_id values = om_objc_new(objc, OM_NSMutableDictionary);
    if (!values)
        return om_no_memory(error);
    for (int i = 0; i < count; i++)
        OM_TRY(add_input(objc, values, &inputs[i], error));
    om_id problem = NULL;
    om_id blank = OM_SEND_CLASS(objc, MLDictionaryFeatureProvider, alloc);
    *out = OM_SEND(objc, OM_SEND(objc, blank, init_features, values, &problem), autorelease);
    return *out ? OM_OK : om_objc_refusal(objc, problem, "Core ML does not take the inputs", error);
}

static bool is_declared(const om_device_model *model, om_id name, const om_type *type)
{
    const om_objc *objc = model->objc;
    om_id features = OM_SEND(objc, OM_SEND(objc, model->model, description), output_features);
    om_id constraint = OM_SEND(objc, OM_SEND(objc, features, get, name), constraint);
    return om_array_dtype(OM_SEND(objc, constraint, declared_dtype)) == type->dtype &&
           om_ints_equal(om_objc_ints(objc, OM_SEND(objc, constraint, declared_shape)), om_type_shape(type));
}

/* Backings spare Core ML an allocation for each output of each call. They are the model's own arrays rather than the
 * caller's buffers, because Core ML keeps what it is given for longer than those live. Gives whether there are any. */
static bool prepare_backings(om_device_model *model, const om_binding *outputs, int count)
{
    const om_objc *objc = model->objc;
    for (const om_binding *output = outputs; model->backings && output < outputs + count; output++) {
        om_id name = NULL, array = NULL;
        if (!output->tensor.data || om_objc_string(objc, output->name, &name, NULL) != OM_OK ||
            !is_declared(model, name, &output->tensor.type))
            return false;
        if (OM_SEND(objc, model->backings, get, name))
            continue;
        if (om_array_create(objc, &output->tensor.type, &array, NULL) != OM_OK)
            return false;
        OM_SEND(objc, model->backings, put, array, name);
    }
    return model->backings != NULL;
}

/* A backing is only a proposal, so what is read is the array that came back, whichever that is. */
static om_status read_output(const om_objc *objc, om_id results, om_binding *output, om_error *error)
{
    om_id name = NULL;
    OM_TRY(om_objc_string(objc, output->name, &name, error));
    om_status status = om_feature_read(objc, OM_SEND(objc, results, feature, name), output, error);
    if (status != OM_OK)
        om_error_prefix(error, "output '%s'", output->name);
    return status;
}

typedef struct prediction {
    om_device_model *model;
    om_device_state *state;
    const om_binding *inputs;
    int n_inputs;
    om_binding *outputs;
    int n_outputs;
    bool blames_backings; /* they were offered, and Core ML gave no result */
} prediction;

static om_status predict(const om_objc *objc, prediction *p, bool with_backings, om_error *error)
{
    om_id inputs = NULL, problem = NULL, options = om_objc_new(objc, OM_MLPredictionOptions);
    OM_TRY(gather_inputs(objc, p->inputs, p->n_inputs, &inputs, error));
    if (with_backings)
        OM_SEND(objc, options, set_backings, p->model->backings);
    p->blames_backings = with_backings;
    om_id results = p->state
                        ? OM_SEND(objc, p->model->model, predict_with_state, inputs, p->state->state, options, &problem)
                        : OM_SEND(objc, p->model->model, predict, inputs, options, &problem);
    if (!results)
        return om_objc_refusal(objc, problem, "Core ML cannot run the model", error);
    p->blames_backings = false;
    for (int i = 0; i < p->n_outputs; i++)
        OM_TRY(read_output(objc, results, &p->outputs[i], error));
    return OM_OK;
}

/* A call that changes a state cannot be tried twice, so it is offered none. */
static om_status predict_offering_backings(const om_objc *objc, void *context, om_error *error)
{
    prediction *p = context;
    return predict(objc, p, !p->state && prepare_backings(p->model, p->outputs, p->n_outputs), error);
}

/* Some models fail on backings instead of ignoring them. */
static om_status predict_without_backings(const om_objc *objc, void *context, om_error *error)
{
    prediction *p = context;
    OM_TRY(predict(objc, p, false, error));
    OM_SEND(objc, p->model->backings, release);
    p->model->backings = NULL;
    return OM_OK;
}

om_status om_device_predict(om_device_model *model, om_device_state *state, const om_binding *inputs, int n_inputs,
                            om_binding *outputs, int n_outputs, om_error *error)
{
    prediction p = {model, state, inputs, n_inputs, outputs, n_outputs, false};
    om_status status = om_objc_perform(model->objc, predict_offering_backings, &p, error);
    return p.blames_backings ? om_objc_perform(model->objc, predict_without_backings, &p, error) : status;
}
