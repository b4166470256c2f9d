#include "proto/packet.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

enum {
    KIND_SHIFT = 24,
    /* An idle connection keeps no more memory than this. */
    MAX_IDLE_CAPACITY = 4 * PACKET_READ_SIZE,
};

/* Both are little-endian. */
typedef struct {
    uint32_t call;
    uint32_t kind_and_size;
} PacketHeader;

void outbox_clear(Outbox *outbox)
{
    buffer_free(&outbox->bytes);
    outbox->sent = 0;
}

bool outbox_flush(Outbox *outbox, int fd)
{
    if (outbox_size(outbox) == 0)
        return true;
    outbox->sent += write_fully(fd, outbox->bytes.data + outbox->sent, outbox_size(outbox));

    bool is_open = outbox_size(outbox) == 0 || errno == EAGAIN;

    if (!is_open || (outbox_size(outbox) == 0 && outbox->bytes.capacity > MAX_IDLE_CAPACITY)) {
        outbox_clear(outbox);
    } else if (outbox->sent >= outbox_size(outbox)) {
        buffer_drop(&outbox->bytes, outbox->sent);
        outbox->sent = 0;
    }
    return is_open;
}

void packet_add(Outbox *outbox, const Packet *packet)
{
    PacketHeader header = {htole32(packet->call),
                           htole32((uint32_t)packet->kind << KIND_SHIFT | packet->size)};

    buffer_append(&outbox->bytes, &header, sizeof header);
    if (packet->size > 0)
        buffer_append(&outbox->bytes, packet->data, packet->size);
}

void packet_add_number(Outbox *outbox, PacketKind kind, uint32_t call, uint32_t number)
{
    packet_add(outbox, &(Packet){kind, call, &(uint32_t){htole32(number)}, sizeof number});
}

uint32_t packet_number(const Packet *packet)
{
    uint32_t number = 0;

    if (packet->size == sizeof number)
        memcpy(&number, packet->data, sizeof number);
    return le32toh(number);
}

bool packets_take(Buffer *in, PacketHandler *handler, void *data)
{
    PacketHeader header;
    size_t taken = 0;

    while (in->len - taken >= sizeof header) {
        memcpy(&header, in->data + taken, sizeof header);

        uint32_t kind = le32toh(header.kind_and_size) >> KIND_SHIFT;
        size_t size = le32toh(header.kind_and_size) & ((1U << KIND_SHIFT) - 1);

        if (kind > PACKET_LOST || size > PACKET_MAX_DATA)
            return false;
        if (in->len - taken - sizeof header < size)
            break;
        handler(&(Packet){kind, le32toh(header.call), in->data + taken + sizeof header, size},
                data);
        taken += sizeof header + size;
    }
    buffer_drop(in, taken);
    return true;
}
