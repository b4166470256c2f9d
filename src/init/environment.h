/* Turns the init's own environment into the command's, in two steps. */
#pragma once

#include "init/host.h"

/*
 * Applies all that the plan says outright: to the image's variables in a container, and otherwise
 * to none. The plan must outlive it.
 */
void environment_begin(const Plan *plan);
/* Adds the variables that have placeholders, and OWN_VARIABLES. The roster has each rank. */
void environment_complete(const Plan *plan, const Host *roster);
/* After that: puts their values into the plan's expanded arguments. */
void environment_expand_arguments(Plan *plan);

/* For when a set-up has changed it. The entries must outlive it. */
void environment_replace(const Strings *entries);
/* A copy of it, with these entries in place of those of their names. */
Strings environment_with(const Strings *entries);
/* Whether the list has an entry with the name of this one. */
bool environment_has(const Strings *list, const char *entry);
