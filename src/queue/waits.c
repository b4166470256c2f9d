/* Reasons for queued jobs. */
#include <inttypes.h>

#include "base/text.h"
#include "queue/line.h"
#include "queue/rules.h"
#include "queue/turns.h"

enum {
    MAX_HOLDERS_IN_REASON = 2,
    MAX_HOLDERS_IN_DETAILS = 16,
};

static char *label_of(Store *store, int64_t id)
{
    g_autoptr(Job) job = store_load(store, id);

    return job ? job_label(job) : g_strdup_printf("job %" PRId64, id);
}

static Explanation explain_blocked(const Standing *standing, const Job *job)
{
    g_autoptr(GArray) unmet = store_list_unmet(standing->store, job->id);
    int64_t first = unmet->len ? id_at(unmet, 0) : 0;
    g_autofree char *label = label_of(standing->store, first);
    g_autofree char *more =
        unmet->len > 1 ? g_strdup_printf(" and %u more", unmet->len - 1) : g_strdup("");

    return (Explanation){
        .reason = g_strdup_printf("waiting for %s%s to succeed", label, more),
        .remedy = g_strdup_printf("see `chipq why %" PRId64 "`", first),
    };
}

static Explanation explain_gated(const Standing *standing, const Job *job)
{
    g_autoptr(Job) sweep = store_load(standing->store, job->sweep);
    g_autofree char *label = label_of(standing->store, job->sweep);

    if (!sweep || sweep->held || sweep->blocked)
        return (Explanation){
            .reason = g_strdup_printf("its sweep, %s, is %s", label,
                                      sweep && sweep->held ? "held" : "to follow another job"),
            .remedy = g_strdup_printf("see `chipq why %" PRId64 "`", job->sweep)};
    return (Explanation){.reason = g_strdup_printf("its sweep, %s, runs %" PRId64 " at a time",
                                                   label, sweep->spec->max_running),
                         .remedy =
                             g_strdup("it starts by itself when the earlier members have ended")};
}

/* "gpu", or "gpu (A100, number 2 or 3)". */
static char *describe_wanted(const Shortage *shortage)
{
    g_autofree char *what = stock_label(shortage->stock);
    g_autofree char *which = stock_describe_suitable(shortage->stock, shortage->need);

    return which ? g_strdup_printf("%s (%s)", what, which) : g_steal_pointer(&what);
}

static bool is_in_the_way(const Claim *claim, const Stock *stock, DeviceSet suitable)
{
    bool has_any = false;

    for (guint i = 0; i < stock->devices->len; i++) {
        if (!claim_has_device(claim, ((Device *)stock->devices->pdata[i])->id))
            continue;
        if (suitable & device_bit(i))
            return true;
        has_any = true;
    }
    return !has_any && resources_get(claim->need, stock->name) > 0;
}

/* Jobs first, then processes outside chipq, each once. */
static GStrv list_holders(const Ledger *ledger, const Shortage *shortage)
{
    const Stock *stock = shortage->stock;
    DeviceSet suitable = stock_suitable(stock, shortage->need);
    GStrv holders = g_new0(char *, 1);

    for (guint i = 0; i < ledger->claims->len; i++) {
        const Claim *claim = ledger->claims->pdata[i];

        if (is_in_the_way(claim, stock, suitable)) {
            g_autofree char *label =
                g_strdup_printf("job %" PRId64 " (%s)", claim->job_id, claim->job_name);

            strv_append(&holders, label);
        }
    }
    for (guint i = 0; i < stock->devices->len; i++) {
        const Device *device = stock->devices->pdata[i];

        if (stock->outside & suitable & device_bit(i) &&
            !g_strv_contains((const char *const *)holders, device->holder))
            strv_append(&holders, device->holder);
    }
    return holders;
}

