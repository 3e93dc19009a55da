/* Everything of Apple's that the bridge calls. The compiler holds each call to the prototype given here, and
 * tests/apple/test_selectors.py holds these tables to metadata generated from Apple's SDK. */
#ifndef OM_RUNTIME_APPLE_SELECTORS_H
#define OM_RUNTIME_APPLE_SELECTORS_H

#include <stddef.h>
#include <stdint.h>

typedef struct om_objc_object *om_id;
typedef const struct om_objc_selector *om_sel;
typedef struct om_pixel_buffer om_pixel_buffer;
typedef struct om_block om_block;
/* BOOL is this on x86-64 and `bool` on arm64. Both travel as one byte that is 0 or 1. */
typedef signed char om_yes_no;

/* clang-format off */

/* The classes that get messages, or that an object is compared with. */
#define OM_CLASSES(X)                                                                                                  \
    X(NSArray) X(NSAutoreleasePool) X(NSFileManager) X(NSMutableDictionary) X(NSNumber) X(NSString) X(NSURL)           \
    X(MLComputePlan) X(MLDictionaryFeatureProvider) X(MLFeatureValue) X(MLGPUComputeDevice) X(MLModel)                 \
    X(MLModelConfiguration) X(MLMultiArray) X(MLNeuralEngineComputeDevice) X(MLOptimizationHints)                      \
    X(MLPredictionOptions) X(NSException)

/* X(our name, class or protocol, selector, first macOS as 100 * major + minor, result, arguments...)
 * Whatever is newer than OM_OLDEST_MACOS is sent only after om_objc_can. No method may return a struct, which on
 * x86-64 would need objc_msgSend_stret. */
