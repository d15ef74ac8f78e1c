#include "outline/codec.h"

enum { VARINT_BITS = 7, VARINT_MORE = 1 << VARINT_BITS, VARINT_ROOM = 10 };

void codec_fail(struct codec *codec) {
    codec->has_failed = true;
    codec->next = codec->end;
}

static void save_number(struct codec *codec, uint64_t value) {
    uint8_t *out = vec_extend(&codec->saved, VARINT_ROOM);
    for (; value >= VARINT_MORE; value >>= VARINT_BITS)
        *out++ = (uint8_t)(value | VARINT_MORE);
    *out++ = (uint8_t)value;
    codec->saved.count = out - codec->saved.items;
}

static uint64_t load_number(struct codec *codec, uint64_t most) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && codec->next < codec->end; shift += VARINT_BITS) {
        uint64_t byte = *codec->next++;
        value |= (byte & ~VARINT_MORE) << shift;
        if (value > most)
            break;
        if (byte < VARINT_MORE)
            return value;
    }
    codec_fail(codec);
    return 0;
}

uint64_t codec_number(struct codec *codec, uint64_t value, uint64_t most) {
    if (codec->is_loading)
        return load_number(codec, most);
    save_number(codec, value);
    return value;
}

size_t codec_count(struct codec *codec, size_t count) {
    return codec_number(codec, count, codec->next < codec->end ? codec->end - codec->next - 1 : 0);
}

const void *codec_bytes(struct codec *codec, const void *bytes, size_t *size) {
    *size = codec_count(codec, *size);
    if (!codec->is_loading)
        return *size ? memcpy(vec_extend(&codec->saved, *size), bytes, *size) : "";
    if (*size > (size_t)(codec->end - codec->next)) {
        codec_fail(codec);
        *size = 0;
    }
    codec->next += *size;
    return codec->next - *size;
}

const char *codec_text(struct codec *codec, const char *text) {
    size_t size = codec->is_loading ? 0 : strlen(text) + 1;
    const char *bytes = codec_bytes(codec, text, &size);
    if (size > 0 && bytes[size - 1] == '\0')
        return bytes;
    codec_fail(codec);
    return "";
}
