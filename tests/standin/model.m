/* MLModel. A compiled bundle is a folder with a copy of the source, and the simulator runs it. */
#import "standin.h"

#include <sys/stat.h>

#include "coreml/format.h"
#include "runtime/engines/file_runner.h"

@interface MLMultiArrayConstraint : StandinRecord
@end
@implementation MLMultiArrayConstraint
PART(shape)
- (NSInteger)dataType
{
    return [[parts objectForKey:@"dataType"] integerValue];
}
@end

@interface MLFeatureDescription : StandinRecord
@end
@implementation MLFeatureDescription
PART(multiArrayConstraint)
@end

@interface MLModelDescription : StandinRecord
@end
@implementation MLModelDescription
PART(outputDescriptionsByName)
@end

static NSString *text(const char *string)
{
    return [NSString stringWithUTF8String:string];
}

NSString *standin_model_in(NSURL *bundle)
{
    NSString *package = [[bundle path] stringByAppendingPathComponent:@"model.mlpackage"];
    return om_exists([package UTF8String]) ? package : [[bundle path] stringByAppendingPathComponent:@"model.mlmodel"];
}

/* What Core ML would hold against the file, or nil. */
static NSString *objection(NSString *path)
{
    om_error error = {0};
    om_coreml_file *file = NULL;
    if (om_coreml_open([path UTF8String], &file, &error) != OM_OK)
        return text(error.message);
    int newest = standin_macos() / 100 - 6; /* macOS 13 reads version 7 */
    if (file->description.spec_version > newest)
        om_error_format(&error, OM_UNSUPPORTED, "specification version %d is too new", file->description.spec_version);
    else if (om_coreml_is_ours(file))
        (void)om_coreml_check(file, &error);
    om_coreml_close(file);
    return error.status == OM_OK ? nil : text(error.message);
}

/* A copy with each element rounded to float16. */
static om_tensor in_half(om_tensor tensor)
{
    size_t count = (size_t)om_type_count(&tensor.type);
    void *halves = [[NSMutableData dataWithLength:count * 2] mutableBytes];
    om_convert_elements(OM_F16, halves, tensor.type.dtype, tensor.data, count);
    tensor.data = [[NSMutableData dataWithLength:om_type_bytes(&tensor.type)] mutableBytes];
    om_convert_elements(tensor.type.dtype, tensor.data, OM_F16, halves, count);
    return tensor;
}

@interface MLModel : StandinObject {
    om_runtime *runtime;
    om_file_runner *runner;
    const om_interface *interface;
    standin_place place;
    BOOL inHalf; /* a NeuralNetwork off the CPU, whose inputs and results are rounded */
    int running;
    long predictions;
    MLDictionaryFeatureProvider *lateInputs; /* those of the last prediction, */
    NSArray *lateData;                       /* and what they then held */
}
@end

@implementation MLModel

+ (NSArray *)availableComputeDevices
{
    CHECK_AVAILABLE();
    return [NSArray array];
}

+ (NSURL *)compileModelAtURL:(NSURL *)url error:(NSError **)error
{
    NSString *source = [url path];
    NSString *cause = objection(source);
    if (cause)
        return standin_fail(error, cause);
    NSString *name = [[[source lastPathComponent] stringByDeletingPathExtension] stringByAppendingString:@".mlmodelc"];
    NSString *bundle = [text(getenv("TMPDIR") ?: "/tmp") stringByAppendingPathComponent:name];
    if (mkdir([bundle UTF8String], 0777) != 0)
        return standin_fail(error, [NSString stringWithFormat:@"%@: %s", bundle, strerror(errno)]);
    NSString *copy = [NSString stringWithFormat:@"%@/model.%@", bundle, [source pathExtension]];
    if (standin_step(@"compile", standin_place_of(source, UNITS_ALL), error) &&
        [[[NSFileManager new] autorelease] copyItemAtPath:source toPath:copy error:error])
        return [NSURL fileURLWithPath:bundle];
    (void)om_remove_tree([bundle UTF8String], NULL);
    return standin_is(@"refuse", @"compile")
               ? standin_fail(error, [@"told to refuse to compile " stringByAppendingString:source])
               : nil;
}

