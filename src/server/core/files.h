/* The files that the daemon keeps for jobs, and word of when they change. */
#pragma once

#include "base/home.h"
#include "proto/journal.h"
#include "queue/store/job.h"

/* How the names of the blanks of files_replenish() start. */
#define FILES_BLANK "blank."

bool files_create_directories(const Home *home, Error **err);

char *files_log(const Home *home, int64_t job_id, int attempt, int rank);
char *files_stall_dump(const Home *home, int64_t job_id, int attempt);
char *files_notify_log(const Home *home, int64_t job_id);

/* Opens it for reading and appending, creating it 0600. */
int files_open(const char *path, Error **err);
/* Likewise, onto the end of a list of descriptors. */
bool files_add(GArray *fds, const char *path, Error **err);

/*
 * Puts a blank file there, or else clears the way for one. Truncating would not do, since the
 * worker of an attempt that was never committed may still have the old one open.
 */
void files_renew(const Home *home, const char *path);
/* Leaves one that is there alone. */
bool files_make_job_dir(const Home *home, const char *path, Error **err);
/* Makes blanks for these two ahead of time, since renaming is quicker than creating. */
void files_replenish(const Home *home);

/* Keeps what the inits saw of a stall beside the logs, if the journal has any of that. */
void files_save_stall_dump(const Home *home, int64_t job_id, int attempt, const Journal *journal);
void files_remove_logs(const Home *home, const Job *job);

/* The job that a file of logs/ or of the journals is named after; or 0. */
static inline int64_t files_job_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return g_ascii_strtoll(slash ? slash + 1 : path, NULL, 10);
}

/* An empty name means that any file may have changed. */
typedef void FileEvent(const char *name, void *data);
typedef struct FileWatch FileWatch;

/*
 * Tells of writes in a place of the state directory, such as PLACE_LOGS; or for NULL, of what is
 * deleted or moved out of the directory itself. The watch starts switched off.
 */
FileWatch *file_watch_new(const Home *home, const char *place, FileEvent *callback, void *data,
                          Error **err);
bool file_watch_switch(FileWatch *watch, bool on, Error **err);

/* Has each connection to the hosts of an ssh pool closed as soon as no job needs it. */
void files_retire_links(const Home *home);
