#include "api/image.h"

#include <string.h>
#include <strings.h>

/* Names such as "input:0" hold a colon themselves, so the longest that fits is taken. */
static om_status find_named_input(om_slots inputs, const char *text, int *index, om_error *error)
{
    *index = -1;
    for (int i = 0; i < inputs.count; i++) {
        size_t length = strlen(inputs.at[i].name);
        if (strncmp(text, inputs.at[i].name, length) == 0 && (!text[length] || text[length] == ':') &&
            (*index < 0 || length > strlen(inputs.at[*index].name)))
            *index = i;
    }
    return *index >= 0 ? OM_OK : om_find_input(inputs, text, "--image", index, error);
}

static bool skip_word(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    if (found)
        *text += strlen(word);
    return found;
}

static bool parse_bias(const char **text, int64_t channels, om_image_input *image)
{
    if (!om_parse_real(text, &image->bias[0]))
        return false;
    image->bias[1] = image->bias[2] = image->bias[0];
    return **text != ',' || (channels == 3 && skip_word(text, ",") && om_parse_real(text, &image->bias[1]) &&
                             skip_word(text, ",") && om_parse_real(text, &image->bias[2]));
}

static bool parse_setting(const char **text, int64_t channels, om_image_input *image)
{
    if (skip_word(text, "scale="))
        return om_parse_real(text, &image->scale) && image->scale != 0;
    if (skip_word(text, "bias="))
        return parse_bias(text, channels, image);
    if (skip_word(text, "rgb"))
        image->kind = OM_FEATURE_RGB;
    else if (skip_word(text, "bgr"))
        image->kind = OM_FEATURE_BGR;
    else if (skip_word(text, "grey") || skip_word(text, "gray"))
        image->kind = OM_FEATURE_GREY;
    else
        return false;
    return true;
}

static om_status parse_image(om_slots inputs, const om_tensor *tensors, const char *text, om_image_input *out,
                             om_error *error)
{
    int index;
    OM_TRY(find_named_input(inputs, text, &index, error));
    const om_type *type = &tensors[index].type;
    int64_t channels = type->rank == 4 && type->dim[0] == 1 && om_is_float(type->dtype) ? type->dim[1] : 0;
    *out = (om_image_input){inputs.at[index].name, channels == 1 ? OM_FEATURE_GREY : OM_FEATURE_RGB, .scale = 1};
    for (const char *at = text + strlen(out->name); *at;)
        if (!skip_word(&at, ":") || !parse_setting(&at, channels, out))
            return om_error_set(error, OM_BAD_OPTION,
                                "--image cannot be '%s'; it takes INPUT[:rgb|bgr|grey][:scale=S][:bias=B or B,B,B]",
                                text);
    int needed = out->kind == OM_FEATURE_GREY ? 1 : 3;
    if (channels != needed)
        return om_error_set(error, OM_BAD_OPTION, "--image needs floats of shape [1,%d,height,width], but '%s' is %s",
                            needed, out->name, om_type_spell(type).text);
    return OM_OK;
}

om_status om_parse_images(om_job *job, om_slots inputs, const om_tensor *tensors, om_images *out, om_error *error)
{
    *out = (om_images){0};
    for (int i = 0; i < job->config->images.count; i++) {
        om_image_input image;
        OM_TRY(parse_image(inputs, tensors, job->config->images.at[i], &image, error));
        for (int k = 0; k < out->count; k++)
            if (out->at[k].name == image.name)
                return om_error_set(error, OM_BAD_OPTION, "--image names '%s' twice", image.name);
        if (!OM_APPEND(&job->arena, out, image))
            return om_no_memory(error);
    }
    return OM_OK;
}
