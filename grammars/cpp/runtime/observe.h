/* Reports samples of the values that pass through it, and calls no code of their types. It follows switch.h in each
   file that has observation points. `docs/runtime.md` has the rules. The first part is both C89 and C++. */
#ifndef MUTATE_OBSERVE_H
#define MUTATE_OBSERVE_H
#pragma GCC system_header

#ifdef __cplusplus
typedef bool mutate_bool;
#define MUTATE_ONE_IN_PROGRAM inline
#else
typedef _Bool mutate_bool;
#define MUTATE_ONE_IN_PROGRAM __attribute__((weak))
#endif

#if defined(__cplusplus) && __cplusplus < 201103L
#define MUTATE_SEE(unit, side, value) value
#define MUTATE_SEE_LITERAL(unit, side, literal) (void)0
#else
/* An operand that has passed through a function is no longer known to be a small constant. */
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#ifdef __cplusplus
extern "C++" {
#endif
enum mutate_side { mutate_left, mutate_right, mutate_value };
enum { mutate_few = 16, mutate_many = 2000, mutate_depth = 64 };
typedef struct mutate_scalar { char kind; int size; double number; unsigned char bytes[64]; } mutate_scalar;

static __inline__ mutate_scalar mutate_bytes(char kind, double number, const void* bytes, unsigned long size) {
    mutate_scalar value = {kind, size < 64 ? (int)size : 64, number, {0}};
    __builtin_memcpy(value.bytes, bytes, (unsigned long)value.size);
    return value;
}
static __inline__ mutate_scalar mutate_no_number(char kind) { return mutate_bytes(kind, __builtin_nan(""), "", 0); }
static __inline__ mutate_scalar mutate_address(unsigned long long address) {
    return address ? mutate_bytes('p', (double)address, &address, 8) : mutate_no_number('z');
}

/* A point's distinct samples while they are few, and for each order the records of the operands' distance. */
typedef struct mutate_point { unsigned long samples[mutate_few + 1]; int known, records; char has[5]; double nearest[5], farthest[5]; } mutate_point;
/* The operands whose partners are being evaluated. Either side may come first. */
typedef struct mutate_stack { int size; struct { unsigned unit; int side; mutate_scalar value; } entries[mutate_depth]; } mutate_stack;
MUTATE_ONE_IN_PROGRAM mutate_point* mutate_points(void) { static mutate_point points[@{slots} + 2]; return points; }
MUTATE_ONE_IN_PROGRAM mutate_stack* mutate_waiting(void) { static __thread mutate_stack stack; return &stack; }

static __inline__ unsigned long mutate_hash(const mutate_scalar* value, unsigned long hash) {
    int index;
    for (index = 0; index < value->size; ++index) hash = (hash ^ value->bytes[index]) * 1099511628211u;
    return hash ^ (unsigned long)value->kind;
}

static __inline__ char* mutate_print(char* end, const mutate_scalar* value, char separator) {
    int index;
    *end++ = value->kind;
    for (index = 0; index < value->size * 2; ++index) *end++ = "0123456789abcdef"[value->bytes[index / 2] >> (index % 2 ? 0 : 4) & 15];
    *end++ = separator;
    return end;
}

static __inline__ char* mutate_begin_line(char* end, unsigned unit) {
    int index;
    __builtin_memcpy(end, "value\t0000000000\t", 17);
    for (index = 15; unit; --index, unit /= 10) end[index] = (char)('0' + unit % 10);
    return end + 17;
}

__attribute__((unused, noinline)) static void mutate_report(unsigned unit, const mutate_scalar* left, const mutate_scalar* right, double gap) {
    mutate_point* point = &mutate_points()[MUTATE_PICK(unit)];
    int order = gap < 0 ? 0 : gap == 0 ? 1 : gap > 0 ? 2 : 3 + (mutate_hash(left, 1) == mutate_hash(right, 1));
    int known = point->known, is_record, index, file;
    unsigned long sample;
    char line[320], *end;
    gap = order > 2 ? 0 : __builtin_fabs(gap);
    is_record = !point->has[order] || gap < point->nearest[order] || gap > point->farthest[order];
    if (!is_record && known > mutate_few) return;
    sample = mutate_hash(right, mutate_hash(left, 1));
    for (index = 0; index < known && !is_record; ++index) if (point->samples[index] == sample) return;
    if (is_record) {
        double slack = ++point->records > mutate_many ? 1.0625 : 1;
        if (!point->has[order] || gap < point->nearest[order]) point->nearest[order] = gap / slack;
        if (!point->has[order] || gap > point->farthest[order]) point->farthest[order] = gap * slack;
        point->has[order] = 1;
    }
    end = mutate_print(mutate_print(mutate_begin_line(line, unit), left, ' '), right, '\n');
    if (known <= mutate_few) point->samples[known] = sample, point->known = known + 1;
    if (known == mutate_few) end = mutate_begin_line(end, unit), *end++ = '\n';
    file = mutate_open(@{trace}, @{append});
    if (mutate_write(file, line, (unsigned long)(end - line)) != end - line) __builtin_trap();
    mutate_close(file);
}

__attribute__((unused, noinline)) static void mutate_take(unsigned unit, int side, mutate_scalar value) {
    const mutate_scalar unknown = mutate_no_number('o');
    mutate_stack* stack = mutate_waiting();
    int index;
    if (side == mutate_value) {
        mutate_report(unit, &value, &unknown, value.number);
        return;
    }
    /* An exception may have left operands that will never have a partner. */
    for (index = stack->size; index-- > 0;) {
        const mutate_scalar* left = side == mutate_left ? &value : &stack->entries[index].value;
        const mutate_scalar* right = side == mutate_left ? &stack->entries[index].value : &value;
        if (stack->entries[index].unit != unit || stack->entries[index].side == side) continue;
        stack->size = index;
        mutate_report(unit, left, right, left->number - right->number);
        return;
    }
    /* The operands of a deep recursion are dropped, and their points are told that they had unknown values. */
    if (stack->size == mutate_depth) {
        while (stack->size > 0) mutate_report(stack->entries[--stack->size].unit, &unknown, &unknown, unknown.number);
    }
    stack->entries[stack->size].unit = unit;
    stack->entries[stack->size].side = side;
    stack->entries[stack->size++].value = value;
}

#ifndef __cplusplus
/* C has no overloads, so the compiler's class of the type chooses: 1 to 4 are integers, 5 pointers and 8 floats. */
#define MUTATE_IF_CLASS(value, first, last) \
    __builtin_choose_expr(__builtin_classify_type(value) >= first && __builtin_classify_type(value) <= last, value, 0)
#define MUTATE_HAS_TYPE(value, type) __builtin_types_compatible_p(__typeof__(value), type)
#define MUTATE_KIND(value) \
    (__builtin_classify_type(value) == 5 ? 'p' : __builtin_classify_type(value) > 5 && __builtin_classify_type(value) != 8 ? 'o' \
     : MUTATE_HAS_TYPE(value, float) ? 'g' : __builtin_classify_type(value) == 8 ? 'f' : MUTATE_HAS_TYPE(value, _Bool) ? 'b' \
     : MUTATE_HAS_TYPE(value, char) ? 'c' : MUTATE_HAS_TYPE(value, unsigned long) || MUTATE_HAS_TYPE(value, unsigned long long) ? 'u' : 'i')
static __inline__ mutate_scalar mutate_encode(char kind, unsigned long long whole, double fraction) {
    if (kind == 'p') return mutate_address(whole);
    if (kind == 'o') return mutate_no_number(kind);
    if (kind == 'f' || kind == 'g') return mutate_bytes(kind, fraction, &fraction, 8);
    return mutate_bytes(kind, kind == 'u' ? (double)whole : (double)(long long)whole, &whole, 8);
}
/* The comma lets a bit-field or an array initialise the variable. */
#define MUTATE_SEE_AS(name, unit, side, value) __extension__({ \
    __auto_type name = ((void)0, value); \
    if (!MUTATE_OFF(unit)) { \
        mutate_take(unit, side, mutate_encode(MUTATE_KIND(name), (unsigned long long)MUTATE_IF_CLASS(name, 1, 5), (double)MUTATE_IF_CLASS(name, 8, 8))); \
    } \
    name; \
})
#define MUTATE_SEE(unit, side, value) MUTATE_SEE_AS(side##unit, unit, side, value)
#define MUTATE_SEE_LITERAL(unit, side, literal) (void)MUTATE_SEE(unit, side, literal)
#else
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

