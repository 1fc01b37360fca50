/* Match include and exclude patterns. listing/glob_program.py compiles them, and has the layout.
 *
 * Each pattern is an automaton over a path's components. Bit N of its state says that its first N
 * components can match the path so far. Once all of them do, it covers everything below.
 */
#include "scanner.h"

#include <limits.h>

enum { EXCLUDES = 1, ONLY_DIRECTORIES = 2, ANY = -1, SET = -2, NEGATED_SET = -3 };

struct pattern { int32_t flags, count; const int32_t *components, *last; uint64_t state; };
struct text { int32_t characters[NAME_MAX * 4]; int32_t size; };

/* Return the length of the valid UTF-8 sequence here, or 0. The name ends in a NUL or a slash. */
static int decode_sequence(const unsigned char *bytes, int32_t *character) {
    static const int32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    int size = bytes[0] >= 0xf8 ? 0 : bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 0;
    int32_t value = bytes[0] & (0x7f >> size);
    for (int at = 1; at < size; at++) {
        if ((bytes[at] & 0xc0) != 0x80) return 0;
        value = value << 6 | (bytes[at] & 0x3f);
    }
    *character = value;
    return value < lowest[size] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000) ? 0 : size;
}

/* As Python's "surrogateescape" does. Returns false if the name is too long. */
static bool decode(struct span name, struct text *text) {
    const unsigned char *bytes = (const unsigned char *)name.data;
    unsigned char all = 0;
    if (name.size > sizeof text->characters / sizeof *text->characters) return false;
    for (size_t at = 0; at < name.size; at++) all |= bytes[at], text->characters[at] = bytes[at];
    text->size = (int32_t)name.size;
    if (all < 0x80) return true;
    text->size = 0;
    for (size_t at = 0; at < name.size;) {
        int32_t *character = &text->characters[text->size++];
        int size = decode_sequence(bytes + at, character);
        if (!size) *character = bytes[at] < 0x80 ? bytes[at] : 0xdc00 + bytes[at];
        at += size ? (size_t)size : 1;
    }
    return true;
}

static bool segment_matches(const int32_t *segment, const int32_t *character) {
    for (const int32_t *token = segment + 2, *end = segment + segment[0]; token < end; character++) {
        int32_t kind = *token++;
        if (kind >= 0 && kind != *character) return false;
        if (kind >= ANY) continue;
        bool inside = false;
        for (int32_t ranges = *token++; ranges; ranges--, token += 2)
            inside |= token[0] <= *character && *character <= token[1];
        if (inside != (kind == SET)) return false;
    }
    return true;
}

/* The first segment is anchored at the start and the last at the end. Those between take their
 * leftmost place, which never needs backtracking. */
static bool component_matches(const int32_t *component, const struct text *text) {
    const int32_t *end = component + component[0];
    int32_t at = 0;
    for (const int32_t *segment = component + 1; segment < end; segment += segment[0]) {
        bool is_first = segment == component + 1, is_last = segment + segment[0] == end;
        int32_t highest = text->size - segment[1];
        if (highest < at || (is_first && is_last && highest)) return false;
        if (is_first) highest = 0;
        else if (is_last) at = highest;
        while (at <= highest && !segment_matches(segment, text->characters + at)) at++;
        if (at > highest) return false;
        at += segment[1];
    }
    return true;
}

static bool is_globstar(const int32_t *component) { return component[0] == 1; }
static bool covers(const struct pattern *pattern, uint64_t state) { return state >> pattern->count & 1; }

static bool may_match_files(const struct pattern *pattern, uint64_t state) {
    return !(pattern->flags & ONLY_DIRECTORIES) && state >> (pattern->count - 1) & 1;
}

/* Only a component of nothing but stars matches the empty name, and it matches every name. */
static bool covers_all_in(const struct pattern *pattern, uint64_t state) {
    static const struct text empty;
    return covers(pattern, state) || (may_match_files(pattern, state) && component_matches(pattern->last, &empty));
}

/* Return the state after one more directory. With no text, only let each ** match nothing. */
static uint64_t step(const struct pattern *pattern, uint64_t state, const struct text *text) {
    uint64_t next = text ? state & 1ULL << pattern->count : state;
    const int32_t *component = pattern->components;
    for (int at = 0; at < pattern->count; at++, component += component[0]) {
        if (is_globstar(component)) next |= (state | next) >> at & 1 ? 3ULL << at : 0;
        else if (text && state >> at & 1 && component_matches(component, text)) next |= 2ULL << at;
    }
    return next;
}

int load_globs(struct span program, struct globs *globs) {
    const int32_t *word = (const int32_t *)program.data, *end = word + program.size / sizeof *word;
    while (word < end) {
        struct pattern pattern = {.flags = word[0], .count = word[1], .components = word + 2};
        word += 2;
        for (int at = 0; at < pattern.count; at++) pattern.last = word, word += word[0];
        append(&globs->all, &pattern, sizeof pattern);
    }
    return reserve(&globs->for_files, globs->all.size) && !globs->all.failed ? 0 : ENOMEM;
}

#define EACH_PATTERN(each, buffer)                                \
    for (struct pattern *each = (struct pattern *)(buffer).data;  \
         (char *)each < (buffer).data + (buffer).size; each++)

bool enter_directory(struct globs *globs, struct span path) {
    struct text text;
    EACH_PATTERN(pattern, globs->all) pattern->state = step(pattern, 1, NULL);
    for (const char *start = path.data, *slash; (slash = strchr(start, '/')); start = slash + 1) {
        if (!decode((struct span){start, (size_t)(slash - start)}, &text)) return false;
        EACH_PATTERN(pattern, globs->all) pattern->state = step(pattern, pattern->state, &text);
    }
    globs->for_files.size = 0;
    globs->includes_all = false;
    EACH_PATTERN(pattern, globs->all) {
        /* An excluded directory is never entered, so only an include can cover this one. */
        if (covers(pattern, pattern->state)) globs->includes_all = true;
        else if (may_match_files(pattern, pattern->state)) append(&globs->for_files, pattern, sizeof *pattern);
    }
    return true;
}

char match_name(const struct globs *globs, struct span name, char kind) {
    struct text text;
    bool is_file = kind == KIND_FILE, included = globs->includes_all;
    if (!decode(name, &text)) return KIND_UNKNOWN;
    const struct buffer *patterns = is_file ? &globs->for_files : &globs->all;
    EACH_PATTERN(pattern, *patterns) {
        bool excludes = pattern->flags & EXCLUDES;
        if (included && !excludes) continue;
        uint64_t state = is_file ? (uint64_t)component_matches(pattern->last, &text) << pattern->count
                                 : step(pattern, pattern->state, &text);
        if (excludes && is_file && state) return KIND_REJECTED;
        if (excludes && !is_file && covers_all_in(pattern, state)) return KIND_PRUNED;
        included |= !excludes && state;
    }
    return included ? kind : is_file ? KIND_REJECTED : KIND_PRUNED;
}
