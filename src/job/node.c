#include "job/node.h"

#include "base/message.h"

static const Member members[] = {
    {MEMBER(Node, name)},
    {MEMBER(Node, ssh)},
    {MEMBER(Node, address)},
    {MEMBER(Node, machine)},
    {MEMBER(Node, devices)},
    {MEMBER(Node, tpu_vm)},
    {0},
};

#define USER "(?:\\w[\\w.@\\\\+-]*@)?"
#define HOST "(\\w[\\w.+-]{0,252})"
#define IPV6 "([[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:.]{1,40})"

char *node_name_in(const char *destination)
{
    static GRegex *form;
    g_autoptr(GMatchInfo) match = NULL;

    if (!form)
        form = g_regex_new("^(?|" USER "(?|" HOST "|" IPV6 ")|ssh://" USER "(?|" HOST "|\\[" IPV6
                           "])(?::([1-9]\\d{0,4}))?/?)$",
                           G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    if (!g_str_is_ascii(destination) || !g_regex_match(form, destination, 0, &match))
        return NULL;

    g_autofree char *port = g_match_info_fetch(match, 2);

    return port && g_ascii_strtoll(port, NULL, 10) > G_MAXUINT16 ? NULL
                                                                 : g_match_info_fetch(match, 1);
}

Node *node_new(const char *name, char **ssh)
{
    Node *node = g_new(Node, 1);

    *node = (Node){.name = g_strdup(name), .ssh = g_strdupv(ssh)};
    return node;
}

void node_free(Node *node)
{
    message_clear(members, node);
    g_clear_pointer(&node->inventory, inventory_free);
    g_clear_pointer(&node->counted, inventory_free);
    g_clear_pointer(&node->trouble, error_free);
    g_free(node);
}

json_t *node_to_json(const Node *node)
{
    json_t *object = message_to_json(members, node);

    if (node->inventory)
        json_object_set_new(object, "inventory", inventory_to_json(node->inventory));
    if (node->counted)
        json_object_set_new(object, "counted", inventory_to_json(node->counted));
    if (node->trouble)
        json_object_set_new(object, "trouble", json_from_error(node->trouble));
    return object;
}

Node *node_from_json(const json_t *object)
{
    Node *node = g_new0(Node, 1);

    message_from_json(members, node, object);
    if (json_has(object, "inventory"))
        node->inventory = inventory_from_json(json_object_get(object, "inventory"));
    if (json_has(object, "counted"))
        node->counted = inventory_from_json(json_object_get(object, "counted"));
    if (json_has(object, "trouble"))
        json_check_reply(json_object_get(object, "trouble"), &node->trouble);
    return node;
}

static void destroy(void *node)
{
    node_free(node);
}

GPtrArray *nodes_new(void)
{
    return g_ptr_array_new_with_free_func(destroy);
}

json_t *nodes_to_json(const GPtrArray *nodes)
{
    json_t *list = json_array();

    for (guint i = 0; i < nodes->len; i++)
        json_array_append_new(list, node_to_json(nodes->pdata[i]));
    return list;
}

GPtrArray *nodes_from_json(const json_t *list)
{
    GPtrArray *nodes = nodes_new();

    json_for_item(object, list)
        g_ptr_array_add(nodes, node_from_json(object));
    return nodes;
}

Node *nodes_find(const GPtrArray *nodes, const char *name)
{
    for (guint i = 0; nodes && i < nodes->len; i++)
        if (g_strcmp0(((Node *)nodes->pdata[i])->name, name) == 0)
            return nodes->pdata[i];
    return NULL;
}

json_t *handle_with_nodes(const json_t *handle, const GPtrArray *nodes)
{
    json_t *copy = json_deep_copy(handle);
    json_t *routes = json_array();

    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];

        json_array_append_new(routes, node_to_json(&(Node){.name = node->name, .ssh = node->ssh}));
    }
    json_object_set_new(copy, "nodes", routes);
    if (nodes->len > 0 && ((Node *)nodes->pdata[0])->tpu_vm)
        json_object_set(copy, "tpu", ((Node *)nodes->pdata[0])->tpu_vm);
    return copy;
}

GPtrArray *handle_get_nodes(const json_t *handle)
{
    return nodes_from_json(json_object_get(handle, "nodes"));
}