#define OM_SELECTORS(X)                                                                                                \
    X(alloc,            NSObject, "+alloc", 0, om_id)                                                                  \
    X(new,              NSObject, "+new", 0, om_id)                                                                    \
    X(retain,           NSObject, "-retain", 0, om_id)                                                                 \
    X(release,          NSObject, "-release", 0, void)                                                                 \
    X(autorelease,      NSObject, "-autorelease", 0, om_id)                                                            \
    X(responds_to,      NSObject, "-respondsToSelector:", 0, om_yes_no, om_sel)                                        \
    X(is_kind_of,       NSObject, "-isKindOfClass:", 0, om_yes_no, om_id)                                              \
    X(drain,            NSAutoreleasePool, "-drain", 0, void)                                                          \
    X(string,           NSString, "+stringWithUTF8String:", 0, om_id, const char *)                                    \
    X(utf8,             NSString, "-UTF8String", 0, const char *)                                                      \
    X(file_url,         NSURL, "+fileURLWithPath:", 0, om_id, om_id)                                                   \
    X(path,             NSURL, "-path", 0, om_id)                                                                      \
    X(number,           NSNumber, "+numberWithLongLong:", 0, om_id, long long)                                         \
    X(integer,          NSNumber, "-longLongValue", 0, long long)                                                      \
    X(real,             NSNumber, "-doubleValue", 0, double)                                                           \
    X(list,             NSArray, "+arrayWithObjects:count:", 0, om_id, const om_id *, unsigned long)                   \
    X(count,            NSArray, "-count", 0, unsigned long)                                                           \
    X(item,             NSArray, "-objectAtIndex:", 0, om_id, unsigned long)                                           \
    X(get,              NSDictionary, "-objectForKey:", 0, om_id, om_id)                                               \
    X(put,              NSMutableDictionary, "-setObject:forKey:", 0, void, om_id, om_id)                              \
    X(error_text,       NSError, "-localizedDescription", 0, om_id)                                                    \
    X(error_code,       NSError, "-code", 0, long)                                                                     \
    X(error_details,    NSError, "-userInfo", 0, om_id)                                                                \
    X(reason,           NSException, "-reason", 0, om_id)                                                              \
    X(copy_file,        NSFileManager, "-copyItemAtPath:toPath:error:", 1005, om_yes_no, om_id, om_id, om_id *)        \
    X(move_file,        NSFileManager, "-moveItemAtPath:toPath:error:", 1005, om_yes_no, om_id, om_id, om_id *)        \
                                                                                                                       \
    X(compile,          MLModel, "+compileModelAtURL:error:", 1013, om_id, om_id, om_id *)                             \
    X(load,             MLModel, "+modelWithContentsOfURL:configuration:error:", 1014, om_id, om_id, om_id, om_id *)   \
    X(predict,          MLModel, "-predictionFromFeatures:options:error:", 1013, om_id, om_id, om_id, om_id *)         \
    X(description,      MLModel, "-modelDescription", 1013, om_id)                                                     \
    X(devices,          MLModel, "+availableComputeDevices", 1400, om_id)                                              \
    X(new_state,        MLModel, "-newState", 1500, om_id)                                                             \
    X(predict_with_state, MLModel, "-predictionFromFeatures:usingState:options:error:", 1500,                          \
                        om_id, om_id, om_id, om_id, om_id *)                                                           \
    X(state_array,      MLState, "-getMultiArrayForStateNamed:handler:", 1500, void, om_id, om_block *)                \
    X(output_features,  MLModelDescription, "-outputDescriptionsByName", 1013, om_id)                                  \
    X(constraint,       MLFeatureDescription, "-multiArrayConstraint", 1013, om_id)                                    \
    X(declared_shape,   MLMultiArrayConstraint, "-shape", 1013, om_id)                                                 \
    X(declared_dtype,   MLMultiArrayConstraint, "-dataType", 1013, long)                                               \
    X(set_units,        MLModelConfiguration, "-setComputeUnits:", 1014, void, long)                                   \
    X(set_low_precision, MLModelConfiguration, "-setAllowLowPrecisionAccumulationOnGPU:", 1015, void, om_yes_no)       \
    X(set_hints,        MLModelConfiguration, "-setOptimizationHints:", 1404, void, om_id)                             \
    X(set_function,     MLModelConfiguration, "-setFunctionName:", 1500, void, om_id)                                  \
    X(set_reshapes,     MLOptimizationHints, "-setReshapeFrequency:", 1404, void, long)                                \
    X(set_strategy,     MLOptimizationHints, "-setSpecializationStrategy:", 1500, void, long)                          \
    X(set_backings,     MLPredictionOptions, "-setOutputBackings:", 1100, void, om_id)                                 \
                                                                                                                       \
    X(init_array,       MLMultiArray, "-initWithShape:dataType:error:", 1013, om_id, om_id, long, om_id *)             \
    X(shape,            MLMultiArray, "-shape", 1013, om_id)                                                           \
    X(strides,          MLMultiArray, "-strides", 1013, om_id)                                                         \
    X(dtype,            MLMultiArray, "-dataType", 1013, long)                                                         \
    X(data,             MLMultiArray, "-dataPointer", 1013, void *)                                                    \
    X(read_bytes,       MLMultiArray, "-getBytesWithHandler:", 1203, void, om_block *)                                 \
    X(write_bytes,      MLMultiArray, "-getMutableBytesWithHandler:", 1203, void, om_block *)                          \
    X(array_feature,    MLFeatureValue, "+featureValueWithMultiArray:", 1013, om_id, om_id)                            \
    X(image_feature,    MLFeatureValue, "+featureValueWithPixelBuffer:", 1013, om_id, om_pixel_buffer *)               \
    X(array_value,      MLFeatureValue, "-multiArrayValue", 1013, om_id)                                               \
    X(image_value,      MLFeatureValue, "-imageBufferValue", 1013, om_pixel_buffer *)                                  \
    X(real_feature,     MLFeatureValue, "+featureValueWithDouble:", 1013, om_id, double)                               \
    X(string_value,     MLFeatureValue, "-stringValue", 1013, om_id)                                                   \
    X(integer_value,    MLFeatureValue, "-int64Value", 1013, long long)                                                \
    X(scores_value,     MLFeatureValue, "-dictionaryValue", 1013, om_id)                                               \
    X(init_features,    MLDictionaryFeatureProvider, "-initWithDictionary:error:", 1013, om_id, om_id, om_id *)        \
    X(feature,          MLFeatureProvider, "-featureValueForName:", 1013, om_id, om_id)                                \
                                                                                                                       \
    X(load_plan,        MLComputePlan, "+loadContentsOfURL:configuration:completionHandler:", 1404,                    \
                        void, om_id, om_id, om_block *)                                                                \
    X(structure,        MLComputePlan, "-modelStructure", 1404, om_id)                                                 \
    X(op_usage,         MLComputePlan, "-computeDeviceUsageForMLProgramOperation:", 1404, om_id, om_id)                \
    X(op_cost,          MLComputePlan, "-estimatedCostOfMLProgramOperation:", 1404, om_id, om_id)                      \
    X(layer_usage,      MLComputePlan, "-computeDeviceUsageForNeuralNetworkLayer:", 1404, om_id, om_id)                \
    X(device,           MLComputePlanDeviceUsage, "-preferredComputeDevice", 1404, om_id)                              \
    X(weight,           MLComputePlanCost, "-weight", 1404, double)                                                    \
    X(program,          MLModelStructure, "-program", 1404, om_id)                                                     \
    X(network,          MLModelStructure, "-neuralNetwork", 1404, om_id)                                               \
    X(functions,        MLModelStructureProgram, "-functions", 1404, om_id)                                            \
    X(body,             MLModelStructureProgramFunction, "-block", 1404, om_id)                                        \
    X(operations,       MLModelStructureProgramBlock, "-operations", 1404, om_id)                                      \
    X(op_type,          MLModelStructureProgramOperation, "-operatorName", 1404, om_id)                                \
    X(op_outputs,       MLModelStructureProgramOperation, "-outputs", 1404, om_id)                                     \
    X(op_blocks,        MLModelStructureProgramOperation, "-blocks", 1404, om_id)                                      \
    X(value_name,       MLModelStructureProgramNamedValueType, "-name", 1404, om_id)                                   \
    X(layers,           MLModelStructureNeuralNetwork, "-layers", 1404, om_id)                                         \
    X(layer_type,       MLModelStructureNeuralNetworkLayer, "-type", 1404, om_id)                                      \
    X(layer_outputs,    MLModelStructureNeuralNetworkLayer, "-outputNames", 1404, om_id)

