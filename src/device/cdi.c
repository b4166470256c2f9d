/* The Container Device Interface: files in which a vendor tells runtimes how to pass a device. */
#include "base/text.h"
#include "base/tree.h"
#include "base/yaml.h"
#include "device/kind.h"

static void add_names(const char *path, const char *kind, GStrv *names)
{
    g_autoptr(YamlFile) file = yaml_file_load(path, NULL);
    const YamlNode *own_kind = file ? yaml_get(file->root, "kind") : NULL;
    const YamlNode *devices = file ? yaml_get(file->root, "devices") : NULL;

    if (!own_kind || g_strcmp0(own_kind->text, kind) != 0 || !devices || devices->kind != YAML_LIST)
        return;
    for (guint i = 0; i < devices->items->len; i++) {
        const YamlNode *name = yaml_get(devices->items->pdata[i], "name");

        if (name && name->text)
            strv_append(names, name->text);
    }
}

GStrv cdi_names(const char *kind)
{
    static const char *const places[] = {"/etc/cdi", "/var/run/cdi"};
    GStrv names = g_new0(char *, 1);

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *dir = machine_path(NULL, "%s", places[i]);
        g_auto(GStrv) files = directory_names(dir);

        for (char **file = files; *file; file++) {
            g_autofree char *path = g_build_filename(dir, *file, NULL);

            if (g_str_has_suffix(*file, ".json") || g_str_has_suffix(*file, ".yaml"))
                add_names(path, kind, &names);
        }
    }
    return names;
}
