#include "queue/ledger.h"

static void stock_destroy(void *data)
{
    Stock *stock = data;

    g_free(stock->name);
    g_ptr_array_unref(stock->devices);
    g_free(stock);
}

static void claim_destroy(void *data)
{
    Claim *claim = data;

    g_free(claim->job_name);
    resources_free(claim->need);
    g_strfreev(claim->devices);
    g_free(claim);
}

int ledger_index(const Ledger *ledger, const char *name)
{
    for (guint i = 0; i < ledger->stocks->len; i++)
        if (g_str_equal(((Stock *)ledger->stocks->pdata[i])->name, name))
            return (int)i;
    return -1;
}

static Stock *find_stock(const Ledger *ledger, const char *name)
{
    int index = ledger_index(ledger, name);

    return index < 0 ? NULL : ledger->stocks->pdata[index];
}

const Stock *ledger_stock(const Ledger *ledger, const char *name)
{
    return find_stock(ledger, name);
}

Stock *ledger_ensure_stock(Ledger *ledger, const char *name)
{
    Stock *stock = find_stock(ledger, name);

    if (!stock) {
        stock = g_new(Stock, 1);
        *stock = (Stock){.name = g_strdup(name), .devices = g_ptr_array_new()};
        g_ptr_array_add(ledger->stocks, stock);
    }
    return stock;
}

Stock *ledger_add_tpu(Ledger *ledger, const char *name)
{
    Stock *stock = ledger_ensure_stock(ledger, name);

    stock->total = AMOUNT_ONE;
    return stock;
}

static void add_device(Stock *stock, Device *device)
{
    if (stock->devices->len == MAX_DEVICES)
        return;
    if (device->holder)
        stock->outside |= device_bit(stock->devices->len);
    stock->aligned = device->aligned;
    stock->total += AMOUNT_ONE;
    g_ptr_array_add(stock->devices, device);
}

Ledger *ledger_new(const Inventory *inventory, const Resources *configured)
{
    Ledger *ledger = g_new(Ledger, 1);

    *ledger = (Ledger){inventory,
                       g_ptr_array_new_with_free_func(stock_destroy),
                       g_ptr_array_new_with_free_func(claim_destroy),
                       {.user_cap = resources_new()}};
    for (guint i = 0; i < inventory->devices->len; i++) {
        Device *device = inventory->devices->pdata[i];

        if (!resources_find(configured, device->resource))
            add_device(ledger_ensure_stock(ledger, device->resource), device);
    }
    for (size_t i = 0; i < configured->count; i++) {
        Stock *stock = ledger_ensure_stock(ledger, configured->items[i].name);

        stock->total = configured->items[i].amount;
        stock->configured = true;
    }
    for (size_t i = 0; i < inventory->counts->count; i++) {
        Stock *stock = ledger_ensure_stock(ledger, inventory->counts->items[i].name);

        if (!stock->configured)
            stock->total = inventory->counts->items[i].amount;
    }
    return ledger;
}

static void *stock_copy(const void *original, void *data G_GNUC_UNUSED)
{
    Stock *stock = g_memdup2(original, sizeof *stock);

    stock->name = g_strdup(stock->name);
    stock->devices = g_ptr_array_copy(stock->devices, NULL, NULL);
    return stock;
}

static void *claim_copy(const void *original, void *data G_GNUC_UNUSED)
{
    Claim *claim = g_memdup2(original, sizeof *claim);

    claim->job_name = g_strdup(claim->job_name);
    claim->need = resources_copy(claim->need);
    claim->devices = g_strdupv(claim->devices);
    return claim;
}

Ledger *ledger_copy(const Ledger *ledger)
{
    Ledger *copy = g_memdup2(ledger, sizeof *copy);

    copy->stocks = g_ptr_array_copy(ledger->stocks, stock_copy, NULL);
    copy->claims = g_ptr_array_copy(ledger->claims, claim_copy, NULL);
    copy->fairness.user_cap = resources_copy(ledger->fairness.user_cap);
    return copy;
}

