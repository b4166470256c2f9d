/* What a pool has of each resource, and who has taken what. */
#pragma once

#include "job/inventory.h"
#include "queue/fairness.h"
#include "queue/stock.h"

/* What one running attempt holds. */
typedef struct {
    int64_t job_id;
    char *job_name;
    Resources *need;
    GStrv devices;
    int64_t since_ms;
    int64_t sweep; /* that the job is a member of, or 0 */
    int sharers;   /* how many other members of it wait on this one's turn in their pool */
    uid_t owner;
    int64_t ends_ms; /* by its time limit; 0 if it has none */
} Claim;

bool claim_has_device(const Claim *claim, const char *device);

typedef struct {
    const Inventory *inventory;
    GPtrArray *stocks; /* of Stock */
    GPtrArray *claims; /* of Claim */
    Fairness fairness;
} Ledger;

/* A configured count replaces what was discovered under its name. The inventory is borrowed. */
Ledger *ledger_new(const Inventory *inventory, const Resources *configured);
Ledger *ledger_copy(const Ledger *ledger);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* Copies them. A new ledger has none of these rules. */
void ledger_set_fairness(Ledger *ledger, const Fairness *fairness);

/* Takes over what the claim points to. */
void ledger_enter(Ledger *ledger, Claim claim);
/* Frees what is held by the claims that have ended at that time. */
void ledger_expire(Ledger *ledger, int64_t now_ms);
/* How much of that resource the user's claims have together. */
int64_t ledger_held_by(const Ledger *ledger, uid_t owner, const char *resource);

/* Takes its pool's turn out of the claim at this position, which goes if that was all it had. */
void ledger_return_turn(Ledger *ledger, guint index);

/* Adds an empty one if there is none of that name. */
Stock *ledger_ensure_stock(Ledger *ledger, const char *name);
/* Adds the stock that tpu_of_need() names. Safe to repeat. */
Stock *ledger_add_tpu(Ledger *ledger, const char *name);

/* The stock's position, or -1. */
int ledger_index(const Ledger *ledger, const char *name);
const Stock *ledger_stock(const Ledger *ledger, const char *name);
/* The first on the device with that id; NULL if it is free. */
const Claim *ledger_claim_on(const Ledger *ledger, const char *device);

/* The first of its stocks of which too much is drained for the need ever to be met; or NULL. */
const Stock *ledger_find_drained(const Ledger *ledger, const Resources *need);
/* In fit.c: checks that the need of a job with so many hosts could be met on an idle pool. */
bool ledger_could_fit(const Ledger *ledger, const Resources *need, int64_t hosts, Error **err);
