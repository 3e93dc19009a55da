#include "runtime/apple/objc.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/text.h"

#define CLASS_ROW(name) #name,
#define SELECTOR_ROW(name, class, selector, since, ...) {selector, since},
#define FIND_FUNCTION(name, ...) found &= (objc->name = dlsym(RTLD_DEFAULT, #name)) != NULL;
#define DEFINE_BLOCK(name, signature, ...)                                                                      \
    om_block om_block_for_##name(const om_objc *objc, void (*function)(om_block *, __VA_ARGS__), void *context) \
    {                                                                                                           \
        static const struct om_block_descriptor descriptor = {0, sizeof(om_block), signature, NULL};            \
        return (om_block){objc->stack_block, BLOCK_SIGNED, 0, (om_function *)function, &descriptor, context};   \
    }

enum { BLOCK_SIGNED = 1 << 30, MAX_CAUSES = 4 };

struct om_block_descriptor {
    unsigned long reserved, size;
    const char *signature, *layout;
};

OM_BLOCKS(DEFINE_BLOCK)

static const char *const class_names[] = {OM_CLASSES(CLASS_ROW)};
static const struct {
    const char *signed_name;
    int since;
} selectors[] = {OM_SELECTORS(SELECTOR_ROW)};

/* Other systems load nothing. There the lookups succeed only in a test that has loaded the stand-in. */
static om_status load_frameworks(om_error *error)
{
#ifdef __APPLE__
    static const char *const paths[] = {"/System/Library/Frameworks/Foundation.framework/Foundation",
                                        "/System/Library/Frameworks/CoreVideo.framework/CoreVideo",
                                        "/System/Library/Frameworks/CoreML.framework/CoreML"};
    for (int i = 0; i < OM_COUNT(paths); i++)
        if (!dlopen(paths[i], RTLD_LAZY | RTLD_GLOBAL))
            return om_error_set(error, OM_UNSUPPORTED, "Core ML cannot be loaded: %s", dlerror());
#endif
    (void)error;
    return OM_OK;
}

static bool find_symbols(om_objc *objc)
{
    om_id (*get_class)(const char *) = dlsym(RTLD_DEFAULT, "objc_getClass");
    om_sel (*get_selector)(const char *) = dlsym(RTLD_DEFAULT, "sel_registerName");
    objc->send = dlsym(RTLD_DEFAULT, "objc_msgSend");
    objc->lookup = dlsym(RTLD_DEFAULT, "objc_msg_lookup");
#ifdef __APPLE__
    objc->catcher = om_objc_catch;
#else
    objc->catcher = dlsym(RTLD_DEFAULT, "om_objc_catch");
#endif
    objc->stack_block = dlsym(RTLD_DEFAULT, "_NSConcreteStackBlock");
    objc->sysctl = dlsym(RTLD_DEFAULT, "sysctlbyname");
    bool found = objc->catcher != NULL;
    OM_VIDEO_FUNCTIONS(FIND_FUNCTION)
    if (!found || !get_class || !get_selector || !(objc->send || objc->lookup) || !objc->stack_block || !objc->sysctl)
        return false;
    for (int i = 0; i < OM_CLASS_COUNT; i++)
        objc->classes[i] = get_class(class_names[i]);
    for (int i = 0; i < OM_SELECTOR_COUNT; i++)
        objc->selectors[i] = get_selector(selectors[i].signed_name + 1);
    return objc->classes[OM_MLModel] != NULL;
}

om_system_fact om_objc_fact(const om_objc *objc, const char *name)
{
    om_system_fact fact = {0};
    size_t size = sizeof fact.text - 1;
    return objc->sysctl(name, fact.text, &size, NULL, 0) == 0 ? fact : (om_system_fact){0};
}

/* The product's version will not do: iOS counts differently, and a program linked with an old SDK, as some Pythons are,
 * is told 10.16 by every later macOS. The kernel's minor version can be one ahead, which om_objc_can makes up for. */
static int macos_of_kernel(const char *release)
{
    char *end = NULL;
    int major = (int)strtol(release, &end, 10);
    int minor = *end == '.' ? (int)strtol(end + 1, NULL, 10) : 0;
    if (major < 20)
        return major ? 1000 + major - 4 : 0;
    return 100 * (major < 25 ? major - 9 : major + 1) + minor;
}

