/* Preloaded into a broker, so that each sync ends DELAY_US later than the disk's own. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

#ifndef DELAY_US
#define DELAY_US 5000
#endif

static int slowly(long call, int file) {
    usleep(DELAY_US);
    return (int)syscall(call, file);
}

int fdatasync(int file) { return slowly(SYS_fdatasync, file); }

int fsync(int file) { return slowly(SYS_fsync, file); }
