/* MLComputePlan. The ops are the file's, and the devices are made up: a convolution prefers the Neural Engine, a gather
 * the CPU, and all else the GPU, as far as the compute units allow. Every op of a program costs the same. */
#import "standin.h"

#include <pthread.h>
#include <unistd.h>

#include "coreml/format.h"

#define RECORD(name, ...)           \
    @interface name : StandinRecord \
    @end                            \
    @implementation name            \
    __VA_ARGS__                     \
    @end

/* clang-format off */
RECORD(MLCPUComputeDevice)
RECORD(MLGPUComputeDevice)
RECORD(MLNeuralEngineComputeDevice)
RECORD(MLComputePlanDeviceUsage, PART(preferredComputeDevice))
RECORD(MLComputePlanCost, - (double)weight { return [[parts objectForKey:@"weight"] doubleValue]; })
RECORD(MLModelStructure, PART(program) PART(neuralNetwork))
RECORD(MLModelStructureProgram, PART(functions))
RECORD(MLModelStructureProgramFunction, PART(block))
RECORD(MLModelStructureProgramBlock, PART(operations))
RECORD(MLModelStructureProgramOperation, PART(operatorName) PART(outputs) PART(blocks) PART(cost))
RECORD(MLModelStructureProgramNamedValueType, PART(name))
RECORD(MLModelStructureNeuralNetwork, PART(layers))
RECORD(MLModelStructureNeuralNetworkLayer, PART(type) PART(outputNames))
/* clang-format on */

/* Protobuf field numbers. */
enum { MODEL_NETWORK = 500, MODEL_PROGRAM = 502, KEY = 1, VALUE = 2, FUNCTIONS = 2, SPECIALIZATIONS = 3 };
enum { OPERATIONS = 3, OP_TYPE = 1, OP_OUTPUTS = 3, OP_BLOCKS = 4, NAME = 1 };
enum { LAYERS = 1, LAYER_OUTPUTS = 3, LAYER_CONVOLUTION = 100 };

static NSArray *fields(NSData *message, uint32_t number)
{
    NSMutableArray *found = [NSMutableArray array];
    om_wire_fault fault = OM_WIRE_SOUND;
    for (om_wire w = om_wire_open((om_bytes){[message bytes], [message length]}, &fault); om_wire_next(&w);)
        if (w.field == number)
            [found addObject:[NSData dataWithBytesNoCopy:(void *)w.bytes.data length:w.bytes.size freeWhenDone:NO]];
    return found;
}

static NSData *field(NSData *message, uint32_t number)
{
    return [fields(message, number) lastObject];
}

static NSString *string(NSData *bytes)
{
    return [[[NSString alloc] initWithData:bytes encoding:NSUTF8StringEncoding] autorelease];
}

static id read_block(NSData *message)
{
    NSArray *ops = fields(message, OPERATIONS);
    int working = 0;
    for (NSData *op in ops)
        working += ![string(field(op, OP_TYPE)) isEqual:@"const"];
    id cost = [MLComputePlanCost with:[NSNumber numberWithDouble:1.0 / working], @"weight", nil];
    NSMutableArray *operations = [NSMutableArray array];
    for (NSData *op in ops) {
        NSMutableArray *outputs = [NSMutableArray array], *blocks = [NSMutableArray array];
        for (NSData *output in fields(op, OP_OUTPUTS))
            [outputs addObject:[MLModelStructureProgramNamedValueType with:string(field(output, NAME)), @"name", nil]];
        for (NSData *block in fields(op, OP_BLOCKS))
            [blocks addObject:read_block(block)];
        NSString *type = string(field(op, OP_TYPE));
        BOOL constant = [type isEqual:@"const"];
        [operations addObject:[MLModelStructureProgramOperation
                                  with:constant ? type : [@"ios17." stringByAppendingString:type], @"operatorName",
                                       outputs, @"outputs", blocks, @"blocks", constant ? nil : cost, @"cost", nil]];
    }
    return [MLModelStructureProgramBlock with:operations, @"operations", nil];
}

