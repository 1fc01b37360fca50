/* The storage's own limit: many threads open, stat and read files, and throw the contents away.
 *
 *   read_limit THREADS < NUL-separated paths
 *
 * Prints the seconds that the reading took.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PIECE = 1 << 20 };

static char **paths;
static long path_count;
static atomic_long next_path;

static void *read_files(void *unused) {
    char *piece = malloc(PIECE);
    for (long at; (at = next_path++) < path_count;) {
        struct stat status;
        int file = open(paths[at], O_RDONLY);
        if (file < 0 || fstat(file, &status)) perror(paths[at]), exit(1);
        for (ssize_t left = status.st_size, got; left > 0; left -= got)
            if ((got = read(file, piece, PIECE)) <= 0) perror(paths[at]), exit(1);
        close(file);
    }
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 1;
    pthread_t threads[count];
    size_t size = 0;
    for (char *path = NULL; getdelim(&path, &size, 0, stdin) > 0; path = NULL) {
        paths = realloc(paths, (path_count + 1) * sizeof *paths);
        paths[path_count++] = path;
    }
    double started = now();
    for (int at = 0; at < count; at++) pthread_create(&threads[at], NULL, read_files, NULL);
    for (int at = 0; at < count; at++) pthread_join(threads[at], NULL);
    printf("%f\n", now() - started);
}
