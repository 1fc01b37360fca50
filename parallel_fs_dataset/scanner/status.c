/* What the kernel knows of an open directory, and how to keep an NFS client on READDIRPLUS. */
#include "scanner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The kernel's struct statx and its flags, which older C libraries lack. */
struct kernel_time { int64_t seconds; uint32_t nanoseconds, unused; };
struct kernel_status {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t links, uid, gid, mode;
    uint64_t inode, size, blocks, attributes_mask;
    struct kernel_time atime, birth, ctime, mtime;
    uint32_t special_device[2], device[2];
    uint64_t unused[14];
};
enum { BASIC_FIELDS = 0x7ff, BIRTH_FIELD = 0x800, ENCRYPTED = 0x800, DONT_SYNC = 0x4000 };

static bool call_statx(int directory, const char *name, int flags, struct kernel_status *out) {
#ifdef SYS_statx
    return !syscall(SYS_statx, directory, name, flags, BASIC_FIELDS | BIRTH_FIELD, out);
#else
    return false;
#endif
}

static int64_t from_kernel(struct kernel_time time) {
    return nanoseconds((struct timespec){time.seconds, time.nanoseconds});
}

int status_of(int directory, bool fresh, struct status *out) {
    struct kernel_status full = {0};
    struct stat basic;
    if (call_statx(directory, "", AT_EMPTY_PATH | (fresh ? 0 : DONT_SYNC), &full))
        *out = (struct status){makedev(full.device[0], full.device[1]), full.inode, full.links,
                               from_kernel(full.atime), from_kernel(full.mtime), from_kernel(full.ctime),
                               full.mask & BIRTH_FIELD, full.attributes & ENCRYPTED};
    else if (!stat_open_file(directory, &basic))
        *out = (struct status){basic.st_dev, basic.st_ino, basic.st_nlink, nanoseconds(basic.st_atim),
                               nanoseconds(basic.st_mtim), nanoseconds(basic.st_ctim), false, false};
    else
        return errno;
    return 0;
}

uint64_t handle_hash(int directory) {
    union { struct file_handle handle; char room[sizeof(struct file_handle) + MAX_HANDLE_SZ]; } found;
    found.handle.handle_bytes = MAX_HANDLE_SZ;
    int mount;
    if (name_to_handle_at(directory, "", &found.handle, &mount, AT_EMPTY_PATH)) return 0;
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (unsigned at = 0; at < found.handle.handle_bytes; at++)
        hash = (hash ^ found.handle.f_handle[at]) * 0x100000001b3;
    return hash;
}

/* DONT_SYNC counts as a hit in the client's cache, even where the attributes have expired. */
void keep_readdirplus(int directory, const char *name) {
    struct kernel_status unused;
    for (int count = 0; count < READDIRPLUS_STATS; count++)
        call_statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | DONT_SYNC, &unused);
}
