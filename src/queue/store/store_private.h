/* Shared by the files that implement store.h. */
#pragma once

#include "queue/store/db.h"
#include "queue/store/store.h"

struct Store {
    Db *db;
    char *path;
    char *env_dir;
    int watermark_fd;
    bool has_lost_changes;
    GPtrArray *loose_keys; /* environment files that this transaction may leave unused */
    GArray *changed;
    GArray *revived;
    int64_t sequence;
    QueueCounters counters;
    QueueCounters committed_counters;
};

/* Sets *key to the name of its file, which lasts as long as the transaction; NULL if it is empty.
 */
bool store_save_env(Store *store, GStrv env, const char **key, Error **err);

/* As their columns have them: without what is kept in files. */
char *store_encode_spec(const Spec *spec);
char *store_encode_origin(const Origin *origin);

/* Before those jobs are deleted: deletes what refers to them, and keeps what must outlast them. */
void store_forget(Store *store, int64_t first_id, int64_t last_id);

/* With the columns of `spent`, which keeps the usage of jobs that have been removed. */
#define SELECT_ATTEMPTS                                                          \
    "SELECT job, number, owner, ifnull(used, need) AS need,"                     \
    "  iif(used_from_ms, used_from_ms, started_ms) AS started_ms,"               \
    "  iif(used_to_ms, used_to_ms, attempts.ended_ms) AS ended_ms FROM attempts" \
    " CROSS JOIN jobs ON id = job"