void ledger_set_fairness(Ledger *ledger, const Fairness *fairness)
{
    resources_free(ledger->fairness.user_cap);
    ledger->fairness = *fairness;
    ledger->fairness.user_cap = resources_copy(fairness->user_cap);
}

void ledger_free(Ledger *ledger)
{
    resources_free(ledger->fairness.user_cap);
    g_ptr_array_unref(ledger->stocks);
    g_ptr_array_unref(ledger->claims);
    g_free(ledger);
}

bool claim_has_device(const Claim *claim, const char *device)
{
    return claim->devices && g_strv_contains((const char *const *)claim->devices, device);
}

static void take_device(Stock *stock, guint index, int64_t amount)
{
    if (amount < AMOUNT_ONE) {
        int64_t spare = stock->shared & device_bit(index) ? stock->spare[index] : AMOUNT_ONE;

        stock->spare[index] = (int16_t)MAX(spare - amount, 0);
        stock->shared |= device_bit(index);
    }
    stock->taken |= device_bit(index);
}

/* A device that has been lost under the claim is no longer in the total either. */
static void charge(Stock *stock, const Claim *claim)
{
    int64_t amount = resources_get(claim->need, stock->name);
    int64_t present = 0;

    for (guint i = 0; i < stock->devices->len; i++) {
        if (!claim_has_device(claim, ((Device *)stock->devices->pdata[i])->id))
            continue;
        take_device(stock, i, amount);
        present += AMOUNT_ONE;
    }
    stock->used += stock->devices->len > 0 && claim->devices && *claim->devices
                       ? MIN(amount, present)
                       : amount;
    stock->outside &= ~stock->taken;
}

void ledger_enter(Ledger *ledger, Claim claim)
{
    if (tpu_of_need(claim.need))
        ledger_add_tpu(ledger, tpu_of_need(claim.need));
    for (guint i = 0; i < ledger->stocks->len; i++)
        charge(ledger->stocks->pdata[i], &claim);
    g_ptr_array_add(ledger->claims, g_memdup2(&claim, sizeof claim));
}

void ledger_expire(Ledger *ledger, int64_t now_ms)
{
    for (guint i = ledger->claims->len; i-- > 0;) {
        const Claim *claim = ledger->claims->pdata[i];

        if (claim->ends_ms && claim->ends_ms <= now_ms)
            g_ptr_array_remove_index(ledger->claims, i);
    }
    for (guint i = 0; i < ledger->stocks->len; i++) {
        Stock *stock = ledger->stocks->pdata[i];

        stock->used = 0;
        stock->taken = stock->shared = 0;
        for (guint n = 0; n < ledger->claims->len; n++)
            charge(stock, ledger->claims->pdata[n]);
    }
}

int64_t ledger_held_by(const Ledger *ledger, uid_t owner, const char *resource)
{
    int64_t held = 0;

    for (guint i = 0; i < ledger->claims->len; i++) {
        const Claim *claim = ledger->claims->pdata[i];

        if (claim->owner == owner)
            held += resources_get(claim->need, resource);
    }
    return held;
}

void ledger_return_turn(Ledger *ledger, guint index)
{
    const Claim *claim = ledger->claims->pdata[index];
    Resource turn = claim->need->items[0];
    Stock *stock = find_stock(ledger, turn.name);

    if (stock)
        stock->used -= turn.amount;
    resources_remove(claim->need, turn.name);
    if (claim->need->count == 0)
        g_ptr_array_remove_index(ledger->claims, index);
}

const Claim *ledger_claim_on(const Ledger *ledger, const char *device)
{
    for (guint i = 0; i < ledger->claims->len; i++)
        if (claim_has_device(ledger->claims->pdata[i], device))
            return ledger->claims->pdata[i];
    return NULL;
}

const Stock *ledger_find_drained(const Ledger *ledger, const Resources *need)
{
    for (size_t i = 0; i < need->count; i++) {
        const Stock *stock = find_stock(ledger, need->items[i].name);

        if (stock && stock_is_drained_for(stock, &need->items[i]))
            return stock;
    }
    return NULL;
}
