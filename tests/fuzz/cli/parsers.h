#pragma once

#include "fuzz.h"

/* In words.c. Each line of the input is an argument. */
void read_flags(const char *input, size_t size);
void read_gcloud_line(const char *input, size_t size);

/* In answers.c. Each part of the input is what one connection brings. */
void read_reply(const char *input, size_t size);
void read_stream(const char *input, size_t size);
void read_mixed_stream(const char *input, size_t size);
