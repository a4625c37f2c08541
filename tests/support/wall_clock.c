/* Preloaded into a Redis, this shifts its wall clock by the microseconds in ./clock-offset, which a
 * test changes while Redis runs. Only system calls are used, as Redis's allocator may not be ready. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile long long *offset_us;

__attribute__((constructor)) static void map_offset(void) {
    int file = open("clock-offset", O_RDONLY);
    void *mapped = mmap(NULL, sizeof(long long), PROT_READ, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) _exit(70);
    close(file);
    offset_us = mapped;
}

int gettimeofday(struct timeval *restrict out, void *restrict zone) {
    struct timespec now;
    (void)zone;
    clock_gettime(CLOCK_REALTIME, &now);
    long long shifted = now.tv_sec * 1000000LL + now.tv_nsec / 1000 + (offset_us ? *offset_us : 0);
    out->tv_sec = shifted / 1000000;
    out->tv_usec = shifted % 1000000;
    return 0;
}
