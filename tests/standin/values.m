/* Arrays and feature values. */
#import "standin.h"

NSInteger standin_dtype_code(om_dtype dtype)
{
    return (om_is_float(dtype) ? 0x10000 : 0x20000) | (NSInteger)(8 * om_dtype_size(dtype));
}

NSArray *standin_numbers(om_ints values)
{
    NSMutableArray *numbers = [NSMutableArray array];
    for (int i = 0; i < values.count; i++)
        [numbers addObject:[NSNumber numberWithLongLong:values.at[i]]];
    return numbers;
}

@implementation MLMultiArray

/* Rows are `multiple` elements apart, or a multiple of that. The padding holds NaN, or -1. */
- (void)layOutWithRows:(int64_t)multiple reversed:(BOOL)reversed
{
    int64_t extent = 1;
    steps.count = type.rank;
    for (int i = 0; i < type.rank; i++) {
        int axis = reversed ? i : type.rank - 1 - i;
        steps.at[axis] = extent;
        extent *= i == 0 ? (type.dim[axis] + multiple - 1) / multiple * multiple : type.dim[axis];
    }
    claimed = extent * (NSInteger)om_dtype_size(type.dtype);
    [storage release];
    storage = [[NSMutableData alloc] initWithLength:(NSUInteger)claimed];
    [self scribble];
}

- (void)scribble
{
    if ([storage length])
        memset([storage mutableBytes], 0xff, [storage length]);
}

- (id)initWithShape:(NSArray *)shape dataType:(NSInteger)code error:(NSError **)error
{
    self = [super init];
    const om_dtype dtypes[] = {OM_I32, OM_F32, OM_F64, OM_F16};
    for (int i = 0; i < OM_COUNT(dtypes); i++)
        if (standin_dtype_code(dtypes[i]) == code)
            type.dtype = dtypes[i];
    if (type.dtype == OM_NO_DTYPE || [shape count] == 0 || [shape count] > OM_MAX_RANK) {
        [self release];
        return standin_fail(error, @"there is no such array");
    }
    for (NSNumber *size in shape)
        type.dim[type.rank++] = [size longLongValue];
    [self layOutWithRows:1 reversed:NO];
    return self;
}

+ (id)resultWithTensor:(const om_tensor *)tensor
{
    MLMultiArray *array = [[self new] autorelease];
    array->type = tensor->type;
    [array layOutWithRows:16 reversed:standin_is(@"output", @"column-major")];
    [array fill:tensor->data];
    if (standin_is(@"output", @"overrun"))
        array->claimed = 1;
    return array;
}

- (void)dealloc
{
    [storage release];
    [super dealloc];
}

- (void)exchange:(char *)dense writing:(BOOL)writing
{
    size_t width = om_dtype_size(type.dtype);
    char *bytes = [storage mutableBytes];
    int64_t run = steps.at[type.rank - 1] == 1 ? type.dim[type.rank - 1] : 1;
    for (int64_t i = 0, count = om_type_count(&type); i < count; i += run) {
        int64_t offset = 0;
        for (int64_t axis = type.rank - 1, rest = i; axis >= 0; rest /= type.dim[axis--])
            offset += rest % type.dim[axis] * steps.at[axis];
        char *ours = bytes + offset * width, *theirs = dense + i * width;
        memcpy(writing ? ours : theirs, writing ? theirs : ours, run * width);
    }
}

- (void)fill:(const void *)dense
{
    [self exchange:(char *)dense writing:YES];
}

- (NSData *)denseData
{
    NSMutableData *dense = [NSMutableData dataWithLength:om_type_bytes(&type)];
    [self exchange:[dense mutableBytes] writing:NO];
    return dense;
}

- (const om_type *)tensorType
{
    return &type;
}

- (NSArray *)shape
{
    return standin_numbers(om_type_shape(&type));
}

- (NSArray *)strides
{
    return standin_numbers(steps);
}

- (NSInteger)dataType
{
    return standin_dtype_code(type.dtype);
}

- (void *)dataPointer
{
    standin_note(@"dataPointer");
    return [storage mutableBytes];
}

/* The bytes last only for the handler. */
- (void)getBytesWithHandler:(standin_block *)handler
{
    CHECK_AVAILABLE();
    standin_block *block = standin_block_copy(handler);
    NSMutableData *lent = [storage mutableCopy];
    ((void (*)(void *, const void *, NSInteger))block->invoke)(block, [lent bytes], claimed);
    memset([lent mutableBytes], 0xff, [lent length]);
    [lent release];
    free(block);
}

/* Apple's may move to memory with other strides here, so this one always does. */
- (void)getMutableBytesWithHandler:(standin_block *)handler
{
    CHECK_AVAILABLE();
    NSData *dense = [self denseData];
    [self layOutWithRows:4 reversed:NO];
    [self fill:[dense bytes]];
    standin_block *block = standin_block_copy(handler);
    ((void (*)(void *, void *, NSInteger, NSArray *))block->invoke)(block, [storage mutableBytes], claimed,
                                                                    [self strides]);
    free(block);
}

@end

@implementation MLFeatureValue

+ (id)featureValueWithMultiArray:(MLMultiArray *)value
{
    REQUIRE([value isKindOfClass:[MLMultiArray class]], @"this is no array");
    MLFeatureValue *feature = [self new];
    feature->array = [value retain];
    return [feature autorelease];
}

+ (id)featureValueWithPixelBuffer:(CVPixelBufferRef)value
{
    MLFeatureValue *feature = [self new];
    feature->image = CVPixelBufferRetain(value);
    return [feature autorelease];
}

+ (id)withObject:(id)value
{
    MLFeatureValue *feature = [self new];
    feature->object = [value retain];
    return [feature autorelease];
}

+ (id)featureValueWithDouble:(double)value
{
    return [self withObject:[NSNumber numberWithDouble:value]];
}

- (id)object
{
    return object;
}

- (NSString *)stringValue
{
    return [object isKindOfClass:[NSString class]] ? object : nil;
}

- (long long)int64Value
{
    return [object isKindOfClass:[NSNumber class]] ? [object longLongValue] : 0;
}

- (NSDictionary *)dictionaryValue
{
    return [object isKindOfClass:[NSDictionary class]] ? object : nil;
}

- (void)dealloc
{
    [object release];
    [array release];
    CVPixelBufferRelease(image);
    [super dealloc];
}

- (MLMultiArray *)multiArrayValue
{
    return array;
}

- (CVPixelBufferRef)imageBufferValue
{
    return image;
}

@end

@implementation MLDictionaryFeatureProvider

- (id)initWithDictionary:(NSDictionary *)dictionary error:(NSError **)error
{
    self = [super init];
    parts = [dictionary copy];
    for (id name in parts)
        if (![[parts objectForKey:name] isKindOfClass:[MLFeatureValue class]]) {
            [self release];
            return standin_fail(error, @"this is no feature value");
        }
    return self;
}

- (MLFeatureValue *)featureValueForName:(NSString *)name
{
    return [parts objectForKey:name];
}

@end
