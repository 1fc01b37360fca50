/* Preload this to stand in for Lustre with a lost stripe. A directory with "@stripe" in its name
 * lists without error, and once it has been read, its close() fails with EIO.
 *
 *   cc -shared -fPIC -o failing_close.so failing_close.c
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int close(int descriptor) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    int fails = readlink(link, path, sizeof path - 1) > 0 && path[0] == '/' &&
                strstr(strrchr(path, '/'), "@stripe") && lseek(descriptor, 0, SEEK_CUR) > 0;
    int result = (int)syscall(SYS_close, descriptor);
    return fails ? (errno = EIO, -1) : result;
}
