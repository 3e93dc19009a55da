/* Opening Core ML, and compiling and loading models. */
#include "runtime/apple/bridge.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtime/cache/disk.h"

/* As a stage's name, but not hidden. */
#define SOURCE_PREFIX (&OM_STAGE_PREFIX[1])

#ifdef __x86_64__
#define ARCHITECTURE "x86_64" /* also under Rosetta, where the machine's model is an arm64 one */
#else
#define ARCHITECTURE "arm64"
#endif

/* Apple's iOS simulator runs on its host's kernel, which may be newer than its frameworks. */
static int ios_release(const om_objc *objc)
{
    int major = objc->macos / 100;
    int ios = major >= 26 ? major : major + 3;
    if (!om_objc_can(objc, om_objc_new(objc, OM_MLModelConfiguration), OM_SEL_set_function))
        ios = OM_MIN(ios, 17);
    if (!om_objc_can(objc, objc->classes[OM_MLModel], OM_SEL_devices))
        ios = OM_MIN(ios, 16);
    return ios;
}

static om_status describe_system(const om_objc *objc, void *context, om_error *error)
{
    (void)error;
    om_system *system = context;
    system->ios = ios_release(objc);
    (void)snprintf(system->build, sizeof system->build, "%s %s %s " ARCHITECTURE,
                   om_objc_fact(objc, "kern.osversion").text, om_objc_fact(objc, "hw.model").text,
                   om_objc_fact(objc, "hw.machine").text);
    (void)snprintf(system->release, sizeof system->release, "%s", om_objc_fact(objc, "kern.osproductversion").text);
    (void)snprintf(system->chip, sizeof system->chip, "%s", om_objc_fact(objc, "machdep.cpu.brand_string").text);
    return OM_OK;
}

om_status om_device_open(om_device **out, om_error *error)
{
    om_device opened;
    *out = NULL;
    OM_TRY(om_objc_open(&opened.objc, error));
    OM_TRY(om_objc_perform(&opened.objc, describe_system, &opened.system, error));
    if (!(*out = malloc(sizeof **out)))
        return om_no_memory(error);
    **out = opened;
    return OM_OK;
}

void om_device_close(om_device *device)
{
    free(device);
}

const om_system *om_device_system(const om_device *device)
{
    return &device->system;
}

/* Foundation moves between volumes, and on APFS its copies share their blocks. */
static om_status transfer(const om_objc *objc, const char *from, const char *to, bool move, om_error *error)
{
    om_id source = NULL, destination = NULL, problem = NULL;
    OM_TRY(om_objc_string(objc, from, &source, error));
    OM_TRY(om_objc_string(objc, to, &destination, error));
    om_id files = om_objc_new(objc, OM_NSFileManager);
    if (move ? OM_SEND(objc, files, move_file, source, destination, &problem)
             : OM_SEND(objc, files, copy_file, source, destination, &problem))
        return OM_OK;
    om_objc_describe(objc, problem, OM_IO_ERROR, move ? "it cannot be moved" : "it cannot be copied", error);
    om_error_prefix(error, "'%s'", from);
    return OM_IO_ERROR;
}

/* Core ML names its result after the source and puts it in the user's one temporary folder, where two compilations of
 * a "model.mlpackage" would meet. So it gets a copy that is named after the stage. */
static om_status copy_source(const om_objc *objc, const char *source, const om_stage *stage, om_path *copy,
                             om_error *error)
{
    OM_TRY(om_path_format(copy, error, "%s/%s.%s", stage->folder.text, om_path_name(stage->folder.text) + 1,
                          om_is_folder(source) ? "mlpackage" : "mlmodel"));
    om_path target; /* A link would be copied as a link. */
    if (!realpath(source, target.text))
        return om_error_errno(error, "open", source);
    return transfer(objc, target.text, copy->text, false, error);
}

typedef struct compilation {
    const char *source;
    om_stage stage;
} compilation;

static om_status compile(const om_objc *objc, void *context, om_error *error)
{
    const compilation *c = context;
    om_path copy;
    om_id url = NULL, problem = NULL;
    OM_TRY(copy_source(objc, c->source, &c->stage, &copy, error));
    OM_TRY(om_objc_url(objc, copy.text, &url, error));
    om_id result = OM_SEND_CLASS(objc, MLModel, compile, url, &problem);
    if (!result)
        return om_objc_refusal(objc, problem, "Core ML cannot compile the model", error);

    const char *bundle = om_objc_text(objc, OM_SEND(objc, result, path));
    om_status status = transfer(objc, bundle, c->stage.path.text, true, error);
    (void)om_remove_tree(bundle, NULL);
    om_path temporary_folder;
    if (om_path_parent(bundle, &temporary_folder, NULL) == OM_OK)
        om_sweep_leftovers(temporary_folder.text, SOURCE_PREFIX, ".mlmodelc");
    return status;
}

