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

static void describe_system(const om_objc *objc, om_system *system)
{
    om_id pool = om_objc_begin(objc);
    system->ios = ios_release(objc);
    om_objc_end(objc, pool);
    (void)snprintf(system->build, sizeof system->build, "%s %s %s " ARCHITECTURE,
                   om_objc_fact(objc, "kern.osversion").text, om_objc_fact(objc, "hw.model").text,
                   om_objc_fact(objc, "hw.machine").text);
}

om_status om_device_open(om_device **out, om_error *error)
{
    om_objc objc;
    *out = NULL;
    OM_TRY(om_objc_open(&objc, error));
    om_device *device = *out = malloc(sizeof *device);
    if (!device)
        return om_no_memory(error);
    device->objc = objc;
    describe_system(&objc, &device->system);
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
    char *target = realpath(source, NULL); /* A link would be copied as a link. */
    if (!target)
        return om_error_errno(error, "open", source);
    om_status status = transfer(objc, target, copy->text, false, error);
    free(target);
    return status;
}

static om_status compile(const om_objc *objc, const char *source, const om_stage *stage, om_error *error)
{
    om_path copy;
    om_id url = NULL, problem = NULL;
    OM_TRY(copy_source(objc, source, stage, &copy, error));
    OM_TRY(om_objc_url(objc, copy.text, &url, error));
    om_id result = OM_SEND_CLASS(objc, MLModel, compile, url, &problem);
    if (!result)
        return om_objc_refusal(objc, problem, "Core ML cannot compile the model", error);

    const char *bundle = om_objc_text(objc, OM_SEND(objc, result, path));
    om_status status = transfer(objc, bundle, stage->path.text, true, error);
    (void)om_remove_tree(bundle, NULL);
    om_path temporary_folder;
    if (om_path_parent(bundle, &temporary_folder, NULL) == OM_OK)
        om_sweep_leftovers(temporary_folder.text, SOURCE_PREFIX, ".mlmodelc");
    return status;
}

om_status om_device_compile(om_device *device, const char *source, const char *compiled, om_error *error)
{
    om_stage stage;
    OM_TRY(om_stage_begin(&stage, compiled, error));
    om_id pool = om_objc_begin(&device->objc);
    om_status status = compile(&device->objc, source, &stage, error);
    om_objc_end(&device->objc, pool);
    if (status == OM_OK)
        return om_stage_publish(&stage, false, error);
    om_stage_discard(&stage);
    return status;
}

static void ask_for_fast_prediction(const om_objc *objc, om_id configuration)
{
    if (!om_objc_can(objc, configuration, OM_SEL_set_hints))
        return;
    om_id hints = om_objc_new(objc, OM_MLOptimizationHints);
    if (!om_objc_can(objc, hints, OM_SEL_set_strategy))
        return;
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
    if (options->fast_prediction)
        ask_for_fast_prediction(objc, configuration);
    return options->function ? choose_function(objc, configuration, options->function, error) : OM_OK;
}

static om_status load(const om_objc *objc, const char *compiled, const om_device_options *options,
                      om_device_model **out, om_error *error)
{
    om_id url = NULL, configuration = NULL, problem = NULL;
    OM_TRY(om_objc_url(objc, compiled, &url, error));
    OM_TRY(om_device_configuration(objc, options, &configuration, error));
    om_id model = OM_SEND_CLASS(objc, MLModel, load, url, configuration, &problem);
    if (!model)
        return om_objc_refusal(objc, problem, "Core ML cannot load the model", error);
    if (!(*out = malloc(sizeof **out)))
        return om_no_memory(error);
    bool takes_backings = om_objc_can(objc, om_objc_new(objc, OM_MLPredictionOptions), OM_SEL_set_backings);
    **out = (om_device_model){objc, OM_SEND(objc, model, retain),
                              takes_backings ? OM_SEND_CLASS(objc, NSMutableDictionary, new) : NULL};
    return OM_OK;
}

om_status om_device_load(om_device *device, const char *compiled, const om_device_options *options,
                         om_device_model **out, om_error *error)
{
    *out = NULL;
    om_id pool = om_objc_begin(&device->objc);
    om_status status = load(&device->objc, compiled, options, out, error);
    om_objc_end(&device->objc, pool);
    return status;
}

void om_device_release(om_device_model *model)
{
    if (!model)
        return;
    om_id pool = om_objc_begin(model->objc);
    OM_SEND(model->objc, model->model, release);
    OM_SEND(model->objc, model->backings, release);
    om_objc_end(model->objc, pool);
    free(model);
}
