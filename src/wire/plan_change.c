/* Filling a plan in. Its memory and its text are in plan.c. */
#include "wire/plan.h"

#include <grp.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static EnvChange *change_env(Plan *plan, EnvAction action, const char *name, const char *value)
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
    return &plan->changes[i];
}

void plan_change_env(Plan *plan, EnvAction action, const char *name, const char *value)
{
    change_env(plan, action, name, value)->is_given = false;
}

void plan_give_env(Plan *plan, const char *name, const char *value)
{
    change_env(plan, ENV_SET, name, value)->is_given = true;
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

bool plan_sets(const Plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->change_count; i++)
        if (strcmp(plan->changes[i].name, name) == 0)
            return plan->changes[i].action == ENV_SET;
    return false;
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

static uid_t number_of(const char *word)
{
    char *end;
    long long number = strtoll(word, &end, 10);

    if (strcmp(word, "root") == 0)
        return 0;
    return *word && !*end && number >= 0 && number <= INT32_MAX ? (uid_t)number : PLAN_NO_ID;
}

static void set_group(Plan *plan, const char *word)
{
    const struct group *on_host = getgrnam(word);

    plan->container.gid = number_of(word);
    plan->pod.keeps_gid = plan->container.gid != PLAN_NO_ID;
    if (plan->pod.keeps_gid)
        return;
    string_replace(&plan->pod.group, word);
    plan->container.gid = on_host ? on_host->gr_gid : PLAN_NO_ID;
}

/* For the case that the image does not have the name either. */
static void set_new_account(PlanContainer *user)
{
    user->uid = geteuid() != 0 ? geteuid() : CONTAINER_NONROOT_ID;
    user->gid = geteuid() != 0 ? getegid() : CONTAINER_NONROOT_ID;
}

void plan_set_user(Plan *plan, const char *wanted, bool is_images_own)
{
    char *name = string_copy(*wanted ? wanted : "0");
    char *group = name;

    strsep(&group, ":");

    uid_t uid = number_of(name);
    const struct passwd *on_host = is_images_own       ? NULL
                                   : uid == PLAN_NO_ID ? getpwnam(name)
                                                       : getpwuid(uid);

    string_replace(&plan->pod.user, uid == PLAN_NO_ID ? name : NULL);
    string_replace(&plan->container.user, on_host ? on_host->pw_name : "");
    plan->container.uid = on_host ? on_host->pw_uid : uid;
    plan->container.gid = on_host ? on_host->pw_gid : is_images_own ? 0 : uid;
    if (plan->container.uid == PLAN_NO_ID && !is_images_own)
        set_new_account(&plan->container);
    if (group)
        set_group(plan, group);
    free(name);
}
