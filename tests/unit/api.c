/* The promises of onemil.h that neither the command nor the Python package exercises. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include <cmocka.h>

#include "api/config.h"
#include "base/file.h"
#include "base/wire.h"

typedef struct fixture {
    om_path folder, model, out, package;
} fixture;

/* A ValueInfoProto for float32[2]. */
static void put_value(om_text *out, uint32_t field, const char *name)
{
    size_t info = om_begin_message(out, field);
    om_put_string(out, 1, name);
    om_put_bytes(out, 2, "\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x02", 10);
    om_end_message(out, info);
}

/* y = Relu(x) */
static void write_model(const char *path)
{
    om_text bytes = {0};
    om_put_int(&bytes, 1, 8);
    size_t graph = om_begin_message(&bytes, 7);
    om_put_string(&bytes, 1, "\x0a\x01x\x12\x01y\x22\x04Relu");
    put_value(&bytes, 11, "x");
    put_value(&bytes, 12, "y");
    om_end_message(&bytes, graph);
    om_put_string(&bytes, 8, "\x10\x11");
    assert_int_equal(om_write_file(path, bytes.data, bytes.size, NULL), OM_OK);
    om_text_free(&bytes);
}

static int set_up(void **state)
{
    static fixture f;
    const char *temporary = getenv("TMPDIR");
    om_path_format(&f.folder, NULL, "%s/onemil-api-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(f.folder.text));
    setenv("XDG_CACHE_HOME", f.folder.text, 1);
    om_path_format(&f.model, NULL, "%s/model.onnx", f.folder.text);
    om_path_format(&f.out, NULL, "%s/out", f.folder.text);
    om_path_format(&f.package, NULL, "%s/model.mlpackage", f.out.text);
    write_model(f.model.text);
    *state = &f;
    return om_make_folders(f.out.text, NULL);
}

static int tear_down(void **state)
{
    return om_remove_tree(((fixture *)*state)->folder.text, NULL);
}

static void optional_arguments_may_be_null(void **state)
{
    const fixture *f = *state;
    om_result *result = (om_result *)f;
    om_model *model = (om_model *)f;
    assert_int_equal(om_explain(f->model.text, NULL, NULL, NULL), OM_OK);
    assert_int_equal(om_explain(f->folder.text, NULL, &result, NULL), OM_INVALID);
    assert_null(result);
    assert_string_equal(om_result_text(result), "");
    assert_int_equal(om_convert(NULL, NULL, NULL, NULL, NULL), OM_BAD_OPTION);
    assert_int_equal(om_convert(f->model.text, NULL, NULL, NULL, NULL), OM_BAD_OPTION);
    assert_int_equal(om_run(f->model.text, NULL, NULL, NULL, NULL), OM_BAD_OPTION);
    assert_int_equal(om_model_open(f->package.text, NULL, &model, NULL), OM_IO_ERROR);
    assert_null(model);
    om_result_destroy(NULL);
    om_config_destroy(NULL);
    om_model_close(NULL);
    om_tensor_free(NULL);
}

static bool count_down(void *context, const char *step, uint64_t done, uint64_t total)
{
    (void)step, (void)done, (void)total;
    return (*(int *)context)-- > 0;
}

static om_status refuse_entry(void *context, const char *path, const char *name, om_error *error)
{
    (void)context, (void)path, (void)name, (void)error;
    return OM_INTERNAL;
}

static void stopping_at_any_step_leaves_nothing(void **state)
{
    const fixture *f = *state;
    om_config *config;
    int allowed = 0, left;
    assert_int_equal(om_config_create(&config, NULL), OM_OK);
    om_config_on_progress(config, count_down, &left);
    for (;; allowed++) {
        left = allowed;
        om_status status = om_convert(f->model.text, f->package.text, config, NULL, NULL);
        if (status == OM_OK)
            break;
        assert_int_equal(status, OM_INTERRUPTED);
        assert_int_equal(om_list_folder(f->out.text, refuse_entry, NULL, NULL), OM_OK);
    }
    assert_true(allowed >= 3 && om_exists(f->package.text));
    om_config_destroy(config);
}

static bool rewrite_model(void *path, const char *step, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    if (strcmp(step, "writing") == 0) {
        write_model(path);
        assert_int_equal(utimes(path, (struct timeval[2]){{0}}), 0); /* the clock may not have ticked */
    }
    return true;
}

static void a_model_that_changes_is_not_converted(void **state)
{
    fixture *f = *state;
    om_config *config;
    om_error error;
    assert_int_equal(om_remove_tree(f->package.text, NULL), OM_OK);
    assert_int_equal(om_config_create(&config, NULL), OM_OK);
    om_config_on_progress(config, rewrite_model, f->model.text);
    assert_int_equal(om_convert(f->model.text, f->package.text, config, NULL, &error), OM_IO_ERROR);
    assert_non_null(strstr(error.message, "changed while it was being read"));
    assert_int_equal(om_list_folder(f->out.text, refuse_entry, NULL, NULL), OM_OK);
    om_config_destroy(config);
}

static void a_model_describes_itself_and_checks_its_arguments(void **state)
{
    om_model *model;
    assert_int_equal(om_model_open(((fixture *)*state)->model.text, NULL, &model, NULL), OM_OK);
    assert_string_equal(om_model_output_name(model, 0), "y");
    assert_int_equal(om_model_input_type(model, 0).dim[0], 2);
    assert_null(om_model_input_name(model, 1));
    assert_int_equal(om_model_output_type(model, -1).dtype, OM_NO_DTYPE);

    om_tensor input = {{OM_F64, 1, {2}}, NULL};
    om_tensor output = {.data = &input};
    assert_int_equal(om_model_run(model, &input, 1, &output, 1, NULL), OM_INVALID);
    assert_null(output.data);
    input.data = (double[]){-1, 2};
    assert_int_equal(om_model_run(model, &input, 0, &output, 1, NULL), OM_BAD_OPTION);
    assert_int_equal(om_model_run(model, &input, 1, &output, 1, NULL), OM_OK);
    assert_memory_equal(output.data, ((float[]){0, 2}), 2 * sizeof(float));
    om_tensor_free(&output);
    om_tensor both = input;
    assert_int_equal(om_model_run(model, &both, 1, &both, 1, NULL), OM_OK);
    assert_memory_equal(both.data, ((float[]){0, 2}), 2 * sizeof(float));
    om_tensor_free(&both);
    input.type.rank = OM_MAX_RANK + 1;
    assert_int_not_equal(om_model_run(model, &input, 1, &output, 1, NULL), OM_OK);
    om_model_close(model);
}

static void reals_parse_as_written(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        double value;
    } right[] = {{"1/255", 1.0 / 255}, {"-.5", -0.5}, {"+2.", 2}, {"1e-3", 1e-3}, {"0.485", 0.485}, {"-3/1.5E1", -0.2}};
    static const char *const wrong[] = {"", "-", ".", "e1", "1e", "1/", "1/0", "1e999", "nan"};
    double value;
    for (int i = 0; i < OM_COUNT(right); i++) {
        const char *text = right[i].text;
        assert_true(om_parse_real(&text, &value) && !*text && value == right[i].value);
    }
    for (int i = 0; i < OM_COUNT(wrong); i++)
        assert_false(om_parse_real(&(const char *){wrong[i]}, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optional_arguments_may_be_null),
        cmocka_unit_test(stopping_at_any_step_leaves_nothing),
        cmocka_unit_test(a_model_that_changes_is_not_converted),
        cmocka_unit_test(a_model_describes_itself_and_checks_its_arguments),
        cmocka_unit_test(reals_parse_as_written),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
