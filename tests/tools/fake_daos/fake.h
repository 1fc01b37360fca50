/* A stand-in for libdfs and the libdaos below it, over the folder that DAOS_AGENT_DRPC_DIR names:
 *
 *   daos_agent.sock   the agent runs          POOL/CONT/     a container's files
 *   stopped           no request is answered  POOL/CONT.acl  "r" lets users read, "" refuses them
 *   unreachable       connecting times out    shards.INODE   a directory's shard count
 *   requests          gets a letter for each  link.INODE     a directory's user.daos
 *   new_layout        entries are not known   erased.INODE   the file had data a moment ago
 *   slow              each poll takes a while lease.NUMBER   a connection is open
 *
 * As on DAOS, readdir gives names alone, in hash order, and an unlinked file reads as empty. Where
 * DAOS hangs or crashes after a fork, this aborts.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NO_PERM = -1001, NO_HDL = -1002, NONEXIST = -1005, TIMEDOUT = -1011, AGENT_COMM = -2034 };
enum { TARGETS = 4, CHUNK = 1 << 20 };

typedef struct { void *buffer; size_t capacity, length; } iov_t;
typedef struct { uint32_t count, filled; iov_t *iovs; } iovs_t;
typedef struct { uint64_t inode, unused; } object_id_t;

/* A pool or a container. */
typedef struct { int fd, is_borrowed; uint64_t lease; } place_t;
/* What libdfs and libdaos open. The descriptor is -1 if the object has been erased. */
typedef struct { int fd; mode_t mode; ino_t inode; place_t *container; } object_t;

extern _Atomic int fake_handles; /* open pools, containers, mounts and objects */

int open_at_home(const char *name, uint64_t number, int flags);
ssize_t read_at_home(const char *name, uint64_t number, void *buffer, size_t size);
int is_set(const char *name);
int has_ended(place_t *place);
void fake_request(char letter);
void count_request(char letter);
void sleep_holding_a_lock(int microseconds);
object_id_t id_of(int directory, const char *name, ino_t inode);
