/* The kinds of value that config.yaml has, and how each is checked. */
#pragma once

#include "base/yaml.h"

typedef struct {
    const char *key;
    const YamlNode *node; /* after a failure, the one to blame; NULL if the error names its place */
} SettingValue;

typedef bool SettingType(SettingValue *value, void *slot, Error **err);

/* Reads the key's value into the slot, if the map has one. An error names the line and column. */
bool setting_read(const YamlNode *map, const char *key, SettingType *type, void *slot, Error **err);

/* Into an int64_t. Times are in milliseconds, and sizes in bytes. */
SettingType setting_duration; /* which may be 0 */
SettingType setting_wait, setting_age, setting_size, setting_log_limit;
SettingType setting_job_count, setting_max_unplaced;

/* Into a string, which stays NULL for an empty one. */
SettingType setting_text, setting_script, setting_address;
SettingType setting_project, setting_zone, setting_tpu_name, setting_connect;
SettingType setting_path, setting_own_file, setting_job_path, setting_job_dir;

SettingType setting_command, setting_programs, setting_hosts, setting_sbatch_args; /* GStrv */
SettingType setting_switch;                                                        /* bool */
SettingType setting_engine; /* const EngineKind * */
SettingType setting_counts; /* Resources *, which must exist */
SettingType setting_patch;  /* json_t * */