/* Core ML runs the default function, whatever the shapes, unless it is told another. */
- (om_status)open:(NSString *)path function:(NSString *)function error:(om_error *)error
{
    om_options options;
    om_options_init(&options);
    options.engine = OM_ENGINE_SIMULATOR;
    options.threads = 1;
    om_status status = om_runtime_create(&options, (om_log){0}, &runtime, error);
    om_options_free(&options);
    OM_TRY(status);
    OM_TRY(om_file_runner_open(runtime, [path UTF8String], &runner, error));
    const char *name = function ? [function UTF8String] : om_coreml_interface(om_file_runner_file(runner))->function;
    OM_TRY(om_file_runner_choose_function(runner, name, error));
    interface = om_coreml_interface(om_file_runner_file(runner));
    return OM_OK;
}

+ (id)modelWithContentsOfURL:(NSURL *)url configuration:(MLModelConfiguration *)configuration error:(NSError **)error
{
    if (![[[url path] pathExtension] isEqual:@"mlmodelc"])
        return standin_fail(error, @"the model is not compiled");
    standin_place where = standin_place_of(standin_model_in(url), configuration->units);
    if (!standin_step(@"load", where, error))
        return nil;
    if (configuration->strategy == 1)
        standin_note(@"fast prediction");
    if (configuration->reshapes)
        standin_note(configuration->reshapes);
    if (configuration->lowPrecision)
        standin_note(@"low precision");
    if (configuration->function)
        standin_note([@"function " stringByAppendingString:configuration->function]);
    MLModel *model = [[self new] autorelease];
    model->place = where;
    model->inHalf = where.units != UNITS_CPU && [standin_model_in(url) hasSuffix:@".mlmodel"];
    om_error cause = {0};
    BOOL opened = [model open:standin_model_in(url) function:configuration->function error:&cause] == OM_OK;
    return opened ? model : standin_fail(error, text(cause.message));
}

- (MLModelDescription *)modelDescription
{
    NSMutableDictionary *outputs = [NSMutableDictionary dictionary];
    for (const om_feature *f = interface->outputs; f < interface->outputs + interface->n_outputs; f++) {
        NSArray *shape = standin_numbers(f->flexible ? (om_ints){0} : om_type_shape(&f->type));
        NSNumber *code = [NSNumber numberWithInteger:standin_dtype_code(f->type.dtype)];
        id constraint = [MLMultiArrayConstraint with:shape, @"shape", code, @"dataType", nil];
        [outputs setObject:[MLFeatureDescription
                               with:f->kind == OM_FEATURE_ARRAY ? constraint : nil, @"multiArrayConstraint", nil]
                    forKey:text(f->name)];
    }
    return [MLModelDescription with:outputs, @"outputDescriptionsByName", nil];
}

/* The data of each input, which `tensors` then point into; nil if one is missing or of the wrong kind. */
- (NSArray *)read:(MLDictionaryFeatureProvider *)features into:(om_tensor *)tensors
{
    NSMutableArray *all = [NSMutableArray array];
    for (int i = 0; i < interface->n_inputs; i++) {
        const om_feature *feature = &interface->inputs[i];
        MLFeatureValue *value = [features featureValueForName:text(feature->name)];
        NSData *data = nil;
        if (feature->kind == OM_FEATURE_ARRAY && [value multiArrayValue]) {
            data = [[value multiArrayValue] denseData];
            tensors[i].type = *[[value multiArrayValue] tensorType];
        } else if (feature->kind == OM_FEATURE_NUMBER && [value object]) {
            data = [NSData dataWithBytes:&(double){[[value object] doubleValue]} length:sizeof(double)];
            tensors[i].type = feature->type;
        } else if (feature->kind != OM_FEATURE_ARRAY && [value imageBufferValue]) {
            data = standin_image_read([value imageBufferValue], feature -> kind == OM_FEATURE_RGB, &tensors[i].type);
        }
        if (!data || !om_feature_takes(feature, om_type_shape(&tensors[i].type)))
            return nil;
        tensors[i].data = (void *)[data bytes];
        [all addObject:data];
    }
    return all;
}

