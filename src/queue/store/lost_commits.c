#include "queue/store/lost_commits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/units.h"
#include "job/places.h"
#include "proto/journal.h"

#define MAX_MARK INT64_C(999999999999999)

int watermark_open(const Home *home, Watermark *mark)
{
    g_autofree char *path = home_path(home, "queue.mark");
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    char text[64] = "";

    *mark = (Watermark){0};
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        *mark = (Watermark){leading_count(text, MAX_MARK),
                            leading_count(text + strcspn(text, " "), MAX_MARK)};
    return fd;
}

void watermark_save(int fd, const Watermark *mark)
{
    char text[64];
    int len = g_snprintf(text, sizeof text, "%015" PRId64 " %015" PRId64 "\n", mark->commits,
                         mark->last_id);

    if (pwrite(fd, text, len, 0) != len)
        return;
}

typedef struct {
    int64_t job_id;
    int attempt;
} AttemptFile;

static GArray *list_files(const Home *home, const char *place)
{
    g_autofree char *dir = home_path(home, "%s", place);
    g_autoptr(GDir) entries = g_dir_open(dir, 0, NULL);
    GArray *files = g_array_new(false, false, sizeof(AttemptFile));
    AttemptFile file;

    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (place_parse_name(name, &file.job_id, &file.attempt))
            g_array_append_val(files, file);
    return files;
}

int64_t lost_commits_last_id(const Home *home)
{
    static const char *const places[] = {PLACE_LOGS,   PLACE_JOURNALS, PLACE_JOBS,
                                         PLACE_COPIES, PLACE_MOUNTS,   PLACE_SPOOLS};
    int64_t last = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autoptr(GArray) files = list_files(home, places[i]);

        for (guint n = 0; n < files->len; n++)
            last = MAX(last, g_array_index(files, AttemptFile, n).job_id);
    }
    return last;
}

static bool has_attempt(Db *db, const AttemptFile *file)
{
    return db_number(db, "SELECT 1 FROM attempts WHERE job = ? AND number = ?",
                     VALUES(INT(file->job_id), INT(file->attempt)));
}

/* One that has not begun was only prepared, and its worker is leaving. */
static bool check_not_running(const Home *home, const AttemptFile *file, Error **err)
{
    g_autofree char *path = place_of_journal(home->state_dir, file->job_id, file->attempt);
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    Journal journal;

    if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) == 0)
        return true;
    journal_init(&journal, 1);
    journal_update(&journal, fd);

    bool runs = journal.begun && !journal.ended;

    if (runs) {
        fail(err, ERROR_CONFLICT,
             "job %" PRId64 " still runs, and queue.db has lost its entry, so its devices would "
             "go to another job",
             file->job_id);
        error_remedy(err, "wait for its end, or stop it with `kill %d`; then try again",
                     (int)journal.worker.pid);
    }
    journal_clear(&journal);
    return !runs;
}

bool lost_commits_check_running(Db *db, const Home *home, Error **err)
{
    g_autoptr(GArray) journals = list_files(home, PLACE_JOURNALS);

    for (guint i = 0; i < journals->len; i++) {
        const AttemptFile *file = &g_array_index(journals, AttemptFile, i);

        if (!has_attempt(db, file) && !(db_check(db, err) && check_not_running(home, file, err)))
            return false;
    }
    return true;
}

static void restore_attempt(Db *db, const AttemptFile *file)
{
    Outcome lost = outcome_lost("queue.db has lost the record of this attempt");
    int64_t now_ms = wall_clock_ms();
    g_autofree char *outcome = db_encode_outcome(&lost, now_ms);
    const DbValue *values =
        VALUES(INT(file->job_id), INT(file->attempt), INT(now_ms), TEXT(outcome));

    db_run(
        db,
        "INSERT INTO attempts (job, number, boot_id, devices, started_ms, ended_ms, outcome, notes)"
        " SELECT id, ?2, '', '[]', ?3, ?3, ?4, '[]' FROM jobs WHERE id = ?1",
        values);
    db_run(db,
           "UPDATE attempts SET ended_ms = ?3, outcome = ?4"
           " WHERE job = ?1 AND number < ?2 AND ended_ms = 0",
           values);
    db_run(db, "UPDATE jobs SET attempts = max(attempts, ?2) WHERE id = ?1", values);
    db_run(db,
           "UPDATE jobs SET state = 'queued', held = 1, in_line = 0, gated = sweep > 0,"
           "  stop_requested = 0, displaced_by = 0 WHERE id = ?1 AND ended_ms = 0",
           values);
}

void lost_commits_restore_attempts(Db *db, const Home *home)
{
    g_autoptr(GArray) logs = list_files(home, PLACE_LOGS);

    for (guint i = 0; i < logs->len; i++) {
        const AttemptFile *file = &g_array_index(logs, AttemptFile, i);

        if (file->attempt > 0 && !has_attempt(db, file))
            restore_attempt(db, file);
    }
}
