/* Included by each switched file. It includes nothing itself, so that a file's feature macros still
   come first, and all of it is static, so that the user's link line needs no change. */
#ifndef MUTATE_SWITCH_H
#define MUTATE_SWITCH_H
#pragma GCC system_header

#define MUTATE_TEXT_(x) #x
#define MUTATE_TEXT(x) MUTATE_TEXT_(x)
#define MUTATE_LIBC(name) __asm__(MUTATE_TEXT(__USER_LABEL_PREFIX__) #name)
/* A program with exceptions is sure to be linked with the unwinder, and so is every program on macOS. */
#if defined(__cpp_exceptions) || defined(__APPLE__)
#define MUTATE_UNWINDER
#else
#define MUTATE_UNWINDER __attribute__((weak))
#endif
#ifdef __cplusplus
extern "C" {
#endif
int mutate_open(const char*, int, ...) MUTATE_LIBC(open);
long mutate_pread(int, void*, unsigned long, long) MUTATE_LIBC(pread);
long mutate_write(int, const void*, unsigned long) MUTATE_LIBC(write);
int mutate_close(int) MUTATE_LIBC(close);
/* Apple's linker refuses even a weak reference that nothing defines, as `main` is in a shared library. */
#ifdef __APPLE__
int mutate_is_first_thread(void) MUTATE_LIBC(pthread_main_np);
void* mutate_dlsym(void*, const char*) MUTATE_LIBC(dlsym);
#define MUTATE_IN_OTHER_THREAD (!mutate_is_first_thread())
#define MUTATE_MAIN mutate_dlsym((void*)-2 /* RTLD_DEFAULT */, "main")
#else
int mutate_getpid(void) MUTATE_LIBC(getpid);
int mutate_gettid(void) MUTATE_LIBC(gettid) __attribute__((weak));
int mutate_main(void) MUTATE_LIBC(main) __attribute__((weak));
#define MUTATE_IN_OTHER_THREAD (mutate_gettid && mutate_gettid() != mutate_getpid())
#define MUTATE_MAIN mutate_main
#endif
int mutate_backtrace(int (*)(void*, void*), void*) MUTATE_LIBC(_Unwind_Backtrace) MUTATE_UNWINDER;
unsigned long mutate_function_of(void*) MUTATE_LIBC(_Unwind_GetRegionStart) MUTATE_UNWINDER;
#ifdef __cplusplus
}
#endif

/* For each unit: 0 until the file of switches has been read, 1 for the original, else the arm. */
static unsigned short mutate_picks[@{units}] __attribute__((unused));

/* Adds a line to a file: one number, or two if the second is not zero. */
__attribute__((unused, noinline, cold)) static void mutate_append(const char* path, long first, long second) {
    char line[32];
    int index, file = mutate_open(path, @{append});
    long length = second ? 32 : 11;
    for (index = 10; index-- > 0; first /= 10) line[index] = (char)('0' + first % 10);
    for (index = 31; index-- > 11; second /= 10) line[index] = (char)('0' + second % 10);
    line[10] = ' ';
    line[length - 1] = '\n';
    if (mutate_write(file, line, (unsigned long)length) != length) __builtin_trap();
    mutate_close(file);
}

/* For each counter: its passes, less all that it has been granted, and the sum of those grants. */
static long mutate_passes[@{counters}] __attribute__((unused));
static long mutate_granted[@{counters}] __attribute__((unused));

/* The first grant is the counter's limit. Each later one is reported, and is a sixteenth of all before it. */
__attribute__((unused, noinline, cold)) static void mutate_grant(long counter) {
    long granted = __atomic_load_n(&mutate_granted[counter], __ATOMIC_RELAXED), grant;
    double limit = 0;
    if (!granted) {
        int file = mutate_open(@{limits}, 0);
        if (mutate_pread(file, &limit, sizeof limit, counter * 8) != (long)sizeof limit) __builtin_trap();
        mutate_close(file);
    }
    grant = limit > 0 ? (long)limit : granted / 16 + @{uncounted};
    if (!(limit > 0)) mutate_append(@{overruns}, counter, grant);
    __atomic_store_n(&mutate_granted[counter], granted + grant, __ATOMIC_RELAXED);
    __atomic_store_n(&mutate_passes[counter], @{uncounted} - grant, __ATOMIC_RELAXED);
}

