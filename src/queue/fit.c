/* Whether a need could ever be met, and if not, what to say. */
#include <inttypes.h>

#include "base/text.h"
#include "queue/ledger.h"

static bool refuse_absent(const Ledger *ledger, const char *name, const char *wanted, Error **err)
{
    const char *problem = inventory_why_fewer(ledger->inventory, name);
    g_auto(GStrv) names = g_new0(char *, 1);

    if (pool_of_stock(name)) {
        fail(err, ERROR_INVALID, "there is no remote pool called '%s'", pool_of_stock(name));
        return error_remedy(err, "put it back in config.yaml, and run `chipq status`");
    }
    for (guint i = 0; i < ledger->stocks->len; i++)
        if (stock_is_local(ledger->stocks->pdata[i]))
            strv_append(&names, ((Stock *)ledger->stocks->pdata[i])->name);

    g_autofree char *known = g_strjoinv(", ", names);
    const char *nearest = text_nearest(name, (const char *const *)names);

    fail(err, ERROR_INVALID, "the job needs %s %s, but this machine has 0 (it has %s)", wanted,
         name, known);
    if (problem)
        return error_remedy(err, "%s", problem);
    /* gpu, tpu, ipu and cpu are one letter apart, and are not slips for each other. */
    if (nearest && !(g_str_has_suffix(name, "pu") && g_str_has_suffix(nearest, "pu")))
        return error_remedy(err, "did you mean %s?", nearest);
    return error_remedy(err, "to have some merely counted: chipq server start --resource %s=%s",
                        name, wanted);
}

static bool is_block_size(const Stock *stock, int64_t count)
{
    return count == 1 || count == 2 || count == 4 || count == 8 || count == stock->devices->len;
}

static bool check_devices(const Stock *stock, int64_t amount, int64_t hosts, Error **err)
{
    int64_t count = amount / AMOUNT_ONE;

    /* The drivers of the other kinds let only one process at a device. */
    bool can_share = g_str_equal(stock->name, "gpu");

    if (can_share && hosts == 1 && amount < AMOUNT_ONE)
        return true;
    if (amount % (hosts * AMOUNT_ONE) != 0) {
        fail(err, ERROR_INVALID, "a %s is given out whole, %s", stock->name,
             can_share ? "unless a job of one host asks for less than one" : "not in fractions");
        return error_remedy(err,
                            "ask for a whole number, or to share them, have them merely counted: "
                            "chipq server start --resource %s=%u",
                            stock->name, stock->devices->len);
    }
    if (stock->aligned && !(is_block_size(stock, count) && is_block_size(stock, count / hosts))) {
        fail(err, ERROR_INVALID, "%" PRId64 " of %u %s chips do not form a block that is wired up",
             count, stock->devices->len, stock->name);
        return error_remedy(err, "ask for 1, 2, 4 or 8 in all");
    }
    return true;
}

static bool has_enough(const Stock *stock, const Resource *need)
{
    return stock_first_fit(stock, stock_suitable(stock, need), need->amount) != 0;
}

static bool check_suitable(const Ledger *ledger, const Stock *stock, const Resource *need,
                           Error **err)
{
    if (stock->aligned || has_enough(stock, need))
        return true;

    g_autofree char *wanted = format_amount(need->amount);
    g_autofree char *which = stock_describe_suitable(stock, need);
    g_autofree char *models = inventory_list_models(ledger->inventory, stock->name);
    Resource anywhere = *need;
    Resource sliced = *need;

    anywhere.cards = 0;
    sliced.is_whole = false;
    fail(err, ERROR_INVALID, "the job needs %s %s (%s), but this machine has %d of those", wanted,
         stock->name, which, device_count(stock_suitable(stock, need)));
    if (has_enough(stock, &anywhere))
        return error_remedy(err, "those numbers are from the CUDA_VISIBLE_DEVICES, or its like, "
                                 "that it was submitted under; unset that, or ask for fewer");
    return error_remedy(
        err, "it has %s; %s", models,
        has_enough(stock, &sliced)
            ? "a process can use only one MIG slice, so ask for one on each of --hosts"
            : "name a model by any of its words, as in --gpus A100:2");
}

static bool refuse_excess(const Ledger *ledger, const Stock *stock, const char *wanted,
                          int64_t hosts, Error **err)
{
    const char *problem = inventory_why_fewer(ledger->inventory, stock->name);
    g_autofree char *total = resource_format(stock->name, stock->total);

    fail(err, ERROR_INVALID, "the job needs %s %s%s, but this machine has %s", wanted, stock->name,
         hosts > 1 ? " for all its hosts together" : "", total);
    if (problem && !stock->configured)
        return error_remedy(err, "%s", problem);

    int64_t step = stock->devices->len > 0 ? AMOUNT_ONE : 1;
    g_autofree char *each = resource_format(stock->name, stock->total / hosts / step * step);

    if (hosts > 1)
        return error_remedy(err, "ask for fewer hosts, or for at most %s on each", each);
    if (stock->devices->len > 0)
        return error_remedy(err, "ask for at most %s", each);
    return error_remedy(
        err, "ask for at most %s, or change the count: chipq server start --resource %s=%s", each,
        stock->name, wanted);
}

static bool check_one(const Ledger *ledger, const Resource *need, int64_t hosts, Error **err)
{
    const Stock *stock = ledger_stock(ledger, need->name);

    if (stock && need->amount <= stock->total)
        return stock->devices->len == 0 || (check_devices(stock, need->amount, hosts, err) &&
                                            check_suitable(ledger, stock, need, err));

    g_autofree char *wanted = resource_format(need->name, need->amount);

    return stock ? refuse_excess(ledger, stock, wanted, hosts, err)
                 : refuse_absent(ledger, need->name, wanted, err);
}

static bool check_cap(const Ledger *ledger, const Resource *need, Error **err)
{
    const Resource *cap = resources_find(ledger->fairness.user_cap, need->name);

    if (!cap || need->amount <= cap->amount)
        return true;

    g_autofree char *wanted = resource_format(need->name, need->amount);
    g_autofree char *most = resource_format(cap->name, cap->amount);

    fail(err, ERROR_INVALID, "the job needs %s %s, but one user may hold only %s", wanted,
         need->name, most);
    return error_remedy(err, "ask for less, or have the pool's user_cap raised");
}

bool ledger_could_fit(const Ledger *ledger, const Resources *need, int64_t hosts, Error **err)
{
    for (size_t i = 0; i < need->count; i++)
        if (!check_one(ledger, &need->items[i], hosts, err) ||
            !check_cap(ledger, &need->items[i], err))
            return false;
    return true;
}
