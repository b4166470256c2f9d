/* Lines, and what is made of them: frames and acks, a bundle's entries and a request to exec.
 * Also the packets that carry them over ssh. */
#include <fcntl.h>

#include "fuzz.h"
#include "proto/bundle.h"
#include "proto/control.h"
#include "proto/frame.h"
#include "proto/packet.h"

static void check_frame(const Frame *frame)
{
    AUTO_BUFFER text = {0};
    Frame copy;

    frame_encode(frame, &text);
    g_assert_true(frame_next(&text, &(size_t){0}, &copy));
    g_assert_true(copy.kind == frame->kind && copy.rank == frame->rank &&
                  copy.offset == frame->offset);
    g_assert_cmpmem(copy.data, copy.size, frame->data, frame->size);
}

static void read_frames(const char *input, size_t size)
{
    AUTO_BUFFER text = {0};
    size_t offset = 0;

    buffer_append(&text, input, size);
    for (Frame frame; frame_next(&text, &offset, &frame);)
        check_frame(&frame);
}

static void read_acks(const char *input, size_t size)
{
    AUTO_BUFFER text = {0};
    size_t offset = 0;
    Ack ack;

    buffer_append(&text, input, size);
    for (Line line; line_next(&text, &offset, &line);) {
        AUTO_BUFFER again = {0};
        Ack copy;

        if (!ack_decode(&line, &ack))
            continue;
        ack_encode(&ack, &again);
        g_assert_true(line_next(&again, &(size_t){0}, &line) && ack_decode(&line, &copy));
        g_assert_cmpmem(copy.offsets, sizeof copy.offsets, ack.offsets, sizeof ack.offsets);
        g_assert_cmpstr(copy.rank0, ==, ack.rank0);
    }
}

static void read_entries(const char *path)
{
    FILE *in = fopen(path, "re");
    AUTO_BUFFER storage = {0};

    for (BundleEntry entry; bundle_read(in, &storage, &entry);)
        g_assert_cmpuint(strlen(entry.path) + strlen(entry.target), <, storage.len);
    fclose(in);
}

static void read_context(const char *path)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_EXEC_REQUEST context = {0};
    AUTO_EXEC_REQUEST copy = {0};

    g_assert_true(exec_request_from_file(&context, fd));

    AUTO_FD written = exec_request_to_file(&context);

    g_assert_true(exec_request_from_file(&copy, written));
    g_assert_cmpstrv(copy.argv.items, context.argv.items);
    g_assert_cmpstrv(copy.env.items, context.env.items);
    g_assert_cmpstr(copy.directory, ==, context.directory);
}

static void copy_packet(const Packet *packet, void *outbox)
{
    packet_number(packet);
    packet_add(outbox, packet);
}

static void read_packets(const char *input, size_t size)
{
    AUTO_BUFFER bytes = {0};
    Outbox copy = {0};

    buffer_append(&bytes, input, size);
    if (packets_take(&bytes, copy_packet, &copy))
        g_assert_cmpmem(copy.bytes.data, copy.bytes.len, input, size - bytes.len);
    outbox_clear(&copy);
}

void fuzz(const char *input, size_t size)
{
    const char *path = fuzz_file(input, size);

    check_frame(&(Frame){.data = input, .size = size});
    read_frames(input, size);
    read_acks(input, size);
    read_packets(input, size);
    read_entries(path);
    read_context(path);
}
