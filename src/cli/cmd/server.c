#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/client/logout.h"
#include "cli/cmd/commands.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "rt/subprocess.h"

static void print_path(const json_t *server, const char *name, const char *key)
{
    g_autofree char *path = json_dup_bytes(json_object_get(server, key));

    print_line(stdout, "  %-10s %s", name, path);
}

/* Finding out takes other programs, which the daemon must not wait for. */
static void add_logout(json_t *server)
{
    g_autoptr(Error) error = NULL;
    g_autofree char *text = logout_spares((pid_t)json_get_int(server, "pid"), &error)
                                ? NULL
                                : g_strconcat(error->message, "; ", error->remedy, NULL);

    json_object_set_new(server, "logout", json_text(text));
}

static void print_server(const Args *args, json_t *server)
{
    g_autofree char *counts = format_resources(json_object_get(server, "resources"), NULL);

    if (json_has(server, "pid") && !json_get_bool(server, "shared"))
        add_logout(server);
    if (args_has(args, "--json")) {
        print_json(server);
        return;
    }
    if (!json_get_bool(server, "running")) {
        print_line(stdout, "chipqd is not running; it starts when it is needed");
        return;
    }
    print_line(stdout, "chipqd %s is running%s, pid %" PRId64, json_get_string(server, "version"),
               json_get_bool(server, "shared") ? " for all users of this machine" : "",
               json_get_int(server, "pid"));
    if (*counts)
        print_line(stdout, "  %-10s %s", "resources", counts);
    if (json_has(server, "url"))
        print_line(stdout, "  %-10s %s%s", "port", json_get_string(server, "url"),
                   json_get_bool(server, "needs_token") ? ", with `chipq server token`" : "");
    if (json_has(server, "ray_directory"))
        print_path(server, "Ray's cwd", "ray_directory");
    if (json_has(server, "listen_error"))
        print_line(stdout, "  %-10s closed: %s; `chipq server start` tries again", "port",
                   json_get_string(server, "listen_error"));
    if (json_has(server, "logout"))
        print_line(stdout, "  %-10s %s", "logout", json_get_string(server, "logout"));
    print_line(stdout, "  %-10s %s", "host", json_get_string(server, "host"));
    print_path(server, "state", "state_dir");
    print_path(server, "config", "config_file");
    if (json_get_bool(server, "shared"))
        print_line(stdout, "  %-10s %s", "log", "journalctl -u chipq");
    else
        print_path(server, "log", "log");
}

static json_t *absent_server(void)
{
    return json_pack("{s:b, s:n}", "running", false, "pid");
}

/* Checked here too, so that a slip starts no daemon. */
static bool read_count(const char *text, json_t *counts, GStrv *flags, Error **err)
{
    g_autoptr(Resources) trial = resources_new();
    const char *value = NULL;
    g_autofree char *name = assignment_split(text, &value, "NAME=N", err);

    if (!name || !resources_parse(trial, name, g_str_equal(value, "auto") ? "0" : value, err))
        return error_context(err, "--resource");
    json_object_set_new(counts, name, json_string(value));
    strv_append(flags, "--resource");
    strv_append(flags, text);
    return true;
}

static json_t *path_value(const Args *args, const char *option)
{
    const char *given = args_last(args, option);
    g_autofree char *path = given ? g_canonicalize_filename(given, NULL) : NULL;

    return json_bytes(path);
}

static json_t *settings_of(const Args *args, json_t *counts)
{
    const char *const *hosts = args_values(args, "--allow-host");

    /* clang-format off */
    return json_pack("{s:O, s:o, s:o, s:o, s:o?, s:o?}",
        "resources", counts,
        "listen", json_text(args_last(args, "--listen")),
        "tls_cert", path_value(args, "--tls-cert"),
        "tls_key", path_value(args, "--tls-key"),
        "no_tls", args_has(args, "--no-tls") ? json_true() : NULL,
        "allow_hosts", hosts ? json_bytes_list(hosts) : NULL);
    /* clang-format on */
}

static bool ask_to_salvage(bool is_running, GStrv *flags, Error **err)
{
    strv_append(flags, "--salvage");
    if (!is_running)
        return true;
    fail(err, ERROR_CONFLICT, "the queue cannot be salvaged while the server runs");
    return error_remedy(err, "run `chipq server stop` first; running jobs go on");
}

