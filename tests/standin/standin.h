/* A stand-in for Core ML, for tests only: its classes on GNUstep, with the simulator's arithmetic. It shares no
 * declaration with the bridge. A misuse ends the process, so that the safety net cannot hide it.
 * docs/apple.md lists the settings. */
#ifndef OM_TESTS_STANDIN_H
#define OM_TESTS_STANDIN_H

#import <Foundation/Foundation.h>

#include "base/tensor.h"

#define REQUIRE(condition, ...) \
    do {                        \
        if (!(condition)) {     \
            NSLog(__VA_ARGS__); \
            abort();            \
        }                       \
    } while (0)

/* gcc's Objective-C has no _Atomic. */
#define ATOMIC_ADD(variable, change) __atomic_add_fetch(&(variable), change, __ATOMIC_SEQ_CST)

enum { UNITS_CPU, UNITS_CPU_AND_GPU, UNITS_ALL, UNITS_CPU_AND_NEURAL_ENGINE };

/* Whether the setting `key` lists `word`. */
BOOL standin_is(NSString *key, NSString *word);
/* The macOS that the frameworks pose as, as 100 * major + minor. */
int standin_macos(void);
void standin_note(NSString *event);
NSString *standin_units_name(NSInteger units);
/* A model on some compute units. */
typedef struct standin_place {
    NSInteger units;
    BOOL spared; /* it has none of the ops that the setting `op` lists */
} standin_place;

standin_place standin_place_of(NSString *model, NSInteger units);
/* Whether the setting `key` lists `word`, and the faults are on this place. */
BOOL standin_fault(NSString *key, NSString *word, standin_place place);
/* Counts the step, and does to it what the settings say. NO if it is refused. */
BOOL standin_step(NSString *step, standin_place place, NSError **error);
/* Sets the error and gives nil. */
id standin_fail(NSError **error, NSString *cause);
void standin_count_object(int change);
/* The thread that delivers a compute plan outlives the delivery a little. */
void standin_wait_for_planners(void);

/* gcc has no blocks, so they are taken apart by hand. */
typedef struct standin_block {
    void *isa;
    int flags, reserved;
    void (*invoke)(void);
    const struct {
        unsigned long reserved, size;
        const char *signature;
    } * descriptor;
} standin_block;

/* As _Block_copy; release it with free(). */
standin_block *standin_block_copy(const standin_block *block);

/* Counts its live instances, and knows no selector that is newer than the system that it poses as. */
@interface StandinObject : NSObject
@end
#define CHECK_AVAILABLE() REQUIRE([self respondsToSelector:_cmd], @"unrecognized selector %s", sel_getName(_cmd))

/* An object that is only a set of named parts. */
@interface StandinRecord : StandinObject {
    NSDictionary *parts;
}
/* Takes a part, then its name, and so on up to nil. */
+ (id)with:(id)first, ...;
@end
#define PART(name)                           \
    -(id)name                                \
    {                                        \
        return [parts objectForKey:@ #name]; \
    }

@interface MLMultiArray : StandinObject {
    om_type type;
    om_ints steps;
    NSMutableData *storage;
    NSInteger claimed; /* the size that it tells a reader */
}
- (id)initWithShape:(NSArray *)shape dataType:(NSInteger)code error:(NSError **)error;
/* With padded rows, or by the settings. */
+ (id)resultWithTensor:(const om_tensor *)tensor;
- (const om_type *)tensorType;
- (NSData *)denseData;
- (void)fill:(const void *)dense;
- (void)scribble;
@end

NSInteger standin_dtype_code(om_dtype dtype);
NSArray *standin_numbers(om_ints values);

typedef struct __CVBuffer *CVPixelBufferRef;
/* Between an image and floats of shape [1, channels, height, width]. */
NSData *standin_image_read(CVPixelBufferRef image, BOOL red_first, om_type *type);
CVPixelBufferRef standin_image_create(const om_tensor *floats, BOOL red_first, BOOL half);
CVPixelBufferRef CVPixelBufferRetain(CVPixelBufferRef image);
void CVPixelBufferRelease(CVPixelBufferRef image);

@interface MLFeatureValue : StandinObject {
    MLMultiArray *array;
    CVPixelBufferRef image;
    id object; /* a number, a string or a dictionary */
}
+ (id)withObject:(id)value;
+ (id)featureValueWithDouble:(double)value;
- (id)object;
+ (id)featureValueWithMultiArray:(MLMultiArray *)value;
+ (id)featureValueWithPixelBuffer:(CVPixelBufferRef)value;
- (MLMultiArray *)multiArrayValue;
- (CVPixelBufferRef)imageBufferValue;
@end

@interface MLDictionaryFeatureProvider : StandinRecord
- (id)initWithDictionary:(NSDictionary *)dictionary error:(NSError **)error;
- (MLFeatureValue *)featureValueForName:(NSString *)name;
@end

@interface MLModelConfiguration : StandinObject {
  @public
    NSInteger units, strategy;
    NSString *reshapes; /* a constant, or nil */
    BOOL lowPrecision;
    NSString *function;
}
@end

@interface MLPredictionOptions : StandinObject {
  @public
    NSDictionary *backings;
}
@end

@interface MLState : StandinObject {
  @public
    struct om_state *contents;
    int inUse;
}
@end

/* The path of the model inside a compiled bundle. */
NSString *standin_model_in(NSURL *bundle);

#endif
