/* The native routes, which docs/api.md describes. server/routes.c has their paths. */
#pragma once

#include "server/api/call.h"

Handler api_submit, api_plan;                                                /* submit.c */
Handler api_update;                                                          /* update.c */
Handler api_doctor;                                                          /* doctor.c */
Handler api_list_tpus, api_resolve_tpu;                                      /* tpus.c */
Handler api_list, api_history, api_show, api_members, api_watch;             /* jobs.c */
Handler api_usage;                                                           /* jobs.c */
Handler api_space;                                                           /* space.c */
Handler api_act, api_select;                                                 /* actions.c */
Handler api_drain, api_undrain;                                              /* drains.c */
Handler api_exec;                                                            /* exec.c */
Handler api_upload;                                                          /* upload.c */
Handler api_server, api_settings, api_token, api_stop, api_status, api_page; /* server.c */
Handler api_metrics;                                                         /* metrics.c */
Handler api_events;                                                          /* events.c */

/* Wakes the clients of api_events(). Its data is the ApiState. */
ServerListener events_on_event;
