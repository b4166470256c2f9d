#include "bucket/fuse.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "rt/json_scan.h"

enum {
    RCLONE_TRIES = 3
};

static const char *path_of(const Bucket *bucket)
{
    return bucket->url + strlen("gs://");
}

static const char *lookup(const Strings *env, const char *name)
{
    size_t len = strlen(name);

    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], name, len) == 0 && env->items[i][len] == '=')
            return env->items[i] + len + 1;
    return NULL;
}

static const char *setting(const Strings *env, const char *name)
{
    const char *value = lookup(env, name);

    return value && *value ? value : NULL;
}

static void set_default(Strings *env, const char *name, const char *value)
{
    if (value && !lookup(env, name))
        strings_printf(env, "%s=%s", name, value);
}

static void unset(Strings *env, const char *name)
{
    AUTO_STRINGS all = *env;

    *env = (Strings){0};
    for (size_t i = 0; i < all.count; i++)
        if (!lookup(&(Strings){all.items + i, 1}, name))
            strings_add(env, all.items[i]);
}

/* Google's own clients take this variable to mean that server, without credentials. */
static Buffer emulator_endpoint(const Strings *env)
{
    const char *host = setting(env, "STORAGE_EMULATOR_HOST");
    Buffer endpoint = {0};

    if (host)
        buffer_printf(&endpoint, "%s%s/storage/v1/", strstr(host, "://") ? "" : "http://", host);
    return endpoint;
}

static void add_ids(const FuseUse *use, Strings *argv)
{
    if (use->uid < 0)
        return;
    strings_printf(argv, "--uid=%" PRId64, use->uid);
    strings_printf(argv, "--gid=%" PRId64, use->gid);
}

static void gcsfuse_mount(const Bucket *bucket, const FuseUse *use, Strings *argv, Strings *env)
{
    const char *path = path_of(bucket);
    int name_len = (int)strcspn(path, "/");
    AUTO_BUFFER endpoint = emulator_endpoint(env);

    /* Checkpoints are often written to one folder that is then renamed. */
    strings_add_all(argv, (const char *[]){"--foreground", "--log-format=text", "--implicit-dirs",
                                           "--rename-dir-limit=200000", NULL});
    if (endpoint.data) {
        strings_add_all(argv, (const char *[]){"--anonymous-access", "--enable-hns=false", NULL});
        strings_printf(argv, "--custom-endpoint=%s", endpoint.data);
    }
    if (path[name_len] && path[name_len + 1])
        strings_printf(argv, "--only-dir=%s", path + name_len + 1);
    if (use->allows_other)
        strings_add_all(argv, (const char *[]){"-o", "allow_other", NULL});
    if (bucket->read_only)
        strings_add_all(argv, (const char *[]){"-o", "ro", NULL});
    add_ids(use, argv);
    strings_printf(argv, "%.*s", name_len, path);
    strings_add(argv, bucket->point);
}

/* As variables, so that the user's own RCLONE_* win. */
static void rclone_add_remote(const Bucket *bucket, Strings *argv, Strings *env)
{
    static const char *const log_settings[] = {"RCLONE_USE_JSON_LOG", "RCLONE_LOG_FILE",
                                               "RCLONE_LOG_FORMAT", "RCLONE_LOG_LEVEL",
                                               "RCLONE_SYSLOG"};

    /* Its log is how a failed upload is known. */
    for (size_t i = 0; i < sizeof log_settings / sizeof *log_settings; i++)
        unset(env, log_settings[i]);
    set_default(env, "RCLONE_CONFIG", "/dev/null");
    if (*bucket->url == 's') {
        set_default(env, "RCLONE_S3_REGION", setting(env, "AWS_REGION"));
        set_default(env, "RCLONE_S3_REGION", setting(env, "AWS_DEFAULT_REGION"));
        set_default(env, "RCLONE_S3_ENDPOINT", setting(env, "AWS_ENDPOINT_URL_S3"));
        set_default(env, "RCLONE_S3_ENDPOINT", setting(env, "AWS_ENDPOINT_URL"));
        set_default(env, "RCLONE_S3_PROVIDER",
                    setting(env, "RCLONE_S3_ENDPOINT") ? "Other" : "AWS");
        set_default(env, "RCLONE_S3_ENV_AUTH", "true");
        set_default(env, "RCLONE_S3_NO_CHECK_BUCKET", "true");
        strings_printf(argv, ":s3:%s", path_of(bucket));
    } else {
        AUTO_BUFFER emulator = emulator_endpoint(env);

        set_default(env, "RCLONE_GCS_ENDPOINT", emulator.data);
        set_default(env, emulator.data ? "RCLONE_GCS_ANONYMOUS" : "RCLONE_GCS_ENV_AUTH", "true");
        set_default(env, "RCLONE_GCS_BUCKET_POLICY_ONLY", "true");
        set_default(env, "RCLONE_GCS_NO_CHECK_BUCKET", "true");
        strings_printf(argv, ":gcs:%s", path_of(bucket));
    }
}