static int start(const Args *args, Error **err)
{
    g_autoptr(json_t) counts = json_object();
    const char *from = args_last(args, "--take-from");
    g_auto(GStrv) flags = g_new0(char *, 1);

    for (const char *const *text = args_values(args, "--resource"); text && *text; text++)
        if (!read_count(*text, counts, &flags, err))
            return EXIT_REFUSED;
    /* The daemon does the taking, once its lock shows that no other is at work. */
    if (from) {
        strv_append(&flags, "--take-from");
        strv_append(&flags, from);
    }

    /* A new daemon gets the counts as flags, or it might start waiting jobs under the old ones. */
    g_autoptr(Home) home = daemon_home(from, err);
    AUTO_FD earlier = home ? home_connect(home) : -1;

    if (args_has(args, "--salvage") && !ask_to_salvage(earlier >= 0, &flags, err))
        return EXIT_REFUSED;

    AUTO_FD fd = home ? daemon_connect(home, (const char *const *)flags, err) : -1;
    g_autoptr(json_t) server =
        fd < 0 ? NULL
               : client_put_settings(settings_of(args, counts),
                                     earlier < 0 || args_has(args, "--listen"), err);

    if (server)
        print_server(args, server);
    return EXIT_SUCCESS;
}

/* Never starts a daemon. Returns absent_server() if there is none. */
static json_t *ask_if_running(const char *method, const char *path, Error **err)
{
    g_autoptr(Home) home = daemon_home(NULL, err);
    AUTO_FD fd = home ? home_connect(home) : -1;
    json_t *reply =
        fd < 0 ? NULL
               : client_exchange(
                     fd, &(ApiCall){.method = method, .path = path, .any_version = true}, err);

    return reply || *err ? reply : absent_server();
}

static int stop(const Args *args, Error **err)
{
    g_autoptr(json_t) server = ask_if_running("POST", "/v1/server/stop", err);
    g_autoptr(json_t) absent = absent_server();
    AUTO_FD ended = json_has(server, "pid") ? pid_open((pid_t)json_get_int(server, "pid")) : -1;

    if (!server)
        return EXIT_REFUSED;
    if (ended >= 0)
        poll(&(struct pollfd){.fd = ended, .events = POLLIN}, 1, -1);
    if (args_has(args, "--json"))
        print_json(absent);
    else if (json_has(server, "pid"))
        say("the server has stopped; running jobs go on. The next chipq command starts it again, "
            "and the queue with it: to pause the queue, use `chipq drain`");
    else
        say("the server was not running");
    return EXIT_SUCCESS;
}

static int status(const Args *args, Error **err)
{
    g_autoptr(json_t) server = ask_if_running("GET", "/v1/server", err);

    if (server)
        print_server(args, server);
    return json_get_bool(server, "running") ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int token(const Args *args, Error **err)
{
    g_autoptr(json_t) reply = client_post(
        "/v1/server/token", json_pack("{s:b}", "renew", args_has(args, "--renew")), err);

    if (reply && args_has(args, "--json"))
        print_json(reply);
    else if (reply)
        print_line(stdout, "%s", json_get_string(reply, "token"));
    return EXIT_SUCCESS;
}

const Command server_start_command = {
    .name = "server start",
    .operands = "",
    .summary = "Start the server if need be, and change its settings",
    .details = "Other commands start the server by themselves. Settings last until they are "
               "changed.",
    .examples = EXAMPLES({"Count one TPU, and serve Ray's Jobs API",
                          "chipq server start --resource tpu=1 --listen 127.0.0.1:8265"}),
    .options =
        (const CliOption[]){
            {"--resource", 0, "NAME=N", "Set a count until it is changed; NAME=auto takes it back"},
            {"--listen", 0, "ADDR:PORT", "Serve Ray's Jobs API and the dashboard there; or off"},
            {"--tls-cert", 0, "FILE", "Serve HTTPS with this certificate"},
            {"--tls-key", 0, "FILE", "Its private key"},
            {"--no-tls", 0, NULL, "Serve plain HTTP beyond loopback, token and all"},
            {"--allow-host", 0, "NAME", "Answer to this name too; may be repeated"},
            {"--take-from", 0, "HOST", "Take over the queue of a host that is gone for good"},
            {"--salvage", 0, NULL, "Rebuild a damaged queue, and keep the old file"},
            OPTION_JSON,
            {0},
        },
    .needs_its_host = true,
    .run = start,
};

const Command server_stop_command = {
    .name = "server stop",
    .operands = "",
    .summary = "Stop the server; running jobs go on",
    .details = "Queued jobs wait until the next command, even `chipq ls`, starts it again. To "
               "pause the queue, use `chipq drain`.",
    .examples = EXAMPLES({"Stop it, as after an upgrade", "chipq server stop"}),
    .options = json_only,
    .needs_its_host = true,
    .run = stop,
};

const Command server_status_command = {
    .name = "server status",
    .operands = "",
    .summary = "Show the server and its files; exit 1 if it is not running",
    .examples = EXAMPLES({"Find the configuration and the server's log", "chipq server status"}),
    .options = json_only,
    .needs_its_host = true,
    .run = status,
};

const Command server_token_command = {
    .name = "server token",
    .operands = "",
    .summary = "Print the token with which others can use the server's port as you",
    .examples = EXAMPLES({"Shut out whoever has the old token", "chipq server token --renew"}),
    .options =
        (const CliOption[]){
            {"--renew", 0, NULL, "Make a new one, and hang up on the port's clients"},
            OPTION_JSON,
            {0},
        },
    .run = token,
};
