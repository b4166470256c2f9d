/* What a snapshot of a directory will hold. */
#pragma once

#include <sys/types.h>

#include "base/home.h"

typedef struct {
    char *path;   /* from the directory */
    char *target; /* of a link, as it is to be in the copy; otherwise NULL */
    mode_t mode;
    int64_t size;
    bool is_altered; /* a link that the original does not have in this form */
    bool stands_in;  /* a link to the original of this path */
    char *source;    /* where its content is, if that is not in the directory; or NULL */
} FileEntry;

typedef struct {
    char *root;     /* without symbolic links */
    char *prefix;   /* where the root is in the snapshot; NULL for its top */
    GArray *items;  /* of FileEntry; a directory comes before what is in it */
    int64_t size;   /* as a tar file, but for long names */
    GStrv left_out; /* the first paths that are, and those beside the root, as ../NAME; or NULL */
    GStrv large;    /* what is left out and is large, in words; or NULL */
    GStrv secrets;  /* what is left out for that reason; or NULL */
    GStrv venvs;    /* the Python environments that are linked; or NULL */
    GStrv outputs;  /* what engine/links.h will add as the member's own; or NULL */
    GStrv warnings;
    bool refuses_repository; /* a .chipqignore names .git */
    char *scratch;           /* a directory of sources, which is deleted with the list; or NULL */
    char *checkout; /* in that: a repository whose index counts, if not the original's; or NULL */
} FileList;

typedef enum {
    COPY_SENT,   /* for hosts that lack this machine's files */
    COPY_LINKED, /* ignored links and Python environments lead back to the original */
    COPY_WHOLE,  /* so does all else that is not copied, and a .chipqignore has no say */
} CopyKind;

typedef struct {
    CopyKind kind;
    int64_t limit;       /* past this size, listing gives up with ERROR_TOO_LARGE */
    const char *job_dir; /* the job's, which may have a placeholder; or NULL */
    bool spares_secrets; /* leave out files that usually hold keys and passwords */
    bool builds_venv;    /* the job makes an environment itself, which must not be the original */
    char **links;        /* paths to link in any case, from the directory; or NULL */
    char **env_files;    /* real paths, which hold secrets whatever their names; or NULL */
    /* For COPY_WHOLE. */
    const char *start;  /* a directory that is linked only if it is ignored */
    char **scripts;     /* absolute paths of those that the job runs; or NULL */
    int64_t large_file; /* the size from which a file that is no source is linked */
} FileListOptions;

/* The state directory is never copied, and job directories only by a .chipqignore. */
FileList *file_list_new(const Home *home, const char *directory, const FileListOptions *options,
                        Error **err);
void file_list_free(FileList *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileList, file_list_free)

/* An empty list of items. */
GArray *file_entries_new(void);
/* Unless it has one. */
bool file_list_make_scratch(FileList *files, Error **err);
/* Takes the entry's strings over. */
void file_list_add(FileList *files, FileEntry item);
/* The entry of that path, or the link that it lies behind; or NULL. */
const FileEntry *file_list_find(const FileList *files, const char *path);

static inline FileEntry *file_at(const FileList *files, guint index)
{
    return &g_array_index(files->items, FileEntry, index);
}
