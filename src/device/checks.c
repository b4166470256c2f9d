#include "device/checks.h"

#include "job/checks.h"

static void check_drivers(const Inventory *found, const Resources *asked, json_t *checks)
{
    json_for_member(resource, problem, found->problems) {
        if (asked && resources_get(asked, resource) == 0)
            continue;

        /* A job that has got this far fits in the others. A library may be there without a card. */
        bool is_fault = !asked && !json_get_bool(found->unloaded, resource);
        json_t *check = checks_add(checks, "driver", is_fault ? STATUS_FAILED : STATUS_WARNING,
                                   "not every %s can be found", resource);

        check_set_evidence(check, "%s", json_string_value(problem));
        check_set_remedy(check, "mend that, until `nvidia-smi` lists every card");
    }
}

static void check_holders(const Inventory *found, const char *resource, int64_t need,
                          json_t *checks)
{
    guint count = inventory_count(found, resource);
    g_autoptr(GString) holders = g_string_new(NULL);
    g_autofree char *models = inventory_list_models(found, resource);
    guint held = 0;

    for (guint i = 0; i < found->devices->len; i++) {
        const Device *device = found->devices->pdata[i];
        g_autofree char *number = device_number(device);

        if (device->holder && g_str_equal(device->resource, resource))
            g_string_append_printf(holders, "%s%s %s is held by %s", held++ ? "; " : "", resource,
                                   number, device->holder);
    }
    checks_add(checks, "devices", STATUS_OK, "%s: %s", resource, models);
    if (held == 0) {
        checks_add(checks, "holders", STATUS_OK, "no %s is seen in use outside chipq", resource);
        return;
    }

    bool is_blocked = (count - held) * AMOUNT_ONE < need;
    json_t *check = checks_add(checks, "holders", is_blocked ? STATUS_FAILED : STATUS_WARNING,
                               "%u of %u %s devices are in use outside chipq%s", held, count,
                               resource, is_blocked ? ", which leaves the job too few" : "");

    check_set_evidence(check, "%s", holders->str);
    check_set_remedy(check, "wait for what holds them, or end it with `kill` and that pid");
}

void devices_check(const Inventory *found, const Resources *asked, int64_t ranks, json_t *checks)
{
    if (!asked && found->devices->len == 0)
        checks_add(checks, "devices", STATUS_OK, "no accelerator is found here");
    check_drivers(found, asked, checks);
    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        int64_t each = asked ? resources_get(asked, device_resources[i]) : 0;

        if ((!asked || each > 0) && inventory_count(found, device_resources[i]) > 0)
            check_holders(found, device_resources[i], each * ranks, checks);
    }
}