- (void)dropLateInputs
{
    if (lateInputs) {
        om_tensor tensors[interface->n_inputs + 1];
        REQUIRE([[self read:lateInputs into:tensors] isEqual:lateData], @"an input changed while Core ML held it");
    }
    DESTROY(lateInputs);
    DESTROY(lateData);
}

- (void)dealloc
{
    [self dropLateInputs];
    om_file_runner_close(runner);
    om_runtime_destroy(runtime);
    [super dealloc];
}

/* The simulator's result as the feature's type, spoilt as the settings say. */
- (om_tensor)shape:(const om_tensor *)result as:(const om_feature *)feature
{
    int64_t count = om_type_count(&result->type);
    om_tensor wide = {feature->flexible ? result->type : feature->type,
                      [[NSMutableData dataWithLength:count * sizeof(double)] mutableBytes]};
    double *values = wide.data;
    om_convert_elements(OM_F64, values, result->type.dtype, result->data, (size_t)count);
    if (standin_fault(@"output", @"wrong", place))
        for (int64_t i = 0; i < count; i++)
            values[i] = 1 - values[i];
    if (standin_fault(@"output", @"doubled", place))
        for (int64_t i = 0; i < count; i++)
            values[i] *= 2;
    if (inHalf)
        values = in_half((om_tensor){om_type_make(OM_F64, OM_INTS(count)), values}).data;
    if (standin_fault(@"output", @"nan", place) && count)
        values[count - 1] = NAN;
    if (standin_fault(@"output", @"short", place))
        wide.type = om_type_make(OM_F64, OM_INTS(count - 1));
    while (wide.type.rank < (standin_is(@"output", @"rank5") ? 5 : 1))
        wide.type = om_type_make(OM_F64, om_ints_join(OM_INTS(1), om_type_shape(&wide.type)));
    wide.type.dtype = standin_is(@"output", @"double") ? OM_F64 : feature->type.dtype;
    om_tensor shaped = {wide.type, [[NSMutableData dataWithLength:om_type_bytes(&wide.type)] mutableBytes]};
    om_convert_elements(shaped.type.dtype, shaped.data, OM_F64, values, (size_t)om_type_count(&shaped.type));
    return shaped;
}

- (id)label:(int64_t)index
{
    NSString *label = text(interface->labels[index]);
    return interface->string_labels ? (id)label : (id)[NSNumber numberWithLongLong:[label longLongValue]];
}

- (id)classesOf:(const om_tensor *)result as:(const om_feature *)feature
{
    if (feature->kind == OM_FEATURE_LABEL)
        return interface->string_labels ? [self label:om_element_int(result, 0)]
                                        : [NSNumber numberWithLongLong:om_element_int(result, 0)];
    NSMutableDictionary *scores = [NSMutableDictionary dictionary];
    for (int i = 0; i < interface->n_labels; i++)
        [scores setObject:[NSNumber numberWithDouble:om_element_double(result, i)] forKey:[self label:i]];
    return scores;
}

/* A backing is used on every second prediction only, so that a test meets both outcomes. */
- (MLFeatureValue *)valueOf:(const om_tensor *)result as:(const om_feature *)feature backing:(MLMultiArray *)backing
{
    if (feature->kind == OM_FEATURE_LABEL || feature->kind == OM_FEATURE_SCORES)
        return [MLFeatureValue withObject:[self classesOf:result as:feature]];
    om_tensor tensor = [self shape:result as:feature];
    if (feature->kind != OM_FEATURE_ARRAY) {
        CVPixelBufferRef image =
            standin_image_create(&tensor, feature->kind == OM_FEATURE_RGB, feature->type.dtype == OM_F16);
        MLFeatureValue *value = [MLFeatureValue featureValueWithPixelBuffer:image];
        CVPixelBufferRelease(image);
        return value;
    }
    [backing scribble];
    if (!backing || predictions % 2 || !om_type_equal([backing tensorType], &tensor.type))
        return [MLFeatureValue featureValueWithMultiArray:[MLMultiArray resultWithTensor:&tensor]];
    standin_note(@"backing used");
    [backing fill:tensor.data];
    return [MLFeatureValue featureValueWithMultiArray:backing];
}

