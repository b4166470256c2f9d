/* `chipq-init enter SOCKET terminal|files COMMAND...`: the client that `chipq exec` becomes. */
#pragma once

/*
 * Has the command started inside the job, and returns the exit code that it ends with. The mode may
 * end with ENTER_AT_ONCE of proto/control.h. With ENTER_LIMIT, the one word is no command.
 */
int exec_client_run(const char *control, const char *mode, char **command);

/*
 * `chipq-init terminal SOCKET [ROWS,COLUMNS TERM]`: gives an interactive job this terminal. Returns
 * 0 if it has shown all of the job's output, whatever the job's own exit code. The last two may be
 * NULL.
 */
int exec_client_attach(const char *control, const char *rows_and_columns, const char *term);