om_status om_objc_open(om_objc *objc, om_error *error)
{
    *objc = (om_objc){0};
    OM_TRY(load_frameworks(error));
    if (find_symbols(objc))
        objc->macos = macos_of_kernel(om_objc_fact(objc, "kern.osrelease").text);
    if (!objc->macos)
        return om_error_set(error, OM_UNSUPPORTED, "this system has no Core ML");
    if (objc->macos < OM_OLDEST_MACOS)
        return om_error_set(error, OM_UNSUPPORTED,
                            "this system's Core ML is older than that of macOS 10.15 and iOS 13");
    return OM_OK;
}

/* Answering is not enough, since a method can exist in private, with another meaning, before it is published. */
bool om_objc_can(const om_objc *objc, om_id receiver, om_selector selector)
{
    return objc->macos >= selectors[selector].since && OM_SEND(objc, receiver, responds_to, objc->selectors[selector]);
}

typedef struct performance {
    const om_objc *objc;
    om_objc_task *task;
    void *context;
    om_error *error;
    om_status status;
} performance;

static void run_task(void *context)
{
    performance *p = context;
    p->status = p->task(p->objc, p->context, p->error);
}

static om_status describe_exception(const om_objc *objc, om_id exception, om_error *error)
{
    om_text words = {0};
    if (OM_SEND(objc, exception, is_kind_of, objc->classes[OM_NSException])) {
        om_text_puts(&words, ": ");
        om_text_printable(&words, om_objc_text(objc, OM_SEND(objc, exception, reason)));
    }
    om_error_format(error, OM_DEVICE_ERROR, "Core ML raised an exception%s", om_text_string(&words));
    om_text_free(&words);
    return OM_DEVICE_ERROR;
}

om_status om_objc_perform(const om_objc *objc, om_objc_task *task, void *context, om_error *error)
{
    om_id pool = OM_SEND_CLASS(objc, NSAutoreleasePool, new);
    performance p = {objc, task, context, error, OM_OK};
    void *exception = NULL;
    if (objc->catcher(run_task, &p, &exception))
        p.status = describe_exception(objc, exception, error);
    OM_SEND(objc, pool, drain);
    return p.status;
}

om_id om_objc_new(const om_objc *objc, om_class class)
{
    return OM_SEND(objc, OM_SEND(objc, objc->classes[class], new), autorelease);
}

om_status om_objc_string(const om_objc *objc, const char *text, om_id *out, om_error *error)
{
    *out = OM_SEND_CLASS(objc, NSString, string, text);
    return *out ? OM_OK
                : om_error_set(error, OM_UNSUPPORTED, "'%s' is not UTF-8, which Core ML needs; rename it", text);
}

om_status om_objc_url(const om_objc *objc, const char *path, om_id *out, om_error *error)
{
    om_id string = NULL;
    OM_TRY(om_objc_string(objc, path, &string, error));
    *out = OM_SEND_CLASS(objc, NSURL, file_url, string);
    return *out ? OM_OK : om_error_set(error, OM_IO_ERROR, "'%s' is not a path", path);
}

const char *om_objc_text(const om_objc *objc, om_id string)
{
    const char *text = OM_SEND(objc, string, utf8);
    return text ? text : "";
}

om_id om_objc_list(const om_objc *objc, om_ints values)
{
    om_id numbers[OM_MAX_INTS];
    for (int i = 0; i < values.count; i++)
        if (!(numbers[i] = OM_SEND_CLASS(objc, NSNumber, number, values.at[i])))
            return NULL;
    return OM_SEND_CLASS(objc, NSArray, list, numbers, (unsigned long)values.count);
}

om_ints om_objc_ints(const om_objc *objc, om_id list)
{
    om_ints values = {0};
    for (unsigned long i = 0, count = OM_SEND(objc, list, count); i < count; i++)
        om_push(&values, OM_SEND(objc, OM_SEND(objc, list, item, i), integer));
    return values;
}

/* Core ML's outermost error often says no more than that something failed. */
void om_objc_describe(const om_objc *objc, om_id problem, om_status status, const char *what, om_error *error)
{
    om_id cause_key = OM_SEND_CLASS(objc, NSString, string, "NSUnderlyingError");
    om_text words = {0};
    for (int depth = 0; problem && depth < MAX_CAUSES; depth++) {
        om_text_puts(&words, ": ");
        om_text_printable(&words, om_objc_text(objc, OM_SEND(objc, problem, error_text)));
        om_text_printf(&words, " (code %ld)", OM_SEND(objc, problem, error_code));
        problem = OM_SEND(objc, OM_SEND(objc, problem, error_details), get, cause_key);
    }
    om_error_format(error, status, "%s%s", what, om_text_string(&words));
    om_text_free(&words);
}
