#include "queue/sched/host_choice.h"

#include <stdlib.h>

enum {
    SCORE_SIZE = 5
};

typedef enum {
    ROOM_NOW,
    ROOM_LATER,
    ROOM_UNKNOWN,
} HostRoom;

/* How well a host suits a job just now. Less is better, and each part outweighs the next. */
typedef struct {
    const PoolHost *host;
    Offer *offers; /* NULL if it has not answered */
    HostRoom room;
    double score[SCORE_SIZE];
} HostRating;

HostStanding host_standing(const PoolHost *host, const HostNeed *need)
{
    bool has_answered = host->node->inventory != NULL;

    if (has_answered && !allocator_could_fit(host->allocator, need->each, 1, NULL))
        return HOST_UNFIT;
    if (host->is_drained || allocator_find_drained(host->allocator, need->each))
        return HOST_DRAINED;
    return host->trouble ? HOST_DOWN : has_answered ? HOST_USABLE : HOST_UNANSWERED;
}

GPtrArray *hosts_list_candidates(const HostPool *pool, const HostNeed *need)
{
    g_autoptr(GPtrArray) hosts = pool ? host_pool_list(pool, need) : g_ptr_array_new();
    int kept = 0;

    for (guint i = 0; i < hosts->len; i++)
        if (host_standing(hosts->pdata[i], need) <= HOST_UNANSWERED)
            hosts->pdata[kept++] = hosts->pdata[i];
    g_ptr_array_set_size(hosts, kept);
    if (need->avoided && kept > need->count)
        g_ptr_array_remove(hosts, host_pool_find(pool, need->avoided));
    return kept >= need->count ? g_steal_pointer(&hosts) : NULL;
}

HostOffers *host_offers_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static Offer *offers_of(HostOffers *all, const PoolHost *host)
{
    Offer *offers = g_hash_table_lookup(all, host);

    if (!offers && host->node->inventory) {
        offers = offers_new(host->allocator);
        g_hash_table_insert(all, (void *)host, offers);
    }
    return offers;
}

static bool has_unneeded_devices(const Allocator *allocator, const Resources *need)
{
    for (size_t i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        const Capacity *capacity = allocator_capacity(allocator, device_resources[i]);

        if (capacity && capacity->total > 0 && !resources_find(need, capacity->name))
            return true;
    }
    return false;
}

static void rate_room(HostRating *rating, const Resources *need)
{
    const Allocator *allocator = rating->host->allocator;
    const Resource *main = resources_find(need, need_main(need));

    if (!main)
        return;

    const Offer *offer = offer_for(rating->offers, main);
    const Capacity *capacity = offer->capacity;

    rating->score[0] = has_unneeded_devices(allocator, need);
    rating->score[1] = !capacity_choose_shared(
        capacity, offer->shared & capacity_suitable(capacity, main), main->amount);
    rating->score[2] = offer->free == capacity->total;
    rating->score[3] = allocator->allocations->len == 0;
    rating->score[4] = (double)offer->free;
}

/* It may never let go, while the jobs on another host would end. */
static bool awaits_outsider(const Capacity *capacity, const Resource *need)
{
    return capacity->outside && !capacity_fits_without(capacity, need, capacity->outside);
}

/* As a part of the need, and above 0 even if enough is free, but scattered. */
static double part_missing(const Offer *offer, const Resource *need)
{
    const Capacity *capacity = offer->capacity;
    int64_t free = offer->free;

    if (capacity->devices->len > 0)
        free = device_count(offer->devices & capacity_suitable(capacity, need)) * AMOUNT_ONE;
    return (double)MAX(need->amount - free, 1) / (double)need->amount;
}

static void rate_lack(HostRating *rating, const Resources *need)
{
    for (size_t i = 0; i < need->count; i++) {
        const Resource *one = &need->items[i];
        const Offer *offer = offer_for(rating->offers, one);

        if (!offer_is_short(offer, one))
            continue;
        rating->score[0] += awaits_outsider(offer->capacity, one);
        rating->score[resource_is_general(one) ? 2 : 1] += part_missing(offer, one);
        rating->score[3] += offer->kept_for != 0;
    }
}

