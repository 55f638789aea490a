// Reports samples of the values that pass through it, and calls no code of their types. It follows switch.h in each
// file that has observation points. `docs/runtime.md` has the rules.
#ifndef MUTATE_OBSERVE_H
#define MUTATE_OBSERVE_H
#pragma GCC system_header

#if !defined(__cplusplus) || __cplusplus < 201103L
#define MUTATE_SEE(unit, side, value) value
#define MUTATE_NOTE(unit, side, literal) (void)0
#else
// An operand that has passed through a function is no longer known to be a small constant.
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
extern "C++" {
enum mutate_side { mutate_left, mutate_right, mutate_value };
enum { mutate_few = 16, mutate_many = 2000, mutate_depth = 64 };
struct mutate_scalar { char kind; int size; double number; unsigned char bytes[64]; };

static inline mutate_scalar mutate_bytes(char kind, double number, const void* bytes, unsigned long size) {
    mutate_scalar value = {kind, size < 64 ? (int)size : 64, number, {0}};
    for (int index = 0; index < value.size; ++index) value.bytes[index] = ((const unsigned char*)bytes)[index];
    return value;
}
static inline mutate_scalar mutate_no_number(char kind) { return mutate_bytes(kind, __builtin_nan(""), "", 0); }

// The overload for any other type takes a long as its last argument, so that it is chosen last.
#define MUTATE_NUMBER(type, kind, wide) \
    static inline mutate_scalar mutate_encode(const type* value, int) { \
        wide number = *value; \
        return mutate_bytes(kind, (double)number, &number, 8); \
    }
MUTATE_NUMBER(bool, 'b', long long) MUTATE_NUMBER(char, 'c', long long) MUTATE_NUMBER(signed char, 'i', long long)
MUTATE_NUMBER(short, 'i', long long) MUTATE_NUMBER(int, 'i', long long) MUTATE_NUMBER(long, 'i', long long)
MUTATE_NUMBER(long long, 'i', long long) MUTATE_NUMBER(unsigned char, 'i', long long)
MUTATE_NUMBER(unsigned short, 'i', long long) MUTATE_NUMBER(unsigned, 'i', long long)
MUTATE_NUMBER(unsigned long, 'u', unsigned long long) MUTATE_NUMBER(unsigned long long, 'u', unsigned long long)
MUTATE_NUMBER(float, 'g', double) MUTATE_NUMBER(double, 'f', double)
static inline mutate_scalar mutate_encode(const decltype(nullptr)*, int) { return mutate_no_number('z'); }
static inline mutate_scalar mutate_encode(const volatile void*, long) { return mutate_no_number('o'); }

template <bool, class T> struct mutate_if {};
template <class T> struct mutate_if<true, T> { typedef T type; };
template <class T> struct mutate_is_enum { enum { value = __is_enum(T) }; };
template <class T> struct mutate_is_class { enum { value = __is_class(T) || __is_union(T) }; };
template <class T> struct mutate_is_class<T&> : mutate_is_class<T> {};

template <class T> static mutate_scalar mutate_encode(T* const* pointer, int) {
    unsigned long long address = (unsigned long long)*pointer;
    return address ? mutate_bytes('p', (double)address, &address, 8) : mutate_no_number('z');
}
template <class T> static typename mutate_if<mutate_is_enum<T>::value, mutate_scalar>::type mutate_encode(const T* value, int) {
    const long long number = (long long)*value;
    return mutate_encode(&number, 0);
}
// Only the strings of the standard library are asked for their text.
template <class T> static auto mutate_encode(const T* text, int)
    -> decltype((void)sizeof(typename T::traits_type), (void)(text->data() == ""), (void)text->size(), mutate_scalar()) {
    if (!__builtin_strstr(__PRETTY_FUNCTION__, "T = std::")) return mutate_no_number('o');
    return mutate_bytes('s', __builtin_nan(""), text->data(), text->size());
}

// A point's distinct samples while they are few, and for each order the records of the operands' distance.
struct mutate_point { unsigned long samples[mutate_few + 1]; int known, records; bool has[5]; double nearest[5], farthest[5]; };
// The operands whose partners are being evaluated. Either side may come first.
struct mutate_stack { int size; struct { unsigned unit; int side; mutate_scalar value; } entries[mutate_depth]; };
// These are not static, so that a program has one of each.
inline mutate_point* mutate_points() { static mutate_point points[@{slots} + 2]; return points; }
inline mutate_stack* mutate_waiting() { static __thread mutate_stack stack; return &stack; }

static inline unsigned long mutate_hash(const mutate_scalar& value, unsigned long hash) {
    for (int index = 0; index < value.size; ++index) hash = (hash ^ value.bytes[index]) * 1099511628211u;
    return hash ^ (unsigned long)value.kind;
}

static inline char* mutate_print(char* end, const mutate_scalar& value, char separator) {
    *end++ = value.kind;
    for (int index = 0; index < value.size * 2; ++index) *end++ = "0123456789abcdef"[value.bytes[index / 2] >> (index % 2 ? 0 : 4) & 15];
    *end++ = separator;
    return end;
}

static inline char* mutate_begin_line(char* end, unsigned unit) {
    __builtin_memcpy(end, "value\t0000000000\t", 17);
    for (int index = 15; unit; --index, unit /= 10) end[index] = (char)('0' + unit % 10);
    return end + 17;
}

__attribute__((unused, noinline)) static void mutate_report(unsigned unit, const mutate_scalar& left, const mutate_scalar& right, double gap) {
    mutate_point& point = mutate_points()[MUTATE_PICK(unit)];
    int order = gap < 0 ? 0 : gap == 0 ? 1 : gap > 0 ? 2 : 3 + (mutate_hash(left, 1) == mutate_hash(right, 1));
    gap = order > 2 ? 0 : __builtin_fabs(gap);
    bool is_record = !point.has[order] || gap < point.nearest[order] || gap > point.farthest[order];
    int known = point.known;
    if (!is_record && known > mutate_few) return;
    unsigned long sample = mutate_hash(right, mutate_hash(left, 1));
    for (int index = 0; index < known && !is_record; ++index) if (point.samples[index] == sample) return;
    if (is_record) {
        double slack = ++point.records > mutate_many ? 1.0625 : 1;
        if (!point.has[order] || gap < point.nearest[order]) point.nearest[order] = gap / slack;
        if (!point.has[order] || gap > point.farthest[order]) point.farthest[order] = gap * slack;
        point.has[order] = true;
    }
    char line[320];
    char* end = mutate_print(mutate_print(mutate_begin_line(line, unit), left, ' '), right, '\n');
    if (known <= mutate_few) point.samples[known] = sample, point.known = known + 1;
    if (known == mutate_few) end = mutate_begin_line(end, unit), *end++ = '\n';
    int file = mutate_open(@{trace}, @{append});
    if (mutate_write(file, line, (unsigned long)(end - line)) != end - line) __builtin_trap();
    mutate_close(file);
}

__attribute__((unused, noinline)) static void mutate_take(unsigned unit, int side, const mutate_scalar& value) {
    if (side == mutate_value) return mutate_report(unit, value, mutate_no_number('o'), value.number);
    mutate_stack& stack = *mutate_waiting();
    // An exception may have left operands that will never have a partner.
    for (int index = stack.size; index-- > 0;) {
        if (stack.entries[index].unit != unit || stack.entries[index].side == side) continue;
        const mutate_scalar& left = side == mutate_left ? value : stack.entries[index].value;
        const mutate_scalar& right = side == mutate_left ? stack.entries[index].value : value;
        stack.size = index;
        return mutate_report(unit, left, right, left.number - right.number);
    }
    // The operands of a deep recursion are dropped, and their points are told that they had unknown values.
    if (stack.size == mutate_depth) {
        const mutate_scalar unknown = mutate_no_number('o');
        while (stack.size > 0) mutate_report(stack.entries[--stack.size].unit, unknown, unknown, unknown.number);
    }
    stack.entries[stack.size].unit = unit;
    stack.entries[stack.size].side = side;
    stack.entries[stack.size++].value = value;
}

// A scalar is passed by value, since a bit-field has no address and a static constant may have none.
template <class T> static typename mutate_if<!mutate_is_class<T>::value, T>::type mutate_see(unsigned unit, int side, T value) {
    if (!MUTATE_OFF(unit)) mutate_take(unit, side, mutate_encode(&value, 0));
    return value;
}
template <class T> static typename mutate_if<mutate_is_class<T>::value, T&&>::type mutate_see(unsigned unit, int side, T&& value) {
    if (!MUTATE_OFF(unit)) mutate_take(unit, side, mutate_encode(__builtin_addressof(value), 0));
    return static_cast<T&&>(value);
}
template <class T> static void mutate_note(unsigned unit, int side, T literal) { (mutate_see)(unit, side, literal); }
static inline void mutate_note(unsigned unit, int side, const char* text) {
    if (!MUTATE_OFF(unit)) mutate_take(unit, side, mutate_bytes('s', __builtin_nan(""), text, __builtin_strlen(text)));
}
}
#define MUTATE_SEE(unit, side, value) (mutate_see)(unit, side, value)
#define MUTATE_NOTE(unit, side, literal) (mutate_note)(unit, side, literal)
#endif
#endif
