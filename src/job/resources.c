#include "job/resources.h"

#include <inttypes.h>
#include <string.h>

#define MIN_MEMORY (INT64_C(1) << 20)

Resources *resources_new(void)
{
    return g_new0(Resources, 1);
}

void resources_set_hosts(Resources *need, const HostNeed *hosts)
{
    need->hosts = g_new(HostNeed, 1);
    *need->hosts = (HostNeed){hosts->count, resources_copy(hosts->each), g_strdupv(hosts->pinned),
                              g_strdup(hosts->avoided)};
}

Resources *resources_copy(const Resources *resources)
{
    Resources copy = {resources->count,
                      g_memdup2(resources->items, resources->count * sizeof(Resource)), NULL};

    if (resources->hosts)
        resources_set_hosts(&copy, resources->hosts);
    return g_memdup2(&copy, sizeof copy);
}

void resources_free(Resources *resources)
{
    if (resources->hosts) {
        resources_free(resources->hosts->each);
        g_strfreev(resources->hosts->pinned);
        g_free(resources->hosts->avoided);
        g_free(resources->hosts);
    }
    g_free(resources->items);
    g_free(resources);
}

/* Where the name is, or would go. */
static size_t position(const Resources *resources, const char *name)
{
    size_t i = 0;

    while (i < resources->count && strcmp(resources->items[i].name, name) < 0)
        i++;
    return i;
}

const Resource *resources_find(const Resources *resources, const char *name)
{
    size_t i = position(resources, name);

    if (i < resources->count && g_str_equal(resources->items[i].name, name))
        return &resources->items[i];
    return NULL;
}

int64_t resources_get(const Resources *resources, const char *name)
{
    const Resource *found = resources_find(resources, name);

    return found ? found->amount : 0;
}

void resources_set(Resources *resources, const char *name, int64_t amount)
{
    size_t i = position(resources, name);

    if (!resources_find(resources, name)) {
        resources->items = g_renew(Resource, resources->items, resources->count + 1);
        memmove(&resources->items[i + 1], &resources->items[i],
                (resources->count++ - i) * sizeof(Resource));
        resources->items[i] = (Resource){0};
        g_strlcpy(resources->items[i].name, name, RESOURCE_NAME_SIZE);
    }
    resources->items[i].amount = amount;
}

void resources_restrict(Resources *resources, const char *name, const char *model, uint64_t cards,
                        bool is_whole)
{
    Resource *one = &resources->items[position(resources, name)];

    g_strlcpy(one->model, model ? model : "", sizeof one->model);
    one->cards = cards;
    one->is_whole = is_whole;
}

void resources_remove(Resources *resources, const char *name)
{
    size_t i = position(resources, name);

    if (resources_find(resources, name))
        memmove(&resources->items[i], &resources->items[i + 1],
                (--resources->count - i) * sizeof(Resource));
}

static bool check_name(const Resources *resources, const char *name, Error **err)
{
    size_t len = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./");

    if (len == 0 || name[len] || len >= RESOURCE_NAME_SIZE) {
        fail(err, ERROR_INVALID, "'%s' cannot name a resource", name);
        return error_remedy(err, "use up to %d letters, digits and _-./", RESOURCE_NAME_SIZE - 1);
    }
    if (resources->count == RESOURCES_MAX && !resources_find(resources, name)) {
        fail(err, ERROR_TOO_LARGE, "too many different resources");
        return error_remedy(err, "name at most %d", RESOURCES_MAX);
    }
    return true;
}

static bool parse_memory(const char *value, int64_t *amount, Error **err)
{
    int64_t bytes;

    if (!parse_size(value, &bytes, err))
        return false;
    if (bytes > 0 && bytes < MIN_MEMORY) {
        fail(err, ERROR_INVALID, "'%s' is only %" PRId64 " bytes of memory", value, bytes);
        return error_remedy(err, "give at least 1M, with its unit, such as 512M or 8G");
    }
    *amount = bytes * AMOUNT_ONE;
    return true;
}

bool resources_parse(Resources *resources, const char *name, const char *value, Error **err)
{
    int64_t amount = 0;

    if (!check_name(resources, name, err) ||
        !(g_str_equal(name, "memory") ? parse_memory : parse_amount)(value, &amount, err))
        return false;
    resources_set(resources, name, amount);
    return true;
}

static void encode_hosts(GString *text, const HostNeed *hosts)
{
    g_autofree char *pinned = hosts->pinned ? g_strjoinv(",", hosts->pinned) : NULL;
    g_autofree char *each = resources_encode(hosts->each);

    g_string_append_printf(text, "\n%" PRId64 "\n%s\n%s\n%s", hosts->count, pinned ? pinned : "",
                           hosts->avoided ? hosts->avoided : "", each);
}

char *resources_encode(const Resources *resources)
{
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < resources->count; i++) {
        const Resource *one = &resources->items[i];

        g_string_append_printf(text, "%s%s=%" PRId64, i ? "," : "", one->name, one->amount);
        if (one->cards || *one->model || one->is_whole)
            g_string_append_printf(text, ":%" PRIu64 "%s:%s", one->cards, one->is_whole ? "w" : "",
                                   one->model);
    }
    if (resources->hosts)
        encode_hosts(text, resources->hosts);
    return g_string_free(text, false);
}

static Resources *decode_items(const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, ",=", 0);
    Resources *resources = resources_new();

    for (char **word = words; word[0] && word[1]; word += 2) {
        char *rest;

        resources_set(resources, word[0], g_ascii_strtoll(word[1], &rest, 10));

        uint64_t cards = *rest == ':' ? g_ascii_strtoull(rest + 1, &rest, 10) : 0;
        bool is_whole = *rest == 'w';

        if (rest[is_whole] == ':')
            resources_restrict(resources, word[0], rest + is_whole + 1, cards, is_whole);
    }
    return resources;
}

Resources *resources_decode(const char *text)
{
    g_auto(GStrv) lines = strchr(text, '\n') ? g_strsplit(text, "\n", 5) : NULL;

    if (!lines || g_strv_length(lines) < 5)
        return decode_items(text);

    Resources *need = decode_items(lines[0]);

    need->hosts = g_new(HostNeed, 1);
    *need->hosts = (HostNeed){.count = g_ascii_strtoll(lines[1], NULL, 10),
                              .pinned = *lines[2] ? g_strsplit(lines[2], ",", 0) : NULL,
                              .avoided = *lines[3] ? g_strdup(lines[3]) : NULL,
                              .each = decode_items(lines[4])};
    return need;
}

json_t *resources_to_json(const Resources *resources)
{
    json_t *object = json_object();

    for (size_t i = 0; i < resources->count; i++)
        json_object_set_new(object, resources->items[i].name,
                            json_thousandths(resources->items[i].amount));
    return object;
}

char *resource_format(const char *name, int64_t amount)
{
    return g_str_equal(name, "memory") ? format_size(amount / AMOUNT_ONE) : format_amount(amount);
}

char *assignment_split(const char *text, const char **value, const char *form, Error **err)
{
    const char *equals = strchr(text, '=');

    if (!equals || equals == text) {
        fail(err, ERROR_INVALID, "'%s' is not of the form %s", text, form);
        error_remedy(err, "give both parts, with = between them");
        return NULL;
    }
    *value = equals + 1;
    return g_strndup(text, equals - text);
}
