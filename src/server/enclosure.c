#include "server/enclosure.h"

#include <sys/stat.h>

static bool can(const json_t *abilities, unsigned ability)
{
    return json_get_int(abilities, ENCLOSURE_ABILITY) & ability;
}

/* 0 for what is no character device. */
static dev_t number_of(const char *node)
{
    struct stat status;

    return stat(node, &status) == 0 && S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

/* The slices of one card may share a node. */
static bool is_given(const Order *order, const char *node)
{
    for (char **id = order->devices; id && *id; id++) {
        const Device *device = inventory_find(order->inventory, *id);

        if (device && device->nodes && g_strv_contains((const char *const *)device->nodes, node))
            return true;
    }
    return false;
}

static void deny(const Order *order, const Device *device, Enclosure *enclosure)
{
    for (char **node = device->nodes; node && *node; node++) {
        dev_t number = is_given(order, *node) ? 0 : number_of(*node);

        if (number && enclosure->denied_count < ENCLOSURE_MAX_DENIED)
            enclosure->denied[enclosure->denied_count++] = number;
    }
}

void enclosure_plan(const Order *order, Enclosure *enclosure)
{
    if (order->task != TASK_RUN || order->engine->is_remote ||
        !can(order->abilities, ENCLOSE_PROCESSES))
        return;
    enclosure->is_wanted = true;
    /* A container's processes and memory are its runtime's to keep. */
    if (!order->spec->container.image) {
        enclosure->ranks = (uint16_t)order->spec->hosts;
        enclosure->memory = resources_get(order->spec->resources, "memory") / AMOUNT_ONE;
    }
    for (guint i = 0; can(order->abilities, ENCLOSE_DEVICES) && i < order->inventory->devices->len;
         i++)
        deny(order, order->inventory->devices->pdata[i], enclosure);
}

bool enclosure_fences(const json_t *abilities, const GPtrArray *devices)
{
    for (guint i = 0; i < devices->len; i++) {
        const Device *device = devices->pdata[i];

        if (!device->nodes || !*device->nodes || !number_of(*device->nodes))
            return false;
    }
    return can(abilities, ENCLOSE_DEVICES);
}

bool enclosure_has_fence(const Order *order)
{
    return order->is_shared && can(order->abilities, ENCLOSE_DEVICES);
}
