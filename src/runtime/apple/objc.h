/* Sending the messages of selectors.h from C, with no SDK: all is looked up at run time. */
#ifndef OM_RUNTIME_APPLE_OBJC_H
#define OM_RUNTIME_APPLE_OBJC_H

#include "base/tensor.h"
#include "runtime/apple/catch.h"
#include "runtime/apple/selectors.h"

#ifdef __arm64e__
#error "arm64e signs the function pointer of a block, and om_block does not; build for arm64"
#endif

#define OM_DECLARE_CLASS(name) OM_##name,
#define OM_DECLARE_SELECTOR(name, ...) OM_SEL_##name,
#define OM_DECLARE_CONSTANT(name, value) OM_##name = (value),
#define OM_DECLARE_METHOD(name, class, selector, since, result, ...) \
    typedef result om_method_##name(om_id, om_sel, ##__VA_ARGS__);
#define OM_DECLARE_FUNCTION(name, result, ...) result (*(name))(__VA_ARGS__);

typedef enum { OM_CLASSES(OM_DECLARE_CLASS) OM_CLASS_COUNT } om_class;
typedef enum { OM_SELECTORS(OM_DECLARE_SELECTOR) OM_SELECTOR_COUNT } om_selector;
enum { OM_CONSTANTS(OM_DECLARE_CONSTANT) };
OM_SELECTORS(OM_DECLARE_METHOD)

typedef void om_function(void);

/* Read-only once it is open. */
typedef struct om_objc {
    om_function *send;                     /* Apple's runtime has this, */
    om_function *(*lookup)(om_id, om_sel); /* and GNU's this */
    om_catcher *catcher;
    void *stack_block;
    int (*sysctl)(const char *name, void *value, size_t *size, void *new_value, size_t new_size);
    int macos;                     /* the release with this system's kernel, as in selectors.h */
    om_id classes[OM_CLASS_COUNT]; /* NULL for one that the system lacks */
    om_sel selectors[OM_SELECTOR_COUNT];
    OM_VIDEO_FUNCTIONS(OM_DECLARE_FUNCTION)
} om_objc;

/* There is nothing to close: a framework cannot be unloaded. */
om_status om_objc_open(om_objc *objc, om_error *error);

typedef struct om_system_fact {
    char text[64];
} om_system_fact;

/* A string of sysctl's; empty if the system does not tell. */
om_system_fact om_objc_fact(const om_objc *objc, const char *name);

/* objc_msgSend must be called with the method's own prototype: arm64 passes variadic arguments another way.
 * A NULL receiver gives 0 or NULL, except as a double. */
#define OM_SEND(objc, receiver, name, ...)                                                                \
    __extension__({                                                                                       \
        om_id self_##name = (receiver);                                                                   \
        om_sel sel_##name = (objc)->selectors[OM_SEL_##name];                                             \
        om_function *call_##name = (objc)->send ? (objc)->send : (objc)->lookup(self_##name, sel_##name); \
        ((om_method_##name *)call_##name)(self_##name, sel_##name, ##__VA_ARGS__);                        \
    })
#define OM_SEND_CLASS(objc, class, name, ...) OM_SEND(objc, (objc)->classes[OM_##class], name, ##__VA_ARGS__)

/* Whether the message may be sent. An unknown one raises an exception. */
bool om_objc_can(const om_objc *objc, om_id receiver, om_selector selector);

typedef om_status om_objc_task(const om_objc *objc, void *context, om_error *error);

/* Each entry into the bridge goes through this. It gives the task an autorelease pool, which a C caller lacks and which
 * owns the objects that the functions below return. An exception ends the task with OM_DEVICE_ERROR, so a task holds no
 * lock or memory of its own across a message. */
om_status om_objc_perform(const om_objc *objc, om_objc_task *task, void *context, om_error *error);

om_id om_objc_new(const om_objc *objc, om_class class);
/* Fails if `text` is not UTF-8. */
om_status om_objc_string(const om_objc *objc, const char *text, om_id *out, om_error *error);
om_status om_objc_url(const om_objc *objc, const char *path, om_id *out, om_error *error);
/* Empty for NULL. */
const char *om_objc_text(const om_objc *objc, om_id string);
/* To and from an NSArray of NSNumber. */
om_id om_objc_list(const om_objc *objc, om_ints values);
om_ints om_objc_ints(const om_objc *objc, om_id list);

/* Writes `what`, then the words of an NSError, which may be NULL, and of its causes. */
void om_objc_describe(const om_objc *objc, om_id problem, om_status status, const char *what, om_error *error);

static inline om_status om_objc_refusal(const om_objc *objc, om_id problem, const char *what, om_error *error)
{
    om_objc_describe(objc, problem, OM_DEVICE_ERROR, what, error);
    return OM_DEVICE_ERROR;
}

/* A block on the stack that captures `context`, laid out as in Clang's "Block Implementation Specification". A method
 * that keeps it copies these bytes, so its function must use nothing of it but `context`. */
struct om_block {
    void *isa;
    int32_t flags, reserved;
    om_function *invoke;
    const struct om_block_descriptor *descriptor;
    void *context;
};

/* For each row of OM_BLOCKS: om_block om_block_for_NAME(objc, function, context). */
#define OM_DECLARE_BLOCK(name, signature, ...) \
    om_block om_block_for_##name(const om_objc *objc, void (*function)(om_block *, __VA_ARGS__), void *context);
OM_BLOCKS(OM_DECLARE_BLOCK)

#endif