static id read_program(NSData *message)
{
    NSMutableDictionary *functions = [NSMutableDictionary dictionary];
    for (NSData *entry in fields(message, FUNCTIONS)) {
        id block = read_block(field(field(field(entry, VALUE), SPECIALIZATIONS), VALUE));
        [functions setObject:[MLModelStructureProgramFunction with:block, @"block", nil]
                      forKey:string(field(entry, KEY))];
    }
    return [MLModelStructure with:[MLModelStructureProgram with:functions, @"functions", nil], @"program", nil];
}

static id read_network(NSData *message)
{
    NSMutableArray *layers = [NSMutableArray array];
    for (NSData *layer in fields(message, LAYERS)) {
        NSArray *outputs = [NSArray arrayWithObject:string([fields(layer, LAYER_OUTPUTS) objectAtIndex:0])];
        NSString *type = field(layer, LAYER_CONVOLUTION) ? @"convolution" : @"other";
        [layers addObject:[MLModelStructureNeuralNetworkLayer with:type, @"type", outputs, @"outputNames", nil]];
    }
    return [MLModelStructure with:[MLModelStructureNeuralNetwork with:layers, @"layers", nil], @"neuralNetwork", nil];
}

@interface MLComputePlan : StandinRecord
@end

typedef struct request {
    NSString *path;
    NSInteger units;
    standin_block *handler;
} request;

static MLComputePlan *make_plan(const request *r, NSError **error)
{
    om_error cause = {0};
    om_coreml_file *file = NULL;
    if (!standin_step(@"plan", standin_place_of(r->path, r->units), error))
        return nil;
    if (om_coreml_open([r->path UTF8String], &file, &cause) != OM_OK)
        return standin_fail(error, [NSString stringWithUTF8String:cause.message]);
    NSData *model = [NSData dataWithBytesNoCopy:(void *)file->model.data length:file->model.size freeWhenDone:NO];
    NSData *program = field(model, MODEL_PROGRAM);
    id structure = program ? read_program(program) : read_network(field(model, MODEL_NETWORK));
    om_coreml_close(file);
    return [MLComputePlan with:structure, @"modelStructure", [NSNumber numberWithInteger:r->units], @"units", nil];
}

static int planners;

/* What the handler does not retain dies with this thread's pool. */
static void *answer(void *context)
{
    request *r = context;
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    NSError *error = nil;
    MLComputePlan *plan = make_plan(r, &error);
    ((void (*)(void *, id, id))r->handler->invoke)(r->handler, plan, error);
    [r->path release];
    free(r->handler);
    free(r);
    [pool drain];
    ATOMIC_ADD(planners, -1);
    return NULL;
}

void standin_wait_for_planners(void)
{
    while (ATOMIC_ADD(planners, 0) > 0)
        usleep(1000);
}

@implementation MLComputePlan

PART(modelStructure)

+ (void)loadContentsOfURL:(NSURL *)url
            configuration:(MLModelConfiguration *)configuration
        completionHandler:(standin_block *)handler
{
    CHECK_AVAILABLE();
    request *r = malloc(sizeof *r);
    *r = (request){[standin_model_in(url) retain], configuration -> units, standin_block_copy(handler)};
    static int plans;
    if (ATOMIC_ADD(plans, 1) == 1)
        atexit(standin_wait_for_planners);
    ATOMIC_ADD(planners, 1);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, answer, r) == 0, @"there is no thread");
    pthread_detach(thread);
}

- (id)usageOf:(NSString *)type
{
    NSInteger units = [[parts objectForKey:@"units"] integerValue];
    Class device = [MLCPUComputeDevice class];
    if ((units == UNITS_ALL || units == UNITS_CPU_AND_GPU) && ![type hasSuffix:@"gather"])
        device = [MLGPUComputeDevice class];
    if (units >= UNITS_ALL && [type rangeOfString:@"conv"].length)
        device = [MLNeuralEngineComputeDevice class];
    return [MLComputePlanDeviceUsage with:[device with:nil], @"preferredComputeDevice", nil];
}

- (id)computeDeviceUsageForMLProgramOperation:(MLModelStructureProgramOperation *)operation
{
    return [operation cost] ? [self usageOf:[operation operatorName]] : nil;
}

- (id)estimatedCostOfMLProgramOperation:(MLModelStructureProgramOperation *)operation
{
    return [operation cost];
}

- (id)computeDeviceUsageForNeuralNetworkLayer:(MLModelStructureNeuralNetworkLayer *)layer
{
    return [self usageOf:[layer type]];
}

@end
