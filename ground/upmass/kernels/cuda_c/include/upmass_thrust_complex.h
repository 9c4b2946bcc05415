// Takes the place of <thrust/complex.h>, and lets NVRTC compile that header, which was written for nvcc.
// nvrtc.py supplies the standard headers that it includes.
#pragma once
#include <thrust/detail/config.h>

// Thrust uses these only to print a number, and to copy arrays on the host.
namespace std {
template <class Character, class Traits> class basic_ostream;
template <class Character, class Traits> class basic_istream;
}
THRUST_NAMESPACE_BEGIN
template <class T> struct proclaim_trivially_relocatable;
THRUST_NAMESPACE_END

// NVRTC refuses a function that is for the host alone, even if nothing calls it.
#pragma push_macro("__host__")
#undef __host__
#define __host__
#include <thrust/complex.h>
#pragma pop_macro("__host__")
