/* Preload this to stand in for DAOS's libpil4dfs, with the folder FAKE_DFUSE as the mount.
 *
 *   cc -shared -fPIC -o libpil4dfs.so fake_pil4dfs.c
 *
 * Like the real one, it goes by the text of a path, and turns a descriptor back into a path first.
 * Within the mount, open returns a made-up descriptor, which only the calls below accept. Nothing
 * is found below a directory named "other", as below a link to another container.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALSO(name, function) extern __typeof__(function) name##_ __asm__(#name) __attribute__((alias(#function)));

enum { MADE_UP = 1 << 29 };
enum place { OUTSIDE, INSIDE, UNSEEN };

static int real(int descriptor) { return descriptor >= MADE_UP ? descriptor - MADE_UP : descriptor; }

static enum place place_of(int directory, const char *name) {
    char link[64] = "/proc/self/cwd", path[2 * PATH_MAX] = "";
    const char *mount = getenv("FAKE_DFUSE");
    if (directory != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", real(directory));
    if (*name != '/' && readlink(link, path, PATH_MAX - 1) > 0 && *name) strcat(path, "/");
    strncat(path, name, PATH_MAX - 1);
    if (!mount || strncmp(path, mount, strlen(mount))) return OUTSIDE;
    const char *below = strstr(path + strlen(mount), "/other/");
    return below && below[strlen("/other/")] ? UNSEEN : INSIDE;
}

#define IF_SEEN(directory, name, ...) \
    (place_of(directory, name) == UNSEEN ? (errno = ENOENT, -1) : (int)syscall(__VA_ARGS__))

static int open_in(int directory, const char *name, int flags, int mode) {
    int descriptor = IF_SEEN(directory, name, SYS_openat, real(directory), name, flags, mode);
    return descriptor >= 0 && place_of(directory, name) == INSIDE ? descriptor + MADE_UP : descriptor;
}

static int open_path(const char *name, int flags, int mode) { return open_in(AT_FDCWD, name, flags, mode); }

static int stat_in(int directory, const char *name, void *out, int flags) {
    return IF_SEEN(directory, name, SYS_newfstatat, real(directory), name, out, flags);
}

static int stat_path(const char *name, void *out) { return stat_in(AT_FDCWD, name, out, 0); }
static int stat_open(int descriptor, void *out) { return stat_in(descriptor, "", out, AT_EMPTY_PATH); }

static int statx_in(int directory, const char *name, int flags, int mask, void *out) {
    return IF_SEEN(directory, name, SYS_statx, real(directory), name, flags, mask, out);
}

static int make_directory(const char *name, int mode) {
    return IF_SEEN(AT_FDCWD, name, SYS_mkdirat, AT_FDCWD, name, mode);
}

static int rename_path(const char *from, const char *to) {
    return IF_SEEN(AT_FDCWD, from, SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

static long read_open(int descriptor, void *into, size_t size) {
    return syscall(SYS_read, real(descriptor), into, size);
}

static int close_open(int descriptor) { return (int)syscall(SYS_close, real(descriptor)); }

ALSO(open, open_path) ALSO(open64, open_path) ALSO(openat, open_in) ALSO(openat64, open_in)
ALSO(stat, stat_path) ALSO(stat64, stat_path) ALSO(fstat, stat_open) ALSO(fstat64, stat_open)
ALSO(fstatat, stat_in) ALSO(fstatat64, stat_in) ALSO(statx, statx_in)
ALSO(mkdir, make_directory) ALSO(rename, rename_path) ALSO(read, read_open) ALSO(close, close_open)
