/* chipqd decides when jobs run. The jobs do not depend on it, so it may end at any moment. */
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/text.h"
#include "job/places.h"
#include "job/visibility.h"
#include "notice/metadata.h"
#include "proto/spawner.h"
#include "queue/store/salvage.h"
#include "server/api/exec_wait.h"
#include "server/api/handlers.h"
#include "server/api/job_stream.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/files.h"
#include "server/core/state_lock.h"
#include "server/ray/packages.h"
#include "server/routes.h"
#include "server/services/auto_drain.h"
#include "server/services/notifier.h"
#include "server/services/retention.h"
#include "server/services/trash.h"

#define LOST_CHANGES                                                                             \
    "queue.db has lost its latest changes, since it or queue.db-wal was deleted, emptied or "    \
    "restored; jobs that may have run since are held, and later ones are forgotten, so compare " \
    "`chipq ls` with what you expect"

enum {
    /* Only a job that needs the driver waits any longer for it. */
    DRIVER_TIMEOUT_MS = 50
};

typedef struct {
    gboolean detach;
    gboolean salvage;
    GStrv resources;
    char *take_from;
    char *shared_dir;
    char *config_file;
    Server server;
    ApiState api;
    Http *http;
    Error *error;
} Daemon;

static gboolean print_version(const char *name G_GNUC_UNUSED, const char *value G_GNUC_UNUSED,
                              void *data G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    puts("chipqd " CHIPQ_VERSION);
    exit(EXIT_SUCCESS);
}

static bool parse_arguments(Daemon *daemon, char **argv, Error **err)
{
    const GOptionEntry entries[] = {
        {"detach", 0, 0, G_OPTION_ARG_NONE, &daemon->detach,
         "Go into the background, and say in JSON on standard output how the start went", NULL},
        {"resource", 0, 0, G_OPTION_ARG_STRING_ARRAY, &daemon->resources,
         "Set the count of a resource, as `chipq server start` does", "NAME=N"},
        {"take-from", 0, 0, G_OPTION_ARG_FILENAME, &daemon->take_from,
         "Take over the queue of a host that is gone, as `chipq server start` does", "HOST"},
        {"shared", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &daemon->shared_dir, NULL, NULL},
        {"config", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &daemon->config_file, NULL,
         NULL},
        {"salvage", 0, 0, G_OPTION_ARG_NONE, &daemon->salvage,
         "Rebuild a damaged queue, as `chipq server start` does", NULL},
        {"version", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, print_version,
         "Print the version", NULL},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_auto(GStrv) words = g_strdupv(argv);
    g_autoptr(GError) problem = NULL;

    g_option_context_set_summary(context, "chipq's server. chipq starts it when it is needed.");
    g_option_context_add_main_entries(context, entries, NULL);
    if (g_option_context_parse_strv(context, &words, &problem) && !words[1])
        return true;
    fail(err, ERROR_INVALID, "%s", problem ? problem->message : "chipqd takes no arguments");
    return error_remedy(err, "see `chipqd --help`");
}

/* The parent leaves at once, so that whoever started us has no child to reap. */
static bool detach(const Home *home, Error **err)
{
    g_autofree char *path = home_path(home, "chipqd.log");
    AUTO_FD log = files_open(path, err);
    pid_t child = log < 0 ? -1 : fork();

    if (child > 0)
        _exit(EXIT_SUCCESS);
    if (child < 0)
        return log >= 0 && fail_errno(err, "cannot fork");
    setsid();
    dup2(log, STDERR_FILENO);
    return true;
}

/* Those of the shell that happened to start it were not meant for the daemon. */
static void raise_limits(void)
{
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_CPU,
                                    RLIMIT_FSIZE,  RLIMIT_DATA,  RLIMIT_AS};

    for (size_t i = 0; i < G_N_ELEMENTS(resources); i++) {
        struct rlimit limit;

        getrlimit(resources[i], &limit);
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resources[i], &limit);
    }
}

/* The daemon must keep no directory busy, so the paths that its workers inherit are made whole. */
static bool prepare_process(Error **err)
{
    const char *sysroot = g_getenv("CHIPQ_SYSROOT");
    g_autofree char *whole = sysroot && *sysroot ? g_canonicalize_filename(sysroot, NULL) : NULL;

    if (whole)
        g_setenv("CHIPQ_SYSROOT", whole, true);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    raise_limits();
    umask(077);
    return chdir("/") == 0 || fail_errno(err, "cannot change to /");
}