om_status om_device_compile(om_device *device, const char *source, const char *compiled, om_error *error)
{
    compilation c = {.source = source};
    OM_TRY(om_stage_begin(&c.stage, compiled, error));
    om_status status = om_objc_perform(&device->objc, compile, &c, error);
    if (status == OM_OK)
        return om_stage_publish(&c.stage, false, error);
    om_stage_discard(&c.stage);
    return status;
}

static void give_hints(const om_objc *objc, const om_device_options *options, om_id configuration)
{
    static const long frequencies[] = {[OM_RESHAPES_FREQUENT] = OM_MLReshapeFrequencyHintFrequent,
                                       [OM_RESHAPES_INFREQUENT] = OM_MLReshapeFrequencyHintInfrequent};
    if (!(options->fast_prediction || options->reshapes) || !om_objc_can(objc, configuration, OM_SEL_set_hints))
        return;
    om_id hints = om_objc_new(objc, OM_MLOptimizationHints);
    if (options->reshapes && om_objc_can(objc, hints, OM_SEL_set_reshapes))
        OM_SEND(objc, hints, set_reshapes, frequencies[options->reshapes]);
    if (options->fast_prediction && om_objc_can(objc, hints, OM_SEL_set_strategy))
        OM_SEND(objc, hints, set_strategy, OM_MLSpecializationStrategyFastPrediction);
    OM_SEND(objc, configuration, set_hints, hints); /* which copies them */
}

static om_status choose_function(const om_objc *objc, om_id configuration, const char *function, om_error *error)
{
    if (!om_objc_can(objc, configuration, OM_SEL_set_function))
        return om_error_set(error, OM_UNSUPPORTED, "choosing the function '%s' needs macOS 15 or iOS 18", function);
    om_id name = NULL;
    OM_TRY(om_objc_string(objc, function, &name, error));
    OM_SEND(objc, configuration, set_function, name);
    return OM_OK;
}

om_status om_device_configuration(const om_objc *objc, const om_device_options *options, om_id *out, om_error *error)
{
    static const long units[] = {[OM_UNITS_ALL] = OM_MLComputeUnitsAll,
                                 [OM_UNITS_CPU_ONLY] = OM_MLComputeUnitsCPUOnly,
                                 [OM_UNITS_CPU_AND_GPU] = OM_MLComputeUnitsCPUAndGPU,
                                 [OM_UNITS_CPU_AND_NEURAL_ENGINE] = OM_MLComputeUnitsCPUAndNeuralEngine};
    if (options->compute_units == OM_UNITS_CPU_AND_NEURAL_ENGINE && objc->macos < 1300)
        return om_error_set(error, OM_DEVICE_ERROR,
                            "Core ML has these compute units from macOS 13 and iOS 16; use ALL");
    om_id configuration = *out = om_objc_new(objc, OM_MLModelConfiguration);
    if (!configuration)
        return om_no_memory(error);
    OM_SEND(objc, configuration, set_units, units[options->compute_units]);
    OM_SEND(objc, configuration, set_low_precision, options->low_precision_accumulation);
    give_hints(objc, options, configuration);
    return options->function ? choose_function(objc, configuration, options->function, error) : OM_OK;
}

typedef struct loading {
    const char *compiled;
    const om_device_options *options;
    om_device_model *model;
} loading;

static om_status load(const om_objc *objc, void *context, om_error *error)
{
    const loading *l = context;
    om_id url = NULL, configuration = NULL, problem = NULL;
    OM_TRY(om_objc_url(objc, l->compiled, &url, error));
    OM_TRY(om_device_configuration(objc, l->options, &configuration, error));
    l->model->model = OM_SEND(objc, OM_SEND_CLASS(objc, MLModel, load, url, configuration, &problem), retain);
    if (!l->model->model)
        return om_objc_refusal(objc, problem, "Core ML cannot load the model", error);
    if (om_objc_can(objc, om_objc_new(objc, OM_MLPredictionOptions), OM_SEL_set_backings))
        l->model->backings = OM_SEND_CLASS(objc, NSMutableDictionary, new);
    return OM_OK;
}

om_status om_device_load(om_device *device, const char *compiled, const om_device_options *options,
                         om_device_model **out, om_error *error)
{
    if (!(*out = malloc(sizeof **out)))
        return om_no_memory(error);
    **out = (om_device_model){.objc = &device->objc};
    om_status status = om_objc_perform(&device->objc, load, &(loading){compiled, options, *out}, error);
    if (status != OM_OK) {
        om_device_release(*out);
        *out = NULL;
    }
    return status;
}

static om_status release(const om_objc *objc, void *context, om_error *error)
{
    (void)error;
    om_device_model *model = context;
    OM_SEND(objc, model->model, release);
    OM_SEND(objc, model->backings, release);
    return OM_OK;
}

void om_device_release(om_device_model *model)
{
    if (model)
        (void)om_objc_perform(model->objc, release, model, NULL);
    free(model);
}