static void summarise(GString *reason, const Standing *standing, const Shortage *shortage)
{
    g_auto(GStrv) holders = list_holders(standing->ledger, shortage);
    guint count = g_strv_length(holders);
    g_autofree char *what = describe_wanted(shortage);

    g_string_append_printf(reason, "%s%s", reason->len ? "; and for " : "waiting for ", what);
    for (guint i = 0; i < MIN(count, MAX_HOLDERS_IN_REASON); i++)
        g_string_append_printf(reason, "%s%s", i ? " and " : ", held by ", holders[i]);
    if (count > MAX_HOLDERS_IN_REASON)
        g_string_append_printf(reason, " and %u more", count - MAX_HOLDERS_IN_REASON);
    /* Otherwise it would be baffling to wait for something that is free. */
    if (shortage->kept_for &&
        stock_free_for(shortage->stock, shortage->need) >= shortage->need->amount) {
        g_autofree char *label = label_of(standing->store, shortage->kept_for);

        g_string_append_printf(reason, ", kept for the earlier %s", label);
    }
}

static json_t *detail_jobs(Explanation *why, const Ledger *ledger, const Stock *stock)
{
    json_t *holders = json_array();

    for (guint i = 0; i < ledger->claims->len; i++) {
        const Claim *claim = ledger->claims->pdata[i];
        int64_t amount = resources_get(claim->need, stock->name);
        int64_t held_ms = MAX(wall_clock_ms() - claim->since_ms, 0);

        if (amount == 0)
            continue;

        g_autofree char *much =
            stock_is_local(stock) ? resource_format(stock->name, amount) : stock_label(stock);
        g_autofree char *age = format_duration(held_ms);

        if (json_array_size(holders) < MAX_HOLDERS_IN_DETAILS)
            explanation_add_detail(why, "  job %" PRId64 " (%s) has held %s for %s", claim->job_id,
                                   claim->job_name, much, age);
        json_array_append_new(holders,
                              json_pack("{s:I, s:s, s:o, s:o}", "id", (json_int_t)claim->job_id,
                                        "name", claim->job_name, "amount", json_thousandths(amount),
                                        "seconds", json_thousandths(held_ms)));
    }
    return holders;
}

static json_t *detail_outsiders(Explanation *why, const Stock *stock)
{
    json_t *outsiders = json_array();

    for (guint i = 0; i < stock->devices->len; i++) {
        const Device *device = stock->devices->pdata[i];

        if (!(stock->outside & device_bit(i)))
            continue;

        g_autofree char *number = device_number(device);

        explanation_add_detail(why, "  %s %s is held outside chipq by %s", stock->name, number,
                               device->holder);
        json_array_append_new(outsiders,
                              json_pack("{s:s, s:s}", "device", device->id, "by", device->holder));
    }
    return outsiders;
}

static const char *scattered_words(const Stock *stock)
{
    return stock->aligned ? ", but not next to each other" : ", but as parts of several";
}

static json_t *detail_shortage(Explanation *why, const Standing *standing, const Shortage *shortage)
{
    const Stock *stock = shortage->stock;
    int64_t free = stock_free_for(stock, shortage->need);
    g_autofree char *wanted = describe_wanted(shortage);
    g_autofree char *need = resource_format(stock->name, shortage->need->amount);
    g_autofree char *unused = resource_format(stock->name, free);
    g_autofree char *total = resource_format(stock->name, stock->total);
    bool scattered = free >= shortage->need->amount && !shortage->kept_for;
    g_autofree char *what = stock_label(stock);

    if (stock_is_local(stock))
        explanation_add_detail(why, "%s: needs %s, with %s of %s free%s", wanted, need, unused,
                               total, scattered ? scattered_words(stock) : "");

    json_t *holders = detail_jobs(why, standing->ledger, stock);
    json_t *outsiders = detail_outsiders(why, stock);

    const char *fewer = inventory_why_fewer(standing->ledger->inventory, stock->name);

    rules_detail_drains(why, standing, stock);
    if (fewer && !stock->configured)
        explanation_add_detail(why, "  %s", fewer);
    if (shortage->kept_for) {
        g_autofree char *label = label_of(standing->store, shortage->kept_for);

        explanation_add_detail(why, "  %s is earlier in line and needs it too", label);
    }
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "resource", what, "need",
                     json_thousandths(shortage->need->amount), "free", json_thousandths(free),
                     "total", json_thousandths(stock->total), "holders", holders, "outside",
                     outsiders, "kept_for",
                     shortage->kept_for ? json_integer(shortage->kept_for) : json_null());
}