static bool apply_flags(Daemon *daemon, Error **err)
{
    g_autoptr(json_t) counts = json_object();

    daemon->server.flag_counts = store_load_counts(daemon->server.store);
    for (char **flag = daemon->resources; flag && *flag; flag++) {
        const char *value = NULL;
        g_autofree char *name = assignment_split(*flag, &value, "NAME=N", err);

        if (!name)
            return false;
        json_object_set_new(counts, name, json_text(value));
    }

    g_autoptr(Resources) parsed = server_parse_counts(&daemon->server, counts, err);

    return parsed && (!daemon->resources || server_set_counts(&daemon->server, parsed, err));
}

/* A variable that was meant for one command may have narrowed the whole queue. */
static json_t *list_warnings(const Server *server)
{
    g_auto(Visibility) visibility =
        visibility_read(json_get_string(server->inventory->kinds, "gpu"), environ);
    json_t *warnings = json_array();

    if (store_has_lost_changes(server->store))
        json_append_text(warnings, LOST_CHANGES);
    if (visibility.entries)
        json_append_text(
            warnings,
            "the server has started with %s, and gives out no other GPU until it is restarted",
            visibility.assignment);
    return warnings;
}

/* The one word that whoever started the daemon is waiting for. */
static void report(Daemon *daemon)
{
    const Error *error = daemon->error;
    g_autoptr(json_t) word = error ? json_from_error(error) : json_object();

    if (!error)
        json_object_set_new(word, "warnings", list_warnings(&daemon->server));

    g_autofree char *text = json_format(word);
    AUTO_FD nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (error)
        server_log("%s%s%s", error->message, error->remedy ? "; " : "",
                   error->remedy ? error->remedy : "");
    if (daemon->detach) {
        dprintf(STDOUT_FILENO, "%s\n", text);
        if (nowhere < 0 || dup2(nowhere, STDOUT_FILENO) < 0)
            close(STDOUT_FILENO);
    }
}

static bool listen_for_clients(Daemon *daemon, Error **err)
{
    Server *server = &daemon->server;
    int fd = daemon->shared_dir ? SHARED_FD_LISTEN : home_listen(server->home);

    if (fd < 0)
        return fail_errno(err, "cannot make a socket in %s", server->home->state_dir);
    state_lock_pin(server->lock, SOCKET_NAME);
    daemon->http = http_start(&(HttpSettings){.listen_fd = fd,
                                              .max_connections = server_file_limit() / 3,
                                              .is_shared = daemon->shared_dir != NULL,
                                              .screen = routes_screen_socket,
                                              .handle = routes_handle,
                                              .data = &daemon->api},
                              err);
    if (daemon->http)
        daemon->api.port = port_new(server, routes_screen_port, routes_handle, &daemon->api);
    return daemon->http != NULL;
}

/* Clients are let in only now, so that no job is refused for want of knowing the machine. */
static void on_first_scan(void *data)
{
    Daemon *daemon = data;

    if (!daemon->error && listen_for_clients(daemon, &daemon->error)) {
        server_log("chipqd %s started, pid %d", CHIPQ_VERSION, (int)getpid());
        daemon->server.is_scanned = true;
        dispatch(&daemon->server);
    }
    if (daemon->error)
        g_main_loop_quit(daemon->server.loop);
    else
        report(daemon);
}

static gboolean on_signal(void *loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

/* A broken file keeps the daemon from starting, unless it has jobs to look after. */
static bool configure(Server *server, Error **err)
{
    if (job_count_in(server->store, STATE_STARTING) == 0)
        return server_reload_config(server, err);
    server->config = config_new();
    server->unconfigured = !server_reload_config(server, NULL);
    return true;
}

static bool open_state(Daemon *daemon, Error **err)
{
    static const char *const vital[] = {"queue.db", "queue.db-wal", STATE_LOCK_FILE,
                                        PLACE_JOURNALS};
    Server *server = &daemon->server;
    g_autofree char *kept = NULL;

    if (!state_lock_take(server, err) || !home_claim(server->home, daemon->take_from, err) ||
        !files_create_directories(server->home, err) ||
        (daemon->salvage && !(kept = salvage_queue(server->home, err))))
        return false;
    if (kept)
        server_log("salvaged the queue; the old one is kept in %s", kept);
    server->store = store_open(server->home, err);
    if (!server->store)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(vital); i++)
        state_lock_pin(server->lock, vital[i]);
    if (store_has_lost_changes(server->store))
        server_log(LOST_CHANGES);
    return configure(server, err) && apply_flags(daemon, err);
}

