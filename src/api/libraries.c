#include "api/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#define PLUGIN_FILE "libonemil.dylib"
#else
#define PLUGIN_FILE "libonemil.so"
#endif

/* The library is never closed: ONNX Runtime leaves handlers behind that run at exit. */
static void *open_library(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* In the Python installation whose programs are in the first `length` bytes of `bin`. */
static void *open_from_python(const char *bin, int length)
{
    om_path pattern;
    glob_t found;
    if (*bin != '/' ||
        om_path_format(&pattern, NULL, "%.*s/../lib/python3*/*-packages/onnxruntime/capi/libonnxruntime.*", length,
                       bin) != OM_OK ||
        glob(pattern.text, 0, NULL, &found) != 0)
        return NULL;
    void *library = open_library(found.gl_pathv[0]);
    globfree(&found);
    return library;
}

static void *search_for_library(void)
{
    static const char *const names[] = {"libonnxruntime.so.1", "libonnxruntime.so", "libonnxruntime.dylib",
                                        "/opt/homebrew/lib/libonnxruntime.dylib"};
    void *library = NULL;
    for (const char *bin = getenv("PATH"); !library && bin && *bin; bin += strspn(bin, ":")) {
        size_t length = strcspn(bin, ":");
        library = open_from_python(bin, (int)length);
        bin += length;
    }
    for (int i = 0; !library && i < OM_COUNT(names); i++)
        library = open_library(names[i]);
    return library;
}

om_status om_load_onnxruntime(const om_config *config, const OrtApiBase **out, om_error *error)
{
    const char *named = config->ort_library ? config->ort_library : getenv("ONEMIL_ORT_LIBRARY");
    if (named && !*named)
        named = NULL;
    void *library = named ? open_library(named) : search_for_library();
    if (!library && named)
        return om_error_set(error, OM_IO_ERROR, "cannot load ONNX Runtime from '%s': %s", named, dlerror());
    if (!library)
        return om_error_set(error, OM_UNSUPPORTED,
                            "ONNX Runtime was not found; `pip install onnxruntime`, or name its library with --ort");
    const OrtApiBase *(*get_base)(void);
    void *symbol = dlsym(library, "OrtGetApiBase");
    if (!symbol)
        return om_error_set(error, OM_IO_ERROR, "'%s' is not ONNX Runtime; name libonnxruntime itself with --ort",
                            named ? named : "libonnxruntime");
    memcpy(&get_base, &symbol, sizeof symbol);
    *out = get_base();
    return OM_OK;
}

bool om_find_program(om_path *out)
{
#ifdef __APPLE__
    om_path launched;
    uint32_t size = sizeof launched.text;
    return _NSGetExecutablePath(launched.text, &size) == 0 && realpath(launched.text, out->text);
#else
    return realpath("/proc/self/exe", out->text) != NULL;
#endif
}

om_status om_find_plugin(om_path *out, om_error *error)
{
    static const char *const folders[] = {".", "../lib", "../lib64"};
    Dl_info self;
    if (dladdr(folders, &self) && self.dli_fname && strstr(om_path_name(self.dli_fname), "libonemil"))
        return om_path_format(out, error, "%s", self.dli_fname);
    om_path program;
    om_path folder;
    bool found = om_find_program(&program) && om_path_parent(program.text, &folder, NULL) == OM_OK;
    for (int i = 0; found && i < OM_COUNT(folders); i++)
        if (om_path_format(out, NULL, "%s/%s/" PLUGIN_FILE, folder.text, folders[i]) == OM_OK && om_exists(out->text))
            return OM_OK;
    return om_error_set(error, OM_UNSUPPORTED, PLUGIN_FILE " is not installed with this program");
}
