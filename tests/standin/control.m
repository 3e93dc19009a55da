/* What a test tells the stand-in and learns from it, and the system that the stand-in poses as. */
#import "standin.h"

#include <objc/runtime.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "coreml/coreml.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static NSDictionary *settings;
static NSCountedSet *events;
static long live_objects;
static int macos;

/* Takes "key=word,word key=word". */
void standin_configure(const char *text)
{
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    [NSFileManager defaultManager]; /* GNUstep's other file managers fail until this one exists. */
    NSMutableDictionary *parsed = [NSMutableDictionary new];
    for (NSString *setting in [[NSString stringWithUTF8String:text] componentsSeparatedByString:@" "]) {
        NSArray *sides = [setting componentsSeparatedByString:@"="];
        [parsed setObject:[[sides lastObject] componentsSeparatedByString:@","] forKey:[sides objectAtIndex:0]];
    }
    macos = [[[parsed objectForKey:@"macos"] lastObject] intValue];
    pthread_mutex_lock(&lock);
    [settings release];
    settings = parsed;
    events = events ?: [NSCountedSet new];
    pthread_mutex_unlock(&lock);
    [pool drain];
}

static void configure_from_environment(void)
{
    if (!settings)
        standin_configure(getenv("ONEMIL_STANDIN") ?: "");
}

static NSArray *words_of(NSString *key)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_from_environment);
    pthread_mutex_lock(&lock);
    NSArray *words = [[settings objectForKey:key] retain];
    pthread_mutex_unlock(&lock);
    return [words autorelease];
}

BOOL standin_is(NSString *key, NSString *word)
{
    return [words_of(key) containsObject:word];
}

int standin_macos(void)
{
    return macos;
}

void standin_note(NSString *event)
{
    pthread_mutex_lock(&lock);
    [events addObject:event];
    pthread_mutex_unlock(&lock);
}

void standin_forget_events(void)
{
    pthread_mutex_lock(&lock);
    [events removeAllObjects];
    pthread_mutex_unlock(&lock);
}

long standin_events(const char *event)
{
    NSString *name = [[NSString alloc] initWithUTF8String:event];
    pthread_mutex_lock(&lock);
    long count = (long)[events countForObject:name];
    pthread_mutex_unlock(&lock);
    [name release];
    return count;
}

void standin_count_object(int change)
{
    ATOMIC_ADD(live_objects, change);
}

long standin_live_objects(void)
{
    standin_wait_for_planners();
    return ATOMIC_ADD(live_objects, 0);
}

/* Without the setting `kernel`, the bridge finds no Core ML. */
int sysctlbyname(const char *name, char *value, size_t *size, void *new_value, size_t new_size)
{
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    NSString *key = !strcmp(name, "kern.osrelease")             ? @"kernel"
                    : !strcmp(name, "kern.osversion")           ? @"build"
                    : !strcmp(name, "kern.osproductversion")    ? @"release"
                    : !strcmp(name, "machdep.cpu.brand_string") ? @"chip"
                                                                : @"machine";
    const char *text = [[words_of(key) lastObject] UTF8String];
    BOOL known = text && strlen(text) < *size && !new_value && !new_size;
    if (known)
        *size = strlen(strcpy(value, text)) + 1;
    [pool drain];
    return known ? 0 : -1;
}

NSString *standin_units_name(NSInteger units)
{
    NSString *names[] = {@"CPUOnly", @"CPUAndGPU", @"ALL", @"CPUAndNeuralEngine"};
    return names[units];
}

static void look_at_op(void *place, const char *type, bool half)
{
    (void)half;
    ((standin_place *)place)->spared &= !standin_is(@"op", [NSString stringWithUTF8String:type]);
}

standin_place standin_place_of(NSString *model, NSInteger units)
{
    standin_place place = {units, words_of(@"op") != nil};
    om_coreml_file *file = NULL;
    if (place.spared && om_coreml_open([model UTF8String], &file, NULL) == OM_OK) {
        om_coreml_visit_ops(file, look_at_op, &place);
        om_coreml_close(file);
    }
    return place;
}

