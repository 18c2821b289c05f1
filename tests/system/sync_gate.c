/* Preloaded into the broker, so that a test decides when and how each sync ends.
 *
 * The test talks to it through files in the directory that SYNC_GATE names:
 *   hold  while it exists, syncs wait
 *   pass  one waiting sync removes it and goes on
 *   held  a waiting sync keeps creating it
 *   fail  the next sync removes it and fails with EIO
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int gate;

__attribute__((constructor)) static void open_gate(void) {
    gate = open(getenv("SYNC_GATE"), O_RDONLY | O_DIRECTORY);
}

static int gated(long call, int file) {
    while (faccessat(gate, "hold", F_OK, 0) == 0 && unlinkat(gate, "pass", 0) != 0) {
        close(openat(gate, "held", O_CREAT | O_WRONLY, 0600));
        usleep(1000);
    }
    if (unlinkat(gate, "fail", 0) == 0) {
        errno = EIO;
        return -1;
    }
    return (int)syscall(call, file);
}

int fdatasync(int file) { return gated(SYS_fdatasync, file); }

int fsync(int file) { return gated(SYS_fsync, file); }