/* Only the spawner starts a daemon for the machine's queue, even for a user who has joined that. */
static Home *open_home(const Daemon *daemon, Error **err)
{
    if (daemon->shared_dir)
        return home_open_shared(daemon->shared_dir, daemon->config_file, err);

    Home *home = home_open(err);

    if (home)
        g_clear_pointer(&home->shared_dir, g_free);
    return home;
}

/* Each listens to the core, and is called in this order. */
static bool start_services(Server *server, ApiState *api, Error **err)
{
    Services *services = &api->services;

    services->server = server;
    server_listen(server, dispatch_on_event, server);
    services->staging = staging_new(server);
    services->tpus = tpus_new(server);
    services->monitor = monitor_new(server);
    services->nodes = node_monitor_new(server);
    services->scanner = host_scanner_new(server, services->monitor);
    auto_drain_start(server);
    retention_start(server);
    notifier_start(server);
    server_listen(server, events_on_event, api);
    server_listen(server, exec_wait_on_event, api);
    api->watchers = watchers_new(services, err);
    return api->watchers != NULL;
}

static bool start(Daemon *daemon, Error **err)
{
    Server *server = &daemon->server;

    server_init(server);
    server->home = open_home(daemon, err);
    if (!server->home || !home_check_host(server->home, daemon->take_from, err) ||
        (daemon->detach && !detach(server->home, err)) || !prepare_process(err) ||
        !open_state(daemon, err))
        return false;
    server->loop = g_main_loop_new(NULL, false);
    server->boot_id = text_read("/proc/sys/kernel/random", "boot_id");
    server->started_ms = wall_clock_ms();
    server->workers = workers_new(err);
    if (!server->workers || !start_services(server, &daemon->api, err) ||
        !attempts_open(server, err))
        return false;
    packages_expire(server);
    trash_leftovers(server);
    g_unix_signal_add(SIGTERM, on_signal, server->loop);
    g_unix_signal_add(SIGINT, on_signal, server->loop);
    host_scan_then(daemon->api.services.scanner, DRIVER_TIMEOUT_MS, on_first_scan, daemon,
                   &daemon->error);
    return true;
}

/* Only what others would notice. The end of the process frees the rest, and the lock. */
static void finish(Daemon *daemon)
{
    Server *server = &daemon->server;

    server->stopping = true;
    if (daemon->http) {
        state_lock_check(server->lock);
        if (!daemon->shared_dir)
            home_unlisten(server->home);
        http_stop(daemon->http);
        port_stop(daemon->api.port);
        files_retire_links(server->home);
        server_log("chipqd stopped");
    }
    if (server->attempts)
        attempts_drop_standby(server->attempts);
    g_clear_pointer(&server->store, store_close);
}

/*
 * The daemon and its workers would keep the tokens of whichever shell happened to start it, for
 * months. Unsetting them would leave them in /proc, so it starts again without them.
 */
static void shed_environment(char **argv)
{
    g_autoptr(GRegex) names = g_regex_new(
        "^(PATH|HOME|USER|LOGNAME|LANG|LC_\\w+|TZ|TMPDIR|XDG_\\w+|DBUS_SESSION_BUS_ADDRESS|"
        "INVOCATION_ID|LD_LIBRARY_PATH|LD_PRELOAD|G_DEBUG|G_SLICE|(A|L|UB)SAN_OPTIONS|"
        "CHIPQ_(HOME|SYSROOT)|" SHARED_VARIABLE "|" CONFINEMENT_VARIABLE "|" METADATA_VARIABLE
        "|" AWS_METADATA_PREFIX "\\w+)=",
        G_REGEX_RAW, 0, NULL);
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_auto(GStrv) needed = g_new0(char *, 1);

    for (char **entry = environ; *entry; entry++)
        if (visibility_value(*entry) || g_regex_match(names, *entry, 0, NULL))
            strv_append(&needed, *entry);
    if (self && g_strv_length(needed) < g_strv_length(environ))
        execve(self, argv, needed);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    static Daemon daemon;

    shed_environment(argv);
    if (parse_arguments(&daemon, argv, &daemon.error) && start(&daemon, &daemon.error))
        g_main_loop_run(daemon.server.loop);
    finish(&daemon);
    if (!daemon.error)
        return EXIT_SUCCESS;
    report(&daemon);
    return EXIT_REFUSED;
}