BOOL standin_fault(NSString *key, NSString *word, standin_place place)
{
    return standin_is(key, word) && !place.spared &&
           (!words_of(@"on") || standin_is(@"on", standin_units_name(place.units)));
}

static NSError *make_error(NSString *text, NSInteger code, NSError *cause)
{
    NSDictionary *details =
        [NSDictionary dictionaryWithObjectsAndKeys:text, NSLocalizedDescriptionKey, cause, @"NSUnderlyingError", nil];
    return [NSError errorWithDomain:@"com.apple.CoreML" code:code userInfo:details];
}

id standin_fail(NSError **error, NSString *cause)
{
    if (error)
        *error = make_error(@"The stand-in failed", 0, make_error(cause, -14, nil));
    return nil;
}

BOOL standin_step(NSString *step, standin_place place, NSError **error)
{
    standin_note(step);
    standin_note([NSString stringWithFormat:@"%@ %@", step, standin_units_name(place.units)]);
    if (standin_fault(@"print", step, place))
        printf("E5RT encountered the stand-in\n");
    while (standin_fault(@"hold", step, place))
        usleep(1000);
    if (standin_fault(@"die", step, place))
        raise(SIGKILL);
    if (standin_fault(@"raise", step, place))
        [NSException raise:NSGenericException format:@"told to raise at %@", step];
    if (!standin_fault(@"refuse", step, place))
        return YES;
    standin_fail(error, [@"told to refuse to " stringByAppendingString:step]);
    return NO;
}

standin_block *standin_block_copy(const standin_block *block)
{
    extern void *_NSConcreteStackBlock;
    enum { HAS_SIGNATURE = 1 << 30 };
    REQUIRE(block->isa == &_NSConcreteStackBlock && block->flags == HAS_SIGNATURE &&
                block->descriptor->size >= sizeof *block && block->descriptor->signature[0] == 'v',
            @"this is no block");
    return memcpy(malloc(block->descriptor->size), block, block->descriptor->size);
}

static BOOL is_published(SEL selector)
{
    static const struct {
        const char *name;
        int since;
    } newer[] = {{"setOutputBackings:", 1100},
                 {"getBytesWithHandler:", 1203},
                 {"getMutableBytesWithHandler:", 1203},
                 {"availableComputeDevices", 1400},
                 {"setOptimizationHints:", 1404},
                 {"setReshapeFrequency:", 1404},
                 {"loadContentsOfURL:configuration:completionHandler:", 1404},
                 {"setFunctionName:", 1500},
                 {"newState", 1500},
                 {"predictionFromFeatures:usingState:options:error:", 1500},
                 {"getMultiArrayForStateNamed:handler:", 1500},
                 {"setSpecializationStrategy:", 1500}};
    for (int i = 0; i < OM_COUNT(newer); i++)
        if (strcmp(sel_getName(selector), newer[i].name) == 0)
            return macos >= newer[i].since;
    return YES;
}

@implementation StandinObject

+ (id)allocWithZone:(NSZone *)zone
{
    standin_count_object(1);
    return [super allocWithZone:zone];
}

- (void)dealloc
{
    standin_count_object(-1);
    [super dealloc];
}

+ (BOOL)respondsToSelector:(SEL)selector
{
    return is_published(selector) && class_respondsToSelector(object_getClass(self), selector);
}

- (BOOL)respondsToSelector:(SEL)selector
{
    return is_published(selector) && [super respondsToSelector:selector];
}

@end

@implementation StandinRecord

+ (id)with:(id)first, ...
{
    NSMutableDictionary *given = [NSMutableDictionary new];
    va_list rest;
    va_start(rest, first);
    for (id part = first; part; part = va_arg(rest, id))
        [given setObject:part forKey:va_arg(rest, id)];
    va_end(rest);
    StandinRecord *record = [self new];
    record->parts = given;
    return [record autorelease];
}

- (void)dealloc
{
    [parts release];
    [super dealloc];
}

@end
