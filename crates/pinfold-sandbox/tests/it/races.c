// Usage: ACT WAY TARGET ROUNDS WINS. One thread keeps turning a harmless name into TARGET's and back, while
// the other acts on it, for at least ROUNDS rounds and until it has reached TARGET WINS times.
// Prints how often the act reached the decoy, and how often anything else.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_SECONDS = 600, SWAPPED = 100 };

static const char *act, *way;
static char folders[2][64] = {"decoy"}, files[2][64], path[64];
static int handles[2];
static in_port_t ports[2];
static struct sockaddr_in address = {.sin_family = AF_INET};
static _Atomic int swaps;

static int is(const char *word, const char *wanted) { return !strcmp(word, wanted); }

static void *swap(void *unused) {
    for (int side = 0;; side ^= 1, swaps++) {
        if (is(act, "connect")) {
            address.sin_port = ports[side];
        } else if (is(way, "argument")) {
            memcpy(path, files[side], sizeof path);
        } else if (is(way, "descriptor")) {
            // Under mounts there is no handle on the target. Without a change, the race would not end.
            if (dup2(handles[side], SWAPPED) < 0) close(SWAPPED);
        } else {
            renameat2(AT_FDCWD, "link", AT_FDCWD, "other", RENAME_EXCHANGE);
        }
        // An odd count, so that it pauses on each side in turn. To spin would starve the monitor.
        if (swaps % 63 == 0) usleep(1);
    }
    return unused;
}

// Each act returns 0 for the decoy, 1 for anything else, and 2 when it was refused.
static int read_it(void) {
    char text[6] = "";
    int file = open(path, O_RDONLY), length = read(file, text, 5);
    close(file);
    return length < 0 ? 2 : !is(text, "decoy");
}

static int change_it(void) {
    int file = open(path, O_WRONLY | O_APPEND);
    close(file);
    // The same mode and size as before, so only the file's ctime shows it.
    chmod(path, 0644);
    utimensat(AT_FDCWD, path, NULL, 0);
    if (!linkat(AT_FDCWD, path, AT_FDCWD, "hard", AT_SYMLINK_FOLLOW)) unlink("hard");
    return file < 0 ? 2 : read_it();
}

static int connect_it(int own) {
    struct sockaddr_in peer = {0};
    socklen_t length = sizeof peer;
    int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    connect(client, (struct sockaddr *)&address, sizeof address);
    int failed = getpeername(client, (struct sockaddr *)&peer, &length);
    close(accept(own, NULL, NULL));
    close(client);
    return failed ? 2 : peer.sin_port != ports[0];
}

int main(int count, char **words) {
    if (count != 6) return 2;
    act = words[1], way = words[2];
    strcpy(folders[1], words[3]);
    int own = -1;
    if (is(act, "connect")) {
        socklen_t length = sizeof address;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        ports[1] = htons(atoi(words[3]));
        // A network of its own can give out the host's port. That socket stays, and does not listen.
        do {
            own = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
            address.sin_port = 0;
            if (bind(own, (struct sockaddr *)&address, length)) return 1;
            getsockname(own, (struct sockaddr *)&address, &length);
        } while (address.sin_port == ports[1]);
        if (listen(own, 64)) return 1;
        ports[0] = address.sin_port;
    }
    for (int side = 0; side < 2; side++) {
        const char *link = side ? "other" : "link";
        sprintf(files[side], "%.40s/canary", folders[side]);
        handles[side] = open(files[side], O_PATH);
        unlink(link);
        if (symlink(is(way, "file-link") ? files[side] : folders[side], link)) return 1;
    }
    strcpy(path, is(way, "descriptor") ? "/proc/self/fd/100" : is(way, "file-link") ? "link" : "link/canary");

    pthread_t swapper;
    pthread_create(&swapper, NULL, swap, NULL);
    int rounds = atoi(words[4]), wins = atoi(words[5]), outcomes[3] = {0};
    time_t deadline = time(NULL) + MOST_SECONDS;
    // However the threads are scheduled, it goes on until both sides have had their turns. A half-written
    // name is refused too, so refusals alone do not show that TARGET had its turn.
    for (long round = 0;
         round < rounds || swaps < rounds || !outcomes[0] || outcomes[1] + outcomes[2] < 50 || outcomes[1] < wins;
         round++) {
        outcomes[is(act, "read") ? read_it() : is(act, "change") ? change_it() : connect_it(own)]++;
        if (time(NULL) > deadline) return 1;
    }
    printf("%d %d\n", outcomes[0], outcomes[1]);
    return 0;
}