/* A job that wants none of the same resources is in another line. */
static bool is_rival(const Standing *standing, const Waiter *head, const Waiter *waiter)
{
    return !head->is_follower && needs_compete(standing->ledger, head->need, waiter->need) &&
           waiter_may_run(standing->ledger, head);
}

/* Of another user's lane, when each user has a turn for each of the waiter's owner's. */
static int64_t count_turns_ahead(Store *store, const Waiter *head, const Waiter *waiter,
                                 int64_t own_ahead)
{
    int64_t higher = line_count_ahead(store, head, waiter->priority, 0);
    int64_t equal = line_count_ahead(store, head, waiter->priority, G_MAXINT64) - higher;

    return higher + MIN(equal, own_ahead + (waiter_compare(head, waiter) < 0));
}

static int64_t find_place(const Standing *standing, const Waiter *waiter)
{
    const Waiter *heads = (const Waiter *)standing->heads->data;
    bool takes_turns = waiter_takes_turns(standing->ledger, waiter);
    int64_t in_order = 0;
    int64_t by_turns = 0;

    for (guint i = 0; i < standing->heads->len; i++)
        if ((!takes_turns || heads[i].owner == waiter->owner) &&
            is_rival(standing, &heads[i], waiter))
            in_order +=
                line_count_ahead(standing->store, &heads[i], waiter->priority, waiter->turn);
    for (guint i = 0; takes_turns && i < standing->heads->len; i++)
        if (heads[i].owner != waiter->owner && is_rival(standing, &heads[i], waiter))
            by_turns += count_turns_ahead(standing->store, &heads[i], waiter, in_order);
    return 1 + in_order + by_turns;
}

static int64_t top_priority(const Standing *standing, const Resources *need)
{
    const GArray *heads = standing->heads;

    for (guint i = 0; i < heads->len; i++)
        if (needs_compete(standing->ledger, g_array_index(heads, Waiter, i).need, need))
            return g_array_index(heads, Waiter, i).priority;
    return 0;
}

static char *suggest_remedy(const Standing *standing, const Job *job, const GArray *shortages)
{
    int64_t to_beat = top_priority(standing, job->need);

    for (guint i = 0; i < shortages->len; i++)
        if (g_array_index(shortages, Shortage, i).stock->outside)
            return g_strdup("it starts by itself once that process lets go of the device");
    for (guint i = 0; i < shortages->len; i++)
        if (g_array_index(shortages, Shortage, i).kept_for && to_beat < SPEC_MAX_PRIORITY)
            return g_strdup_printf("it starts by itself; %s: chipq priority %" PRId64 " %" PRId64,
                                   standing->may_raise || to_beat < 0
                                       ? "to go first"
                                       : "an administrator can put it first",
                                   job->id, to_beat + 1);
    return g_strdup("it starts by itself when a holder ends or is stopped");
}

/* For a job that is short of nothing. */
static const char *describe_last_step(const Standing *standing, const Waiter *waiter)
{
    if (standing->is_unready)
        return standing->progress ? standing->progress : "being prepared";
    for (guint i = 0; i < standing->heads->len; i++)
        if (g_array_index(standing->heads, Waiter, i).job_id == waiter->job_id)
            return "about to start";
    for (guint i = 0; i < standing->heads->len; i++)
        if (g_array_index(standing->heads, Waiter, i).is_unready)
            return "waiting for earlier jobs to be prepared";
    return "about to start";
}

static Explanation explain_holders(const Standing *standing, const Job *job,
                                   const GArray *shortages)
{
    GString *reason = g_string_new(NULL);

    for (guint i = 0; i < shortages->len; i++)
        summarise(reason, standing, &g_array_index(shortages, Shortage, i));
    return (Explanation){.reason = g_string_free(reason, false),
                         .remedy = suggest_remedy(standing, job, shortages)};
}

