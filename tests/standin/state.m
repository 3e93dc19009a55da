/* MLState. Its arrays have padded rows, and are spoilt as soon as their handler returns. */
#import "standin.h"

#include "runtime/engines/state.h"

@implementation MLState

- (void)getMultiArrayForStateNamed:(NSString *)name handler:(standin_block *)handler
{
    CHECK_AVAILABLE();
    REQUIRE(!inUse, @"a state is read during a prediction");
    const om_binding *held = om_state_find(contents, [name UTF8String]);
    if (!held || standin_is(@"throw", @"state"))
        [NSException raise:NSInvalidArgumentException format:@"the state %@ is not available", name];
    MLMultiArray *array = [MLMultiArray resultWithTensor:&held->tensor];
    ((void (*)(standin_block *, id))handler->invoke)(handler, array);
    [[array denseData] getBytes:held->tensor.data length:om_type_bytes(&held->tensor.type)];
    [array scribble];
}

- (void)dealloc
{
    om_state_free(contents);
    [super dealloc];
}

@end