/* X(our name for the selector that takes the block, its signature in Objective-C's encoding, arguments...) */
#define OM_BLOCKS(X)                                                                                                   \
    X(read_bytes,  "v24@?0r^v8q16",   void *, long)                                                                    \
    X(write_bytes, "v32@?0^v8q16@24", void *, long, om_id)                                                             \
    X(state_array, "v16@?0@8",        om_id)                                                                           \
    X(load_plan,   "v24@?0@8@16",     om_id, om_id)

/* Core Video's: X(name, result, arguments...) */
#define OM_VIDEO_FUNCTIONS(X)                                                                                          \
    X(CVPixelBufferCreate, int32_t, const void *, size_t, size_t, uint32_t, const void *, om_pixel_buffer **)          \
    X(CVPixelBufferRelease, void, om_pixel_buffer *)                                                                   \
    X(CVPixelBufferLockBaseAddress, int32_t, om_pixel_buffer *, uint64_t)                                              \
    X(CVPixelBufferUnlockBaseAddress, int32_t, om_pixel_buffer *, uint64_t)                                            \
    X(CVPixelBufferGetBaseAddress, void *, om_pixel_buffer *)                                                          \
    X(CVPixelBufferGetBytesPerRow, size_t, om_pixel_buffer *)                                                          \
    X(CVPixelBufferGetWidth, size_t, om_pixel_buffer *)                                                                \
    X(CVPixelBufferGetHeight, size_t, om_pixel_buffer *)                                                               \
    X(CVPixelBufferGetPixelFormatType, uint32_t, om_pixel_buffer *)

#define OM_CONSTANTS(X)                                                                                                \
    X(MLComputeUnitsCPUOnly, 0)                                                                                        \
    X(MLComputeUnitsCPUAndGPU, 1)                                                                                      \
    X(MLComputeUnitsAll, 2)                                                                                            \
    X(MLComputeUnitsCPUAndNeuralEngine, 3)                                                                             \
    X(MLReshapeFrequencyHintFrequent, 0)                                                                               \
    X(MLReshapeFrequencyHintInfrequent, 1)                                                                             \
    X(MLSpecializationStrategyFastPrediction, 1)                                                                       \
    X(MLMultiArrayDataTypeFloat16, 0x10010)                                                                            \
    X(MLMultiArrayDataTypeFloat32, 0x10020)                                                                            \
    X(MLMultiArrayDataTypeDouble, 0x10040)                                                                             \
    X(MLMultiArrayDataTypeInt8, 0x20008)                                                                               \
    X(MLMultiArrayDataTypeInt32, 0x20020)                                                                              \
    X(kCVPixelFormatType_32BGRA, 0x42475241)                                                                           \
    X(kCVPixelFormatType_OneComponent8, 0x4c303038)                                                                    \
    X(kCVPixelFormatType_OneComponent16Half, 0x4c303068)                                                               \
    X(kCVPixelBufferLock_ReadOnly, 1)

/* clang-format on */

enum { OM_OLDEST_MACOS = 1015 };

#endif
