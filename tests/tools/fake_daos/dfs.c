/* libdfs's calls, which all block. */
#include "fake.h"

enum { ANCHOR_END = 3, ONE_SHARD = 1 };

typedef struct { place_t *container; int flags; } dfs_t;
typedef struct { uint16_t type, shard; uint32_t flags; uint64_t pointer, after, rest[12]; } anchor_t;
typedef struct { uint32_t magic; uint8_t is_balanced; uint16_t layout; } shared_t;

int daos_oclass_name2id(const char *name) {
    return !strcmp(name, "S1") ? 1 : !strcmp(name, "S2") ? 2 : !strcmp(name, "SX") ? TARGETS : 0;
}

int dfs_mount(place_t *pool, place_t *container, int flags, dfs_t **dfs) {
    if (faccessat(container->fd, ".", F_OK, 0)) return EINVAL; /* a file: a container of another type */
    *dfs = malloc(sizeof **dfs);
    **dfs = (dfs_t){container, flags};
    return fake_handles++, 0;
}

int dfs_umount(dfs_t *dfs) { return free(dfs), fake_handles--, 0; }

int dfs_local2global(dfs_t *dfs, iov_t *to) {
    if (to->buffer) *(shared_t *)to->buffer = (shared_t){0xda05df50, 0, 3 + is_set("new_layout")};
    return to->capacity = to->length = sizeof(shared_t), 0;
}

int dfs_global2local(place_t *pool, place_t *container, int flags, iov_t from, dfs_t **dfs) {
    return from.length == sizeof(shared_t) ? dfs_mount(pool, container, flags, dfs) : EINVAL;
}

int dfs_query(dfs_t *dfs, uint64_t *attributes) { return attributes[1] = CHUNK, 0; }

static int open_object(dfs_t *dfs, int parent, const char *name, object_t **object,
                       struct stat *status) {
    if (fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW)) return errno;
    int how = S_ISREG(status->st_mode) ? O_RDWR : O_PATH;
    int fd = openat(parent, name, how | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return errno;
    *object = malloc(sizeof **object);
    **object = (object_t){fd, status->st_mode, status->st_ino, dfs->container};
    status->st_ino = 0;
    return fake_handles++, 0;
}

int dfs_release(object_t *object) { return close(object->fd), free(object), fake_handles--, 0; }

int dfs_lookup(dfs_t *dfs, const char *path, int flags, object_t **object, void *mode, void *st) {
    struct stat status;
    return strcmp(path, "/") ? ENOSYS : open_object(dfs, dfs->container->fd, ".", object, &status);
}

int dfs_lookup_rel(dfs_t *dfs, object_t *parent, const char *name, int flags, object_t **object,
                   mode_t *mode, struct stat *wanted) {
    struct stat status;
    if (!S_ISDIR(parent->mode)) return ENOTDIR;
    if (strchr(name, '/') || strlen(name) > 255 || !(flags & O_NOFOLLOW)) return EINVAL;
    if (!strcmp(name, ".")) return ENOTSUP;
    fake_request(wanted ? 's' : 'l');
    if (has_ended(dfs->container)) return EINVAL;
    int code = strcmp(name, "..") ? open_object(dfs, parent->fd, name, object, &status) : ENOENT;
    if (code) return code;
    *mode = status.st_mode;
    if (wanted) *wanted = status;
    return 0;
}

int dfs_lookupx(dfs_t *dfs, object_t *parent, const char *name, int flags, object_t **object,
                mode_t *mode, struct stat *wanted, int count, char **names, void **values,
                uint64_t *sizes) {
    int code = dfs_lookup_rel(dfs, parent, name, flags, object, mode, wanted);
    if (code) return code;
    ssize_t length = read_at_home("link", (*object)->inode, values[0], sizes[0]);
    sizes[0] = length < 0 || strcmp(names[0], "user.daos") ? 0 : length;
    return 0;
}

static uint32_t shards_of(object_t *directory) {
    char digit = '1';
    read_at_home("shards", directory->inode, &digit, 1);
    return digit - '0';
}

int dfs_obj2id(object_t *object, object_id_t *id) { return *id = id_of(object->fd, "", object->inode), 0; }