template <class T> static mutate_scalar mutate_encode(T* const* pointer, int) { return mutate_address((unsigned long long)*pointer); }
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

// A scalar is passed by value, since a bit-field has no address and a static constant may have none.
template <class T> static typename mutate_if<!mutate_is_class<T>::value, T>::type mutate_see(unsigned unit, int side, T value) {
    if (!MUTATE_OFF(unit)) mutate_take(unit, side, mutate_encode(&value, 0));
    return value;
}
template <class T> static typename mutate_if<mutate_is_class<T>::value, T&&>::type mutate_see(unsigned unit, int side, T&& value) {
    if (!MUTATE_OFF(unit)) mutate_take(unit, side, mutate_encode(__builtin_addressof(value), 0));
    return static_cast<T&&>(value);
}
template <class T> static void mutate_see_literal(unsigned unit, int side, T literal) { (mutate_see)(unit, side, literal); }
static inline void mutate_see_literal(unsigned unit, int side, const char* text) {
    if (!MUTATE_OFF(unit)) mutate_take(unit, side, mutate_bytes('s', __builtin_nan(""), text, __builtin_strlen(text)));
}
}
#define MUTATE_SEE(unit, side, value) (mutate_see)(unit, side, value)
#define MUTATE_SEE_LITERAL(unit, side, literal) (mutate_see_literal)(unit, side, literal)
#endif
#endif
#endif