static HostRating rate(HostOffers *all, const PoolHost *host, const Resources *need)
{
    HostRating rating = {host, offers_of(all, host), .room = ROOM_UNKNOWN};

    if (rating.offers) {
        rating.room = offers_are_short(rating.offers, need) ? ROOM_LATER : ROOM_NOW;
        (rating.room == ROOM_NOW ? rate_room : rate_lack)(&rating, need);
    }
    return rating;
}

/* A pool's hosts are one array. */
static int compare_order(const void *a, const void *b)
{
    const PoolHost *left = ((const HostRating *)a)->host;
    const PoolHost *right = ((const HostRating *)b)->host;

    return (left > right) - (left < right);
}

static int compare_ratings(const void *a, const void *b)
{
    const HostRating *left = a;
    const HostRating *right = b;

    if (left->room != right->room)
        return left->room < right->room ? -1 : 1;
    for (int i = 0; i < SCORE_SIZE; i++)
        if (left->score[i] != right->score[i])
            return left->score[i] < right->score[i] ? -1 : 1;
    return compare_order(a, b);
}

/* One for each candidate, of which at least so many are the best, and in order. */
static HostRating *rate_all(HostOffers *offers, const GPtrArray *candidates, const Resources *need,
                            int64_t best)
{
    HostRating *ratings = g_new(HostRating, candidates->len);

    for (guint i = 0; i < candidates->len; i++) {
        HostRating rating = rate(offers, candidates->pdata[i], need);
        bool goes_first = i > 0 && compare_ratings(&rating, &ratings[0]) < 0;

        ratings[i] = goes_first ? ratings[0] : rating;
        if (goes_first)
            ratings[0] = rating;
    }
    if (best > 1)
        qsort(ratings, candidates->len, sizeof *ratings, compare_ratings);
    return ratings;
}

bool hosts_have_room(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need)
{
    int64_t missing = need->count;

    for (guint i = 0; missing > 0 && missing <= candidates->len - i; i++) {
        Offer *own = offers_of(offers, candidates->pdata[i]);

        missing -= own && !offers_are_short(own, need->each);
    }
    return missing == 0;
}

GStrv hosts_assign(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need,
                   GStrvBuilder *ids)
{
    g_autofree HostRating *ratings = rate_all(offers, candidates, need->each, need->count);
    GStrv names = g_new0(char *, need->count + 1);

    qsort(ratings, need->count, sizeof *ratings, compare_order);
    for (int64_t rank = 0; rank < need->count; rank++) {
        names[rank] = g_strdup(ratings[rank].host->node->name);
        offers_assign(ratings[rank].offers, need->each, ids);
    }
    return names;
}

void hosts_keep(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need,
                int64_t job_id, int64_t jobs)
{
    int64_t ranks = jobs * need->count;
    g_autofree HostRating *ratings = rate_all(offers, candidates, need->each, ranks);

    for (guint i = 0; ranks > 0 && i < candidates->len && ratings[i].offers; i++) {
        int64_t kept = 0;

        /* A host with room for several of the jobs has one rank of each. */
        do
            offers_keep(ratings[i].offers, need->each, job_id);
        while (++kept < MIN(jobs, ranks) && !offers_are_short(ratings[i].offers, need->each));
        ranks -= kept;
    }
}

void hosts_list_shortages(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need,
                          GArray *shortages)
{
    g_autofree HostRating *ratings = rate_all(offers, candidates, need->each, 1);

    for (guint i = 0; i < candidates->len; i++) {
        g_autofree Offer *free =
            ratings[i].room == ROOM_LATER ? offers_new(ratings[i].host->allocator) : NULL;

        if (free && !offers_are_short(free, need->each))
            ratings[i].score[0] = -1;
    }
    qsort(ratings, candidates->len, sizeof *ratings, compare_ratings);
    for (guint i = 0; i < candidates->len; i++)
        if (ratings[i].room == ROOM_LATER)
            offers_list_shortages(ratings[i].offers, need->each, ratings[i].host, shortages);
}