int dfs_get_file_oh(object_t *object, object_t **array) {
    return S_ISREG(object->mode) ? (*array = object, 0) : EINVAL;
}

int dfs_get_chunk_size(object_t *object, uint64_t *size) { return *size = CHUNK, 0; }

int dfs_ostat(dfs_t *dfs, object_t *object, struct stat *status) {
    fake_request('s');
    if (fstat(object->fd, status) || !status->st_nlink) return ENOENT;
    /* DAOS asks one shard of a directory for its times, and so misses most changes. */
    if (S_ISDIR(object->mode) && shards_of(object) > 1)
        status->st_mtim = status->st_ctim = (struct timespec){1, 0};
    return status->st_ino = 0;
}

int dfs_get_symlink_value(object_t *object, char *text, uint64_t *size) {
    ssize_t length = readlinkat(object->fd, "", text, *size - 1);
    return length < 0 ? EINVAL : (text[length] = 0, *size = length + 1, 0);
}

int dfs_obj_anchor_split(object_t *object, uint32_t *count, void *anchors) {
    return S_ISDIR(object->mode) ? (*count = shards_of(object), 0) : EINVAL;
}

int dfs_obj_anchor_set(object_t *object, uint32_t shard, anchor_t *anchor) {
    *anchor = (anchor_t){.shard = shard, .flags = ONE_SHARD};
    return S_ISDIR(object->mode) ? 0 : EINVAL;
}

static uint64_t hash(const char *name) {
    uint64_t value = 0xcbf29ce484222325;
    while (*name) value = (value ^ (unsigned char)*name++) * 0x100000001b3;
    return value ^ value >> 29;
}

static int by_hash(const struct dirent **a, const struct dirent **b) {
    return hash((*a)->d_name) < hash((*b)->d_name) ? -1 : 1;
}

int dfs_readdir(dfs_t *dfs, object_t *object, anchor_t *anchor, uint32_t *count,
                struct dirent *entries) {
    if (!S_ISDIR(object->mode)) return ENOTDIR;
    uint32_t shards = shards_of(object), found = 0;
    if (anchor->shard >= shards) return EINVAL;
    fake_request('r');
    struct dirent **all = NULL;
    int total = anchor->type == ANCHOR_END ? 0 : scandirat(object->fd, ".", &all, NULL, by_hash);
    anchor->type = ANCHOR_END;
    for (int at = 0; at < total; free(all[at++])) {
        const char *name = all[at]->d_name;
        uint64_t key = hash(name);
        if (!strcmp(name, ".") || !strcmp(name, "..") || key <= anchor->after) continue;
        if (anchor->flags == ONE_SHARD && key % shards != anchor->shard) continue;
        if (found == *count) {
            anchor->type = 1;
            continue;
        }
        strcpy(entries[found++].d_name, name);
        anchor->after = key;
    }
    free(all);
    return *count = found, 0;
}

int dfs_mkdir(dfs_t *dfs, object_t *parent, const char *name, mode_t mode, uint32_t class) {
    struct stat status;
    if (dfs->flags != O_RDWR) return EPERM;
    fake_request('w');
    if (mkdirat(parent->fd, name, mode) || fstatat(parent->fd, name, &status, 0)) return errno;
    int fd = open_at_home("shards", status.st_ino, O_WRONLY | O_CREAT | O_TRUNC);
    return dprintf(fd, "%u", class ?: 1), close(fd);
}

int dfs_open(dfs_t *dfs, object_t *parent, const char *name, mode_t mode, int flags,
             uint32_t class, uint64_t chunk, const char *target, object_t **object) {
    struct stat status;
    if (dfs->flags != O_RDWR) return EPERM;
    fake_request('w');
    int fd = openat(parent->fd, name, flags, mode & 0777);
    return fd < 0 || close(fd) ? errno : open_object(dfs, parent->fd, name, object, &status);
}

int dfs_write(dfs_t *dfs, object_t *object, iovs_t *from, uint64_t offset, void *event) {
    fake_request('w');
    return pwrite(object->fd, from->iovs->buffer, from->iovs->length, offset) < 0 ? errno : 0;
}
