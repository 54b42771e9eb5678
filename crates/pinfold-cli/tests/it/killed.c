// Preloaded, it kills its process as soon as that has made temporary folder number $LAST_FOLDER.

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int mkdir(const char *path, mode_t mode) {
    static int made;
    int outcome = mkdirat(AT_FDCWD, path, mode);
    const char *name = strrchr(path, '/'), *last = getenv("LAST_FOLDER");
    if (last && name && strstr(name, "/pinfold-") && ++made == atoi(last))
        raise(SIGKILL);
    return outcome;
}
