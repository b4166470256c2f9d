#include "wire/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const action_verbs[] = {
    [ENV_SET] = "set",
    [ENV_UNSET] = "unset",
    [ENV_FILL] = "fill",
    [ENV_FILL_IF_UNSET] = "fill_if_unset",
};

void plan_clear(Plan *plan)
{
    strings_clear(&plan->argv);
    strings_clear(&plan->inherited);
    for (size_t i = 0; i < plan->change_count; i++) {
        free(plan->changes[i].name);
        free(plan->changes[i].value);
    }
    free(plan->changes);
    free(plan->limits);
    free(plan->directory);
    free(plan->cpus);
    free(plan->oom_file);
    free(plan->lead_address);
    free(plan->secret);
    *plan = (Plan){0};
}

void plan_change_env(Plan *plan, EnvAction action, const char *name, const char *value)
{
    size_t i = 0;

    while (i < plan->change_count && strcmp(plan->changes[i].name, name) != 0)
        i++;
    if (i == plan->change_count) {
        plan->changes = array_resize(plan->changes, i, ++plan->change_count, sizeof(EnvChange));
        plan->changes[i].name = string_copy(name);
    }
    free(plan->changes[i].value);
    plan->changes[i].action = action;
    plan->changes[i].value = string_copy(value);
}

__attribute__((format(printf, 4, 0))) static void
change_formatted(Plan *plan, EnvAction action, const char *name, const char *format, va_list args)
{
    char *value;

    if (vasprintf(&value, format, args) < 0)
        abort();
    plan_change_env(plan, action, name, value);
    free(value);
}

void plan_setenv(Plan *plan, const char *name, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    change_formatted(plan, ENV_SET, name, format, args);
    va_end(args);
}

void plan_fillenv(Plan *plan, const char *name, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    change_formatted(plan, ENV_FILL, name, format, args);
    va_end(args);
}

void plan_unsetenv(Plan *plan, const char *name)
{
    plan_change_env(plan, ENV_UNSET, name, NULL);
}

int plan_add_port(Plan *plan)
{
    return plan->ports++;
}

void plan_add_limit(Plan *plan, int resource, int64_t value)
{
    size_t i = plan->limit_count++;

    plan->limits = array_resize(plan->limits, i, plan->limit_count, sizeof(PlanLimit));
    plan->limits[i] = (PlanLimit){resource, value};
}

static void encode_strings(const Strings *list, const char *verb, Buffer *out)
{
    for (size_t i = 0; i < list->count; i++) {
        line_begin(out, verb);
        line_add(out, "value", list->items[i]);
        line_end(out);
    }
}

static void encode_header(const Plan *plan, Buffer *out)
{
    line_begin(out, "plan");
    line_add_int(out, "version", WIRE_VERSION);
    line_add_int(out, "rank", plan->rank);
    line_add_int(out, "hosts", plan->hosts);
    line_add_int(out, "ports", plan->ports);
    line_add(out, "directory", plan->directory);
    line_add_int(out, "umask", plan->umask);
    line_add_int(out, "nice", plan->nice);
    line_add(out, "cpus", plan->cpus);
    line_add_int(out, "timeout_ms", plan->timeout_ms);
    line_add_int(out, "grace_ms", plan->grace_ms);
    line_add(out, "oom_file", plan->oom_file);
    line_add(out, "lead_address", plan->lead_address);
    line_add_int(out, "lead_port", plan->lead_port);
    line_add(out, "secret", plan->secret);
    line_add_int(out, "gather_ms", plan->gather_ms);
    line_add_int(out, "lease_ms", plan->lease_ms);
    line_end(out);
}

void plan_encode(const Plan *plan, Buffer *out)
{
    encode_header(plan, out);
    encode_strings(&plan->argv, "arg", out);
    encode_strings(&plan->inherited, "inherit", out);
    for (size_t i = 0; i < plan->change_count; i++) {
        line_begin(out, action_verbs[plan->changes[i].action]);
        line_add(out, "name", plan->changes[i].name);
        line_add(out, "value", plan->changes[i].value);
        line_end(out);
    }
    for (size_t i = 0; i < plan->limit_count; i++) {
        line_begin(out, "limit");
        line_add_int(out, "resource", plan->limits[i].resource);
        line_add_int(out, "value", plan->limits[i].value);
        line_end(out);
    }
    line_begin(out, "end");
    line_end(out);
}

static bool decode_header(Plan *plan, const Line *line)
{
    plan->rank = (int)line_get_int(line, "rank", -1);
    plan->hosts = (int)line_get_int(line, "hosts", 0);
    plan->ports = (int)line_get_int(line, "ports", 0);
    plan->directory = string_copy(line_get(line, "directory", "."));
    plan->umask = (int)line_get_int(line, "umask", 022);
    plan->nice = (int)line_get_int(line, "nice", 0);
    plan->cpus = string_copy(line_get(line, "cpus", NULL));
    plan->timeout_ms = line_get_int(line, "timeout_ms", 0);
    plan->grace_ms = line_get_int(line, "grace_ms", 0);
    plan->oom_file = string_copy(line_get(line, "oom_file", NULL));
    plan->lead_address = string_copy(line_get(line, "lead_address", "127.0.0.1"));
    plan->lead_port = (int)line_get_int(line, "lead_port", 0);
    plan->secret = string_copy(line_get(line, "secret", ""));
    plan->gather_ms = line_get_int(line, "gather_ms", 0);
    plan->lease_ms = line_get_int(line, "lease_ms", 0);
    return line_is(line, "plan") && line_get_int(line, "version", 0) == WIRE_VERSION &&
           plan->rank >= 0 && plan->rank < plan->hosts && plan->hosts <= PLAN_MAX_HOSTS &&
           plan->ports >= 0 && plan->ports <= PLAN_MAX_PORTS;
}

static void decode_item(Plan *plan, const Line *line)
{
    const char *value = line_get(line, "value", "");

    if (line_is(line, "arg"))
        strings_add(&plan->argv, value);
    else if (line_is(line, "inherit"))
        strings_add(&plan->inherited, value);
    else if (line_is(line, "limit"))
        plan_add_limit(plan, (int)line_get_int(line, "resource", -1),
                       line_get_int(line, "value", -1));
    for (EnvAction action = ENV_SET; action <= ENV_FILL_IF_UNSET; action++)
        if (line_is(line, action_verbs[action]))
            plan_change_env(plan, action, line_get(line, "name", ""),
                            action == ENV_UNSET ? NULL : value);
}

bool plan_decode(Plan *plan, Buffer *text)
{
    size_t offset = 0;
    Line line;

    if (!line_next(text, &offset, &line) || !decode_header(plan, &line))
        return false;
    while (line_next(text, &offset, &line) && !line_is(&line, "")) {
        if (line_is(&line, "end"))
            return plan->argv.count > 0;
        decode_item(plan, &line);
    }
    return false;
}
