// Included by each switched file. It includes nothing itself, so that a file's feature macros still
// come first, and all of it is static, so that the user's link line needs no change.
#ifndef MUTATE_SWITCH_H
#define MUTATE_SWITCH_H
#pragma GCC system_header

#define MUTATE_TEXT_(x) #x
#define MUTATE_TEXT(x) MUTATE_TEXT_(x)
#define MUTATE_LIBC(name) __asm__(MUTATE_TEXT(__USER_LABEL_PREFIX__) #name)
#ifdef __cplusplus
extern "C" {
#endif
int mutate_open(const char*, int, ...) MUTATE_LIBC(open);
long mutate_pread(int, void*, unsigned long, long) MUTATE_LIBC(pread);
long mutate_write(int, const void*, unsigned long) MUTATE_LIBC(write);
int mutate_close(int) MUTATE_LIBC(close);
#ifdef __cplusplus
}
#endif

// For each unit: 0 until the control file has been read, 1 for the original, else the arm.
static unsigned short mutate_picks[@{units}] __attribute__((unused));

__attribute__((unused, noinline, cold)) static unsigned short mutate_load(unsigned unit) {
    unsigned short chunk[256] = {0};
    unsigned first = unit - unit % 256, index;
    unsigned short pick = __atomic_load_n(&mutate_picks[unit], __ATOMIC_RELAXED);
    int file;
    if (pick) return pick;
    file = mutate_open(@{control}, 0);
    if (mutate_pread(file, chunk, sizeof chunk, first * 2) != (long)sizeof chunk) __builtin_trap();
    mutate_close(file);
    if (!chunk[unit % 256]) {
        char line[11];
        unsigned rest = unit;
        line[10] = '\n';
        for (index = 10; index-- > 0; rest /= 10) line[index] = (char)('0' + rest % 10);
        file = mutate_open(@{trace}, @{append});
        if (mutate_write(file, line, sizeof line) != (long)sizeof line) __builtin_trap();
        mutate_close(file);
        chunk[unit % 256] = 1;
    }
    for (index = 0; index < 256; ++index) {
        if (chunk[index]) __atomic_store_n(&mutate_picks[first + index], chunk[index], __ATOMIC_RELAXED);
    }
    return chunk[unit % 256];
}

// Threads only ever store the same values, so a plain read will do, and is quicker when not optimised.
#ifndef __has_feature
#define MUTATE_HAS(feature) 0
#else
#define MUTATE_HAS(feature) __has_feature(feature)
#endif
#if defined(__SANITIZE_THREAD__) || MUTATE_HAS(thread_sanitizer)
#define MUTATE_PICK(unit) __atomic_load_n(&mutate_picks[unit], __ATOMIC_RELAXED)
#else
#define MUTATE_PICK(unit) mutate_picks[unit]
#endif
#define MUTATE_IS(unit, arm) (MUTATE_PICK(unit) == (arm))
// Another thread may load the unit between the two reads.
#define MUTATE_OFF(unit) (MUTATE_IS(unit, 1) || (MUTATE_PICK(unit) <= 1 && mutate_load(unit) == 1))
#endif