/* Without its cache, rclone can neither append nor seek, and every checkpoint format does one. */
static void rclone_mount(const Bucket *bucket, const FuseUse *use, Strings *argv, Strings *env)
{
    strings_add(argv, "mount");
    rclone_add_remote(bucket, argv, env);
    strings_add(argv, bucket->point);
    strings_printf(argv, "--cache-dir=%s/cache", bucket->home);
    set_default(env, "RCLONE_VFS_CACHE_MAX_AGE", "1m");
    set_default(env, "RCLONE_DIR_CACHE_TIME", "1m");
    if (use->is_preflight) {
        strings_add_all(argv,
                        (const char *[]){"--vfs-cache-mode=off", "--low-level-retries=2", NULL});
    } else {
        set_default(env, "RCLONE_VFS_CACHE_MODE", "writes");
        strings_add(argv, "--vfs-write-back=1s");
    }
    if (use->allows_other)
        strings_add(argv, "--allow-other");
    if (bucket->read_only)
        strings_add(argv, "--read-only");
    add_ids(use, argv);
}

static void rclone_list(const Bucket *bucket, Strings *argv, Strings *env)
{
    strings_add_all(argv, (const char *[]){"lsd", "--low-level-retries=2", NULL});
    rclone_add_remote(bucket, argv, env);
}

char *fuse_find_program(const Strings *env, const char *name)
{
    const char *path = lookup(env, "PATH");
    AUTO_STRINGS directories = strings_split(path ? path : "/usr/bin:/bin", ":");

    for (size_t i = 0; i < directories.count; i++) {
        AUTO_BUFFER program = {0};
        struct stat status;

        buffer_printf(&program, "%s/%s", directories.items[i], name);
        if (*directories.items[i] == '/' && access(program.data, X_OK) == 0 &&
            stat(program.data, &status) == 0 && S_ISREG(status.st_mode))
            return string_copy(program.data);
    }
    return NULL;
}

static bool has_program(const Strings *env, const char *name)
{
    char *program = fuse_find_program(env, name);
    bool found = program != NULL;

    free(program);
    return found;
}

/* With the tool, all else that it would go on to miss, so that one round of installing does. */
static void explain_missing(bool is_google, const Strings *env, Outcome *failure)
{
    bool lacks_helper = !has_program(env, "fusermount3") && !has_program(env, "fusermount");
    bool lacks_device = access("/dev/fuse", R_OK | W_OK) < 0;
    AUTO_BUFFER remedy = {0};

    buffer_printf(&remedy, "install %s, as from conda-forge, %s%sand submit again",
                  is_google ? "gcsfuse or rclone" : "rclone",
                  lacks_helper ? "install the package fuse3, " : "",
                  lacks_device ? "get access to /dev/fuse, " : "");
    outcome_explain(failure, remedy.data, "%s on the PATH%s%s",
                    is_google ? "neither gcsfuse nor rclone is" : "rclone is not",
                    lacks_helper ? ", nor is fusermount3" : "",
                    lacks_device ? ", and /dev/fuse cannot be opened" : "");
}

const FuseTool *fuse_choose(const char *url, const Strings *env, Strings *argv, Outcome *failure)
{
    static const FuseTool tools[] = {{"gcsfuse", gcsfuse_mount, NULL},
                                     {"rclone", rclone_mount, rclone_list}};
    bool is_google = *url == 'g';

    for (size_t i = !is_google; i < sizeof tools / sizeof *tools; i++) {
        char *program = fuse_find_program(env, tools[i].name);

        if (program) {
            strings_add(argv, program);
            free(program);
            return &tools[i];
        }
    }
    explain_missing(is_google, env, failure);
    return NULL;
}

/* A file that cannot be read is being rewritten, and may turn out to be either. */
static bool is_dirty(const char *path)
{
    AUTO_BUFFER state = {0};
    const char *dirty =
        buffer_read_path(&state, path) ? json_scan_member(state.data, "Dirty") : NULL;

    return dirty ? *dirty != 'f' : access(path, F_OK) == 0;
}

static int count_dirty(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;

    if (!directory)
        return is_dirty(path);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        AUTO_BUFFER inner = {0};

        buffer_printf(&inner, "%s/%s", path, entry->d_name);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            count += count_dirty(inner.data);
    }
    closedir(directory);
    return count;
}

/* From what rclone keeps in order to resume after a restart, so it holds even if rclone is dead. */
int rclone_count_unsent(const Bucket *bucket)
{
    AUTO_BUFFER states = {0};

    buffer_printf(&states, "%s/cache/vfsMeta", bucket->home);
    return count_dirty(states.data);
}

static const char *skip_past(const char *text, const char *mark)
{
    const char *found = text ? strstr(text, mark) : NULL;

    return found ? found + strlen(mark) : NULL;
}

const char *rclone_read_failure(const char *line)
{
    const char *message = skip_past(line, "ERROR : ");
    const char *try = skip_past(message, "failed to upload try #");

    return try && strtol(try, NULL, 10) >= RCLONE_TRIES ? message : NULL;
}

const char *gcsfuse_read_loss(const char *line)
{
    const char *message = skip_past(line, "severity=ERROR message=\"");

    return message && (strstr(message, "FlushFile: ") == message ||
                       strstr(message, "SyncFile: ") == message)
               ? message
               : NULL;
}