- (BOOL)takesBackings:(NSDictionary *)backings
{
    for (const om_feature *f = interface->outputs; f < interface->outputs + interface->n_outputs; f++) {
        MLMultiArray *backing = [backings objectForKey:text(f->name)];
        REQUIRE(!backing || (!f->flexible && om_type_equal([backing tensorType], &f -> type)),
                @"a backing does not fit");
    }
    return ![backings count] || !standin_is(@"refuse", @"backings");
}

- (id)run:(const om_tensor *)inputs state:(MLState *)state backings:(NSDictionary *)backings error:(NSError **)error
{
    om_tensor results[interface->n_outputs + 1];
    memset(results, 0, sizeof results);
    om_error cause = {0};
    om_status status =
        om_file_runner_run(runner, interface, state ? state->contents : NULL, inputs, om_outputs_into(results), &cause);
    NSMutableDictionary *values = [NSMutableDictionary dictionary];
    for (int i = 0; i < interface->n_outputs; i++) {
        NSString *name = text(interface->outputs[i].name);
        if (status == OM_OK && !standin_fault(@"output", @"missing", place))
            [values setObject:[self valueOf:&results[i] as:&interface->outputs[i] backing:[backings objectForKey:name]]
                       forKey:name];
        free(results[i].data);
    }
    if (status != OM_OK)
        return standin_fail(error, text(cause.message));
    return [[[MLDictionaryFeatureProvider alloc] initWithDictionary:values error:error] autorelease];
}

- (id)predict:(MLDictionaryFeatureProvider *)features
        state:(MLState *)state
      options:(MLPredictionOptions *)options
        error:(NSError **)error
{
    [self dropLateInputs];
    predictions++;
    om_tensor inputs[interface->n_inputs + 1];
    NSArray *data = [self read:features into:inputs];
    for (int i = 0; data && inHalf && i < interface->n_inputs; i++)
        inputs[i] = in_half(inputs[i]);
    id results = nil;
    if (!data)
        standin_fail(error, @"an input is missing, or is not what the model describes");
    else if (![self takesBackings:options->backings])
        standin_fail(error, @"told to refuse backings");
    else if (standin_step(@"predict", place, error))
        results = [self run:inputs state:state backings:options->backings error:error];
    if (results) {
        lateInputs = [features retain];
        lateData = [data retain];
    }
    return results;
}

- (id)predictionFromFeatures:(MLDictionaryFeatureProvider *)features
                     options:(MLPredictionOptions *)options
                       error:(NSError **)error
{
    REQUIRE(ATOMIC_ADD(running, 1) == 1, @"two predictions of one model run at once");
    @try {
        return [self predict:features state:nil options:options error:error];
    } @finally {
        ATOMIC_ADD(running, -1);
    }
}

- (id)predictionFromFeatures:(MLDictionaryFeatureProvider *)features
                  usingState:(MLState *)state
                     options:(MLPredictionOptions *)options
                       error:(NSError **)error
{
    CHECK_AVAILABLE();
    REQUIRE(ATOMIC_ADD(running, 1) == 1, @"two predictions of one model run at once");
    REQUIRE(ATOMIC_ADD(state->inUse, 1) == 1, @"two predictions use one state at once");
    @try {
        return [self predict:features state:state options:options error:error];
    } @finally {
        ATOMIC_ADD(state->inUse, -1);
        ATOMIC_ADD(running, -1);
    }
}

- (MLState *)newState
{
    CHECK_AVAILABLE();
    om_error error;
    MLState *state = [MLState new];
    REQUIRE(om_file_runner_make_state(runner, &state->contents, &error) == OM_OK, @"%s", error.message);
    return state;
}

@end
