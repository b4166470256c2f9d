/* A YAML file as a tree whose nodes know where they stand. Scalars stay as they were typed. */
#pragma once

#include "base/error.h"

#define YAML_STDIN "<stdin>"

enum {
    YAML_MAX_SIZE = 1024 * 1024,
    YAML_MAX_DEPTH = 32,
    /* With aliases expanded. */
    YAML_MAX_NODES = 100000,
    YAML_MAX_EXPANDED = 8 * 1024 * 1024,
};

typedef enum {
    YAML_NULL,
    YAML_SCALAR,
    YAML_LIST,
    YAML_MAP,
} YamlKind;

typedef struct {
    YamlKind kind;
    const char *file;
    size_t line;
    size_t column;
    char *text;       /* of a scalar */
    bool is_plain;    /* it has no quotes */
    GPtrArray *keys;  /* of a map: scalars, all different, with merge keys resolved */
    GPtrArray *items; /* of a list, or a map's values */
    size_t weight;    /* how many nodes it stands for */
    size_t size;      /* and how many bytes of text */
} YamlNode;

typedef struct {
    char *path;
    const YamlNode *root;
    GPtrArray *documents;  /* the roots of those that are not empty */
    GPtrArray *duplicates; /* keys that their maps had already, and that were left out */
    GPtrArray *nodes;
} YamlFile;

/* An empty file has a null root. Errors start with "path:line:column". */
YamlFile *yaml_file_load(const char *path, Error **err);
/*
 * For a file that was named on the command line, which may be a pipe, or "-" for standard input. It
 * may have several documents, and its duplicates are for the caller to refuse.
 */
YamlFile *yaml_file_load_all(const char *path, Error **err);
/* The same in two steps, for a file that may turn out to be no YAML. The text is changed. */
GString *yaml_read_named(const char *path, Error **err);
YamlFile *yaml_file_parse_all(GString *text, const char *path, Error **err);
/* The first step for a file that is open; or, with errno set, that could not be opened. */
GString *yaml_read_open(int fd, const char *path, Error **err);
void yaml_file_free(YamlFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(YamlFile, yaml_file_free)

/* NULL if the node is not a map, or the key is absent or null. */
const YamlNode *yaml_get(const YamlNode *map, const char *key);
/* The node of the key itself, or NULL. */
const YamlNode *yaml_key(const YamlNode *map, const char *key);

/* Puts the node's position before the error in *err. Returns false. */
bool yaml_blame(const YamlNode *node, Error **err);
/* Checks the kind of the node called `what`. */
bool yaml_is(const YamlNode *node, YamlKind kind, const char *what, Error **err);
/* Likewise, and blames the node. */
bool yaml_expect(const YamlNode *node, YamlKind kind, const char *what, Error **err);
/* Checks that the node is a map, and has no other keys than these. */
bool yaml_expect_keys(const YamlNode *map, const char *const *keys, const char *what, Error **err);