__attribute__((unused)) static int mutate_find_main(void* frame, void* is_found) {
    if (mutate_function_of(frame) == (unsigned long)MUTATE_MAIN) *(int*)is_found = 1;
    return *(int*)is_found;
}

/* Whether this is another thread than the first, or `main` is on the stack. In C, no global is made by running code. */
__attribute__((unused, cold)) static int mutate_has_started(void) {
#ifdef __cplusplus
    int is_found = MUTATE_IN_OTHER_THREAD;
#else
    int is_found = 1;
#endif
    if (!is_found && mutate_backtrace && mutate_function_of) mutate_backtrace(mutate_find_main, &is_found);
    return is_found;
}

__attribute__((unused, noinline, cold)) static unsigned short mutate_load(unsigned unit) {
    unsigned short chunk[256] = {0};
    unsigned first = unit - unit % 256, index;
    unsigned short pick = __atomic_load_n(&mutate_picks[unit], __ATOMIC_RELAXED);
    int file;
    if (pick) return pick;
    file = mutate_open(@{switches}, 0);
    if (mutate_pread(file, chunk, sizeof chunk, first * 2) != (long)sizeof chunk) __builtin_trap();
    mutate_close(file);
    if (!chunk[unit % 256]) {
        mutate_append(@{trace}, unit, !mutate_has_started());
        chunk[unit % 256] = 1;
    }
    for (index = 0; index < 256; ++index) {
        if (chunk[index]) __atomic_store_n(&mutate_picks[first + index], chunk[index], __ATOMIC_RELAXED);
    }
    return chunk[unit % 256];
}

/* Threads only ever store the same picks, and a lost count does no harm. So plain accesses will do, and are quicker
   when not optimised. */
#ifndef __has_feature
#define MUTATE_HAS(feature) 0
#else
#define MUTATE_HAS(feature) __has_feature(feature)
#endif
#if defined(__SANITIZE_THREAD__) || MUTATE_HAS(thread_sanitizer)
#define MUTATE_PICK(unit) __atomic_load_n(&mutate_picks[unit], __ATOMIC_RELAXED)
#define MUTATE_PASS(counter) __atomic_add_fetch(&mutate_passes[counter], 1, __ATOMIC_RELAXED)
#else
#define MUTATE_PASS(counter) ++mutate_passes[counter]
#define MUTATE_PICK(unit) mutate_picks[unit]
#endif
#define MUTATE_COUNT(counter) (MUTATE_PASS(counter) > @{uncounted} ? mutate_grant(counter) : (void)0)
#define MUTATE_IS(unit, arm) (MUTATE_PICK(unit) == (arm))
/* Another thread may load the unit between the two reads. */
#define MUTATE_OFF(unit) (MUTATE_IS(unit, 1) || (MUTATE_PICK(unit) <= 1 && mutate_load(unit) == 1))

/* A constant's name goes to a holder of the function that yields its value. Its copies must have its type, and making
   one must have no side effects. */
#ifdef __cplusplus
#define MUTATE_FITS(type, copy) __is_same(type, __typeof__(copy))
#define MUTATE_CONSTANT static constexpr
#define MUTATE_HOLDER(name) \
    struct mutate_holder_##name { static mutate_type_##name* mutate_value() { return mutate_value_##name(); } }; \
    __attribute__((unused)) static constexpr mutate_holder_##name name = {};
#else
#define MUTATE_FITS(type, copy) __builtin_types_compatible_p(type, __typeof__(copy))
#define MUTATE_CONSTANT static
#define MUTATE_HOLDER(name) \
    __attribute__((unused)) static const struct { mutate_type_##name* (*mutate_value)(void); } name = {mutate_value_##name};
#endif
#define MUTATE_ADDRESS(type, copy) ((void)sizeof(char[MUTATE_FITS(type, copy) ? 1 : -1]), (type*)&copy)
#endif
