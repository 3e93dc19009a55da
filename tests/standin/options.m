/* The objects that configure a model and a prediction. */
#import "standin.h"

@interface MLOptimizationHints : StandinObject {
  @public
    NSInteger strategy;
    NSString *reshapes;
}
@end

@implementation MLOptimizationHints

- (void)setReshapeFrequency:(NSInteger)value
{
    CHECK_AVAILABLE();
    REQUIRE(value == 0 || value == 1, @"there is no such frequency");
    reshapes = value ? @"infrequent reshapes" : @"frequent reshapes";
}

- (void)setSpecializationStrategy:(NSInteger)value
{
    CHECK_AVAILABLE();
    strategy = value;
}

@end

@implementation MLModelConfiguration

- (void)dealloc
{
    [function release];
    [super dealloc];
}

- (void)setComputeUnits:(NSInteger)value
{
    REQUIRE(value >= 0 && value <= (standin_macos() >= 1300 ? UNITS_CPU_AND_NEURAL_ENGINE : UNITS_ALL),
            @"there are no such compute units");
    units = value;
}

- (void)setAllowLowPrecisionAccumulationOnGPU:(BOOL)value
{
    lowPrecision = value;
}

/* The property copies, so a later change to the hints is lost. */
- (void)setOptimizationHints:(MLOptimizationHints *)hints
{
    CHECK_AVAILABLE();
    strategy = hints->strategy;
    reshapes = hints->reshapes;
}

- (void)setFunctionName:(NSString *)name
{
    CHECK_AVAILABLE();
    ASSIGNCOPY(function, name);
}

@end

@implementation MLPredictionOptions

- (void)dealloc
{
    [backings release];
    [super dealloc];
}

- (void)setOutputBackings:(NSDictionary *)value
{
    CHECK_AVAILABLE();
    ASSIGNCOPY(backings, value);
}

@end
