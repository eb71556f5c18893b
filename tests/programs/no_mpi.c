/* Stands for a rank that the probe cannot enter: computes, and waits for a lock that its child holds. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) static void crunch(void)
{
    for (volatile double x = 0; clock() < CLOCKS_PER_SEC / 2;)
        for (int i = 0; i < 1000000; i++)
            x += 1;
}

int main(void)
{
    if (!fork())
        execlp("flock", "flock", "the.lock", "sleep", "2", NULL);
    crunch();
    flock(open("the.lock", O_RDWR), LOCK_EX);
    puts("finished");
}
