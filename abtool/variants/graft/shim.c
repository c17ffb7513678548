/* Sends the host's entry points to the grafted library, by writing a jump over each in memory.
 *
 * It is linked with -z initfirst against the host, so this constructor runs once the host is
 * mapped and before the host's own constructors. plan.h is generated for each graft. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* HOST, LIBRARY, REDIRECTS(X) and TRAPS(X). X takes a name, an offset, and the bytes free there. */
#include "plan.h"

static char fault_file[4096];
static uintptr_t host_base;
static int host_found;

static _Noreturn void fail(const char *format, const char *detail) {
    char cause[1024];
    snprintf(cause, sizeof cause, format, detail);
    dprintf(2, "abtool: the graft failed: %s\n", cause);
    dprintf(open(fault_file, O_WRONLY | O_CREAT | O_APPEND, 0600), "%s\n", cause);
    _exit(3);
}

#define DEFINE_TRAP(name, offset, room)                                                         \
    static void trap_##offset(void) {                                                           \
        fail("the host called %s, which the library lacks. Use a library that is built with "   \
             "the host's options (--cmake-arg), leave this out (--only), or use --host source", \
             name);                                                                             \
    }
TRAPS(DEFINE_TRAP)

static int find_host(struct dl_phdr_info *object, size_t size, void *unused) {
    host_base = object->dlpi_addr;
    return host_found = strcmp(object->dlpi_name, HOST) == 0;
}

static void jump(const char *name, uintptr_t offset, size_t room, void *target) {
    unsigned char code[14] = {0xff, 0x25}; /* jmp *0(%rip), and the address after it */
    size_t size = sizeof code;
    uintptr_t entry = host_base + offset;
    if (!target) fail("the library does not export %s", name);
    memcpy(code + 6, &target, sizeof target);
    if (room < size) { /* jmp rel32, which reaches 2 GiB */
        size = 5;
        intptr_t distance = (uintptr_t)target - (entry + size);
        if (distance != (int32_t)distance)
            fail("%s is too short for a jump as far as the library. Use --host source", name);
        code[0] = 0xe9;
        memcpy(code + 1, &distance, 4);
    }
    uintptr_t page = entry & -(uintptr_t)sysconf(_SC_PAGESIZE);
    size_t length = entry + size - page;
    if (mprotect((void *)page, length, PROT_READ | PROT_WRITE | PROT_EXEC))
        fail("this system does not let a process change its code (%s). Use --host source",
             strerror(errno));
    memcpy((void *)entry, code, size);
    mprotect((void *)page, length, PROT_READ | PROT_EXEC);
}

__attribute__((constructor)) static void graft(void) {
    const char *file = getenv("ABTOOL_GRAFT_FAULT");
    snprintf(fault_file, sizeof fault_file, "%s", file ? file : "");
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    if (!library) fail("%s is not loaded", LIBRARY);
    dl_iterate_phdr(find_host, NULL);
    if (!host_found) fail("%s is not loaded", HOST);
#define REDIRECT(name, offset, room) jump(name, offset, room, dlsym(library, name));
#define TRAP(name, offset, room) jump(name, offset, room, (void *)trap_##offset);
    REDIRECTS(REDIRECT)
    TRAPS(TRAP)
}
