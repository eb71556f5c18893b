/* Preloaded into an unchanged application, this plants the faults in PLANT: "cause:victim:strength:start_ms,...".
 * Strength is the percentage that a fault adds to the victim's time; sharing a CPU lasts 15 ms for each.
 * Every rank is bound to a CPU of its own, and leaves that CPU's mean speed in the file speed.RANK. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { PERIOD_US = 4000, MAX_RANGES = 256 };
static struct { char cause[32]; int strength; double start; } faults[2];
static struct { size_t from, to; } own_code[MAX_RANGES];
static int rank, fault_count, range_count, file, schedstat, cpus[2];
static double speeds, readings;

static double now(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

/* A clock that stands while the thread waits for a CPU, so that a thief takes the place of no write. */
static double unhindered_ms(void)
{
    char line[80] = "", *waited;
    pread(schedstat, line, sizeof line - 1, 0);
    strtoull(line, &waited, 10);
    return now(CLOCK_MONOTONIC) - strtoull(waited, NULL, 10) / 1e6;
}

static void planted_writes(double ms)
{
    static char block[4096];
    for (double end = unhindered_ms() + ms; unhindered_ms() < end && pwrite(file, block, sizeof block, 0) > 0;)
        fdatasync(file);
}

static void bind_to(int nth)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[nth], &set);
    sched_setaffinity(0, sizeof set, &set);
}

__attribute__((noipa)) static void planted_work(double ms)
{
    for (double end = now(CLOCK_THREAD_CPUTIME_ID) + ms; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 20000; i++)
            ;
}

/* A virtual CPU is a third slower while another guest has the other thread of its core. This takes about 10 us. */
static void read_speed(void)
{
    static volatile float cells[1024];
    double best = 0;
    for (int attempt = 0; attempt < 3; attempt++) {
        double start = now(CLOCK_MONOTONIC);
        for (int i = 0; i < 4096; i++)
            cells[i % 1024] = cells[i % 1024] / 2 + 1;
        double speed = 1 / (now(CLOCK_MONOTONIC) - start);
        best = speed > best ? speed : best;
    }
    speeds += best;
    readings++;
}

__attribute__((destructor)) static void leave_speed(void)
{
    FILE *out = readings ? fopen(rank ? "speed.1" : "speed.0", "w") : NULL;
    if (out) {
        fprintf(out, "%f", speeds / readings);
        fclose(out);
    }
}

/* Work and writes are planted in the application's own code, not in the libraries that it waits in. */
static int note_own_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    const char *others[] = {"mpi", "open-", "libuc", "tracecap", "vdso", "libc.so", "libevent", "plant"};
    const char *name = strrchr(object->dlpi_name, '/') ?: object->dlpi_name;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (strstr(name, others[i]) && !strstr(name, "gromacs"))
            return 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_flags & PF_X && range_count < MAX_RANGES) {
            own_code[range_count].from = object->dlpi_addr + part->p_vaddr;
            own_code[range_count++].to = object->dlpi_addr + part->p_vaddr + part->p_memsz;
        }
    return 0;
}

static void interrupt(int signal, siginfo_t *info, void *context)
{
    static double left_at_ms;
    size_t at = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    int is_own = 0;
    for (int i = 0; i < range_count; i++)
        is_own |= at >= own_code[i].from && at < own_code[i].to;
    /* By the work done and not by the clock, or a thief would add to the fault beside it. */
    double worked_ms = now(CLOCK_THREAD_CPUTIME_ID) - left_at_ms;
    read_speed();
    for (int i = 0; i < fault_count; i++) {
        double ms = faults[i].strength * worked_ms / 100;
        if (now(CLOCK_MONOTONIC) < faults[i].start || left_at_ms == 0)
            continue;
        if (!strcmp(faults[i].cause, "oversubscription"))
            bind_to(now(CLOCK_MONOTONIC) < faults[i].start + 15 * faults[i].strength ? 1 - rank : rank);
        if (is_own && !strcmp(faults[i].cause, "load-imbalance"))
            planted_work(ms);
        if (is_own && !strcmp(faults[i].cause, "io-wait"))
            planted_writes(ms);
    }
    left_at_ms = now(CLOCK_THREAD_CPUTIME_ID);
    timer_t *timer = info->si_value.sival_ptr;
    timer_settime(*timer, 0, &(struct itimerspec){.it_value.tv_nsec = PERIOD_US * 1000}, NULL);
}

static void steal(int strength, int start_ms)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "thief");
    for (usleep(start_ms * 1000);; usleep(PERIOD_US / 4))
        planted_work(strength * PERIOD_US / 1e5);
}

__attribute__((constructor)) static void plant(void)
{
    static timer_t timer;
    const char *named = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK");
    cpu_set_t given;
    sched_getaffinity(getppid(), sizeof given, &given);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &given))
            cpus[found++] = cpu;
    int victim, start_ms;
    rank = atoi(named);
    bind_to(rank);
    for (char *fault = strtok(strdup(getenv("PLANT")), ","); fault; fault = strtok(NULL, ",")) {
        if (sscanf(fault, "%31[^:]:%d:%d:%d", faults[fault_count].cause, &victim, &faults[fault_count].strength, &start_ms) != 4 || victim != rank)
            continue;
        if (!strcmp(faults[fault_count].cause, "cpu-contention") && fork() == 0)
            steal(faults[fault_count].strength, start_ms);
        faults[fault_count++].start = now(CLOCK_MONOTONIC) + start_ms;
    }
    file = open("planted.dat", O_CREAT | O_WRONLY, 0600);
    schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    dl_iterate_phdr(note_own_code, NULL);
    sigaction(SIGRTMIN + 3, &(struct sigaction){.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN + 3, .sigev_value.sival_ptr = &timer};
    event._sigev_un._tid = gettid();
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 400000000}, NULL);
}
