#include "api/app/image.h"

#include <math.h>
#include <string.h>

#include "api/app/settings.h"
#include "coreml/description.h"
#include "ir/build.h"

/* A number for each channel. */
typedef struct triple {
    double at[3];
    int given; /* 0, 1 or 3 */
} triple;

typedef struct settings {
    om_feature_kind kind;
    triple scale, bias, mean, deviation;
} settings;

static bool parse_triple(const char **text, triple *out)
{
    if (!om_parse_real(text, &out->at[0]))
        return false;
    out->at[1] = out->at[2] = out->at[0];
    out->given = **text == ',' ? 3 : 1;
    return out->given == 1 || (om_skip_word(text, ",") && om_parse_real(text, &out->at[1]) && om_skip_word(text, ",") &&
                               om_parse_real(text, &out->at[2]));
}

static bool parse_factors(const char **text, triple *out)
{
    return parse_triple(text, out) && out->at[0] != 0 && out->at[1] != 0 && out->at[2] != 0;
}

static bool parse_setting(const char **text, settings *s)
{
    if (om_skip_word(text, "scale="))
        return parse_factors(text, &s->scale);
    if (om_skip_word(text, "bias="))
        return parse_triple(text, &s->bias);
    if (om_skip_word(text, "mean="))
        return parse_triple(text, &s->mean);
    if (om_skip_word(text, "std="))
        return parse_factors(text, &s->deviation);
    if (om_skip_word(text, "rgb"))
        s->kind = OM_FEATURE_RGB;
    else if (om_skip_word(text, "bgr"))
        s->kind = OM_FEATURE_BGR;
    else if (om_skip_word(text, "grey") || om_skip_word(text, "gray"))
        s->kind = OM_FEATURE_GREY;
    else
        return false;
    return true;
}

/* `image` comes with its default kind. Only an input may have a mean and a deviation, in place of a scale and a bias.
 */
static bool parse_settings(const char *text, bool is_input, om_image *image)
{
    settings s = {image->kind, .scale = {{1, 1, 1}}, .deviation = {{1, 1, 1}}};
    while (*text)
        if (!om_skip_word(&text, ":") || !parse_setting(&text, &s))
            return false;
    bool normalised = s.mean.given || s.deviation.given;
    int most = OM_MAX(OM_MAX(s.scale.given, s.bias.given), OM_MAX(s.mean.given, s.deviation.given));
    image->kind = s.kind == OM_FEATURE_ARRAY && most == 3 ? OM_FEATURE_RGB : s.kind;
    for (int i = 0; i < 3; i++) {
        image->scale[i] = normalised ? 1 / (255 * s.deviation.at[i]) : s.scale.at[i];
        image->bias[i] = normalised ? -s.mean.at[i] / s.deviation.at[i] : s.bias.at[i];
    }
    if (fabs(s.mean.at[0]) > 1 || fabs(s.mean.at[1]) > 1 || fabs(s.mean.at[2]) > 1)
        return false; /* it is meant for pixels of 0 to 255 */
    return (!normalised || (is_input && !s.scale.given && !s.bias.given)) && (s.kind != OM_FEATURE_GREY || most < 3);
}

static om_status add_image(om_job *job, const char *option, om_image image, om_images *images, om_error *error)
{
    if (om_find_image(*images, image.name))
        return om_error_set(error, OM_BAD_OPTION, "%s names '%s' twice", option, image.name);
    return OM_APPEND(&job->arena, images, image) ? OM_OK : om_no_memory(error);
}

static om_status check_input(const om_image *image, const om_type *type, om_error *error)
{
    int needed = om_image_channels(image->kind);
    if (type->rank == 4 && type->dim[0] == 1 && type->dim[1] == needed && om_is_float(type->dtype))
        return OM_OK;
    return om_error_set(error, OM_BAD_OPTION, "--image needs floats of shape [1,%d,height,width], but '%s' is %s",
                        needed, image->name, om_type_spell(type).text);
}

om_status om_parse_images(om_job *job, om_slots inputs, const om_tensor *tensors, om_images *out, om_error *error)
{
    *out = (om_images){0};
    for (int i = 0, index; i < job->config->images.count; i++) {
        const char *text = job->config->images.at[i], *rest = text;
        OM_TRY(om_skip_slot(&rest, inputs, "--image", "input", &index, error));
        const om_type *type = tensors ? &tensors[index].type : &inputs.at[index].type;
        om_image image = {inputs.at[index].name,
                          type->rank == 4 && type->dim[1] == 1 ? OM_FEATURE_GREY : OM_FEATURE_RGB};
        if (!parse_settings(rest, true, &image))
            return om_error_set(error, OM_BAD_OPTION,
                                "--image cannot be '%s'; it takes INPUT[:rgb|bgr|grey], then [:scale=S][:bias=B] or "
                                "[:mean=M][:std=S], each with one number or three, as in bias=B,B,B. A mean and a "
                                "deviation are for pixels of 0 to 1, so write 123.7 as 123.7/255",
                                text);
        if (tensors)
            OM_TRY(check_input(&image, type, error));
        OM_TRY(add_image(job, "--image", image, out, error));
    }
    return OM_OK;
}

om_status om_parse_image_outputs(om_job *job, om_slots outputs, om_images *out, om_error *error)
{
    *out = (om_images){0};
    for (int i = 0, index; i < job->config->image_outputs.count; i++) {
        const char *text = job->config->image_outputs.at[i], *rest = text;
        OM_TRY(om_skip_slot(&rest, outputs, "--image-output", "output", &index, error));
        om_image image = {outputs.at[index].name, OM_FEATURE_ARRAY};
        if (!parse_settings(rest, false, &image))
            return om_error_set(error, OM_BAD_OPTION,
                                "--image-output cannot be '%s'; it takes OUTPUT[:rgb|bgr|grey][:scale=S][:bias=B]",
                                text);
        OM_TRY(add_image(job, "--image-output", image, out, error));
    }
    return OM_OK;
}

const om_image *om_find_image(om_images images, const char *name)
{
    return om_image_named(images.at, images.count, name);
}

om_value om_to_pixels(om_graph *g, om_value value, om_image *image)
{
    om_value x = om_with_rank(g, om_cast(g, value, OM_F32), OM_MAX(om_rank(value), 4));
    if (image->kind == OM_FEATURE_ARRAY)
        image->kind = om_dim(x, 1) == 1 ? OM_FEATURE_GREY : OM_FEATURE_RGB;
    int channels = om_image_channels(image->kind);
    if (om_rank(x) != 4 || om_dim(x, 0) != 1 || om_dim(x, 1) != channels)
        return om_fail(g, OM_BAD_OPTION, "--image-output needs the shape [1,%d,height,width], but '%s' is %s", channels,
                       image->name, om_type_spell(&value->type).text);
    om_value scale = om_per_channel_factors(g, image->scale, channels),
             bias = om_per_channel_factors(g, image->bias, channels);
    x = om_is_all(g, scale, 1) ? x : om_mul(g, x, scale);
    return om_clip(g, om_is_all(g, bias, 0) ? x : om_add(g, x, bias), 0, 255);
}