/* Its cluster has as many jobs to place as the pool allows, or the next turn is another's. */
static Explanation explain_turn(const Standing *standing, const Job *job, const Shortage *turn)
{
    int64_t ahead = turn->kept_for;

    for (guint i = standing->ledger->claims->len; i-- > 0;) {
        const Claim *claim = standing->ledger->claims->pdata[i];

        if (resources_find(claim->need, turn->stock->name))
            ahead = claim->job_id;
    }

    g_autofree char *label = label_of(standing->store, ahead);

    return (Explanation){
        .reason =
            g_strdup_printf("waiting for the pool %s to place %s", pool_of_need(job->need), label),
        .remedy = g_strdup_printf("it starts by itself; see `chipq why %" PRId64 "`", ahead)};
}

static Explanation explain_shortages(const Standing *standing, const Job *job, const Waiter *waiter,
                                     bool in_full)
{
    g_autoptr(GArray) shortages = scheduler_explain(standing->ledger, standing->heads, waiter);

    /* A named TPU says more than a turn, which comes before it. */
    if (pool_of_need(job->need) && shortages->len > 1)
        g_array_remove_index(shortages, 0);

    bool is_remote =
        shortages->len > 0 && pool_of_stock(g_array_index(shortages, Shortage, 0).stock->name);
    Explanation why = shortages->len == 0
                          ? (Explanation){.reason = g_strdup(describe_last_step(standing, waiter))}
                      : is_remote
                          ? explain_turn(standing, job, &g_array_index(shortages, Shortage, 0))
                          : explain_holders(standing, job, shortages);

    why.progress = g_strdup(standing->progress);
    if (!in_full)
        return why;
    why.place = find_place(standing, waiter);
    why.shortages = json_array();
    explanation_add_detail(&why, "place in line: %" PRId64, why.place);
    if (why.progress && shortages->len > 0)
        explanation_add_detail(&why, "meanwhile: %s", why.progress);
    for (guint i = 0; !is_remote && i < shortages->len; i++)
        json_array_append_new(
            why.shortages, detail_shortage(&why, standing, &g_array_index(shortages, Shortage, i)));
    return why;
}

static Explanation explain_error(const char *lead, const Error *error)
{
    return (Explanation){.reason = g_strconcat(lead, error->message, NULL),
                         .remedy = g_strdup(error->remedy)};
}

Explanation explain_wait(const Standing *standing, const Job *job, bool in_full)
{
    g_autoptr(Error) misfit = NULL;

    if (job->held)
        return (Explanation){.reason = g_strdup("held"),
                             .remedy = g_strdup_printf("chipq release %" PRId64, job->id)};
    if (job->blocked)
        return explain_blocked(standing, job);
    if (job->gated)
        return explain_gated(standing, job);
    if (standing->trouble)
        return explain_error("the server cannot start jobs: ", standing->trouble);
    if (standing->driver_trouble)
        return explain_error("waiting, since ", standing->driver_trouble);
    if (!ledger_could_fit(standing->ledger, job->need, 1, &misfit))
        return explain_error("no longer fits: ", misfit);

    Waiter waiter = {job->id, job->priority, job->turn, job->need, .owner = job->owner};
    Explanation why = {0};

    turns_weigh(standing->store, standing->ledger, &waiter);
    if (!rules_explain_bar(&why, standing, &waiter))
        why = explain_shortages(standing, job, &waiter, in_full);
    if (in_full && !pool_of_need(job->need) && !standing->has_notice)
        rules_detail_outlook(&why, standing, job, &waiter);
    if (standing->has_notice && !pool_of_need(job->need))
        explanation_restate(
            &why, g_strdup("this host has notice of its preemption, so nothing starts on it"),
            g_strdup("it starts by itself once the notice is lifted; after a restart of the host, "
                     "run `chipq server start`"));
    return why;
}
