#include "cli/cmd/commands.h"

const Command *const all_commands[] = {
    &run_command,          &submit_command,
    &shell_command,        &convert_command,
    &gcloud_command,       &ls_command,
    &show_command,         &logs_command,
    &wait_command,         &why_command,
    &doctor_command,       &status_command,
    &usage_command,        &du_command,
    &drain_command,        &undrain_command,
    &stop_command,         &rm_command,
    &retry_command,        &rerun_command,
    &update_command,       &requeue_command,
    &hold_command,         &release_command,
    &priority_command,     &exec_command,
    &forward_command,      &cp_command,
    &dashboard_command,    &tpu_ls_command,
    &tpu_resolve_command,  &server_start_command,
    &server_stop_command,  &server_status_command,
    &server_token_command, &server_stdio_command,
    &completion_command,   NULL,
};
