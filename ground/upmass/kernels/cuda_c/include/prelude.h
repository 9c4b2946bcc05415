// Included before every CUDA C module. It has what device code takes from the C library's headers, which
// NVRTC lacks.

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t, uchar, u_char;
typedef unsigned short uint16_t, ushort, u_short;
typedef unsigned int uint32_t, uint, u_int;
typedef unsigned long ulong;
typedef ptrdiff_t ssize_t, off_t;
// As NVIDIA's <cuda/std/cstdint> has them, which may declare them again.
typedef long long int64_t, int_fast64_t, intptr_t, intmax_t;
typedef unsigned long long uint64_t, uint_fast64_t, uintptr_t, uintmax_t;
typedef int8_t int_fast8_t, int_least8_t;
typedef int16_t int_fast16_t, int_least16_t;
typedef int32_t int_fast32_t, int_least32_t;
typedef uint8_t uint_fast8_t, uint_least8_t, u_int8_t;
typedef uint16_t uint_fast16_t, uint_least16_t, u_int16_t;
typedef uint32_t uint_fast32_t, uint_least32_t, u_int32_t;

#define register  // C++17 has dropped it
#define CUDART_VERSION 12040
#define CUDA_VERSION 12040

#define __CHAR_UNSIGNED__ 1
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN 0
#define CHAR_MAX UCHAR_MAX
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LONG_MAX ((long)(~0UL >> 1))
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX (~0UL)
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX (~0ULL)
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define SIZE_MAX ULLONG_MAX
#define INT8_C(value) value
#define UINT8_C(value) value
#define INT16_C(value) value
#define UINT16_C(value) value
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) ((int64_t)value##LL)
#define UINT64_C(value) ((uint64_t)value##ULL)
#define RAND_MAX INT_MAX

#define FLT_RADIX 2
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define DBL_DIG 15
#define DBL_MANT_DIG 53
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define FLT_EPSILON 0x1p-23f
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define MAXFLOAT FLT_MAX
#define DBL_EPSILON 0x1p-52
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define INFINITY __INFINITY__
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define HUGE_VALL HUGE_VAL
#define NAN __NAN__

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
// What the GPU's ilogb returns for 0 and for NaN.
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MIN
#define MATH_ERRNO 1
#define MATH_ERREXCEPT 2
#define math_errhandling 0

// These are macros in C, and functions in C++. As templates, they give way to a module's own.
template <class T> __device__ int fpclassify(T x) {
    double smallest_normal = sizeof(T) == sizeof(float) ? FLT_MIN : DBL_MIN;
    if (x != x) return FP_NAN;
    if (x == 0) return FP_ZERO;
    if (x == INFINITY || x == -INFINITY) return FP_INFINITE;
    return x < T(smallest_normal) && x > -T(smallest_normal) ? FP_SUBNORMAL : FP_NORMAL;
}
template <class T> __device__ bool isnormal(T x) { return fpclassify(x) == FP_NORMAL; }
template <class A, class B> __device__ bool isgreater(A a, B b) { return a > b; }
template <class A, class B> __device__ bool isgreaterequal(A a, B b) { return a >= b; }
template <class A, class B> __device__ bool isless(A a, B b) { return a < b; }
template <class A, class B> __device__ bool islessequal(A a, B b) { return a <= b; }
template <class A, class B> __device__ bool islessgreater(A a, B b) { return a < b || a > b; }
template <class A, class B> __device__ bool isunordered(A a, B b) { return a != a || b != b; }

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

// CUDA 10.0 has these, and 12 has dropped them. As templates, they give way to a module's own.
template <class = void> __device__ float saturate(float x) { return __saturatef(x); }
template <class = void> __device__ int mul24(int a, int b) { return __mul24(a, b); }
template <class = void> __device__ unsigned umul24(unsigned a, unsigned b) { return __umul24(a, b); }
template <class = void> __device__ int float_as_int(float x) { return __float_as_int(x); }
template <class = void> __device__ float int_as_float(int x) { return __int_as_float(x); }

// On Linux, int64_t is long and uint64_t is size_t, so real code mixes them.
#define UPMASS_MIXED(Result, A, B) \
    template <class = void> __device__ Result min(A a, B b) { return a < b ? a : b; } \
    template <class = void> __device__ Result max(A a, B b) { return a < b ? b : a; }
UPMASS_MIXED(int64_t, int64_t, long)
UPMASS_MIXED(int64_t, long, int64_t)
UPMASS_MIXED(uint64_t, uint64_t, unsigned long)
UPMASS_MIXED(uint64_t, unsigned long, uint64_t)

namespace cuda {
namespace std {}
}

namespace std {
using namespace ::cuda::std;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t, ::printf, ::memcpy, ::memset;
using ::abs, ::fabs, ::min, ::max, ::fmin, ::fmax, ::fmod, ::fma, ::copysign, ::isnan, ::isinf, ::isfinite;
using ::floor, ::ceil, ::trunc, ::round, ::lround, ::rint, ::lrint, ::sqrt, ::cbrt, ::hypot, ::pow;
using ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::ldexp, ::frexp, ::erf, ::erfc;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh;
using ::signbit, ::nearbyint, ::fabsf, ::fminf, ::fmaxf, ::fmodf, ::floorf, ::ceilf, ::roundf, ::sqrtf, ::powf;
using ::expf, ::logf, ::log10f, ::sinf, ::cosf, ::tanf, ::atanf, ::atan2f, ::tanhf;
using ::asinh, ::acosh, ::atanh, ::modf, ::remainder, ::fdim, ::nextafter, ::ilogb, ::logb, ::scalbn;
using ::llround, ::llrint, ::lgamma, ::tgamma, ::fpclassify, ::isnormal, ::isunordered;
using ::isgreater, ::isgreaterequal, ::isless, ::islessequal, ::islessgreater;
}

namespace upmass {

// Picks a kernel out from the functions of its name that return something, such as CUDA's own `norm`.
template <class... Each> auto kernel(void (*function)(Each...)) -> decltype(function);

// A kernel that a macro defines has no debug data, so we read its parameters from an instance of this.
template <class... Each> __global__ void with_parameters(Each... each) {}

// The compound literal `(T){1, 2}` is compiled as `upmass::Literal<T>{1, 2}`.
template <class T> using Literal = T;

}  // namespace upmass
