#pragma once
#include "../config.h"

#define BOTH __host__ __device__

struct Pixel {
    float value;
    BOTH float doubled() const { return 2 * value; }
    void print() const { std::cout << value << std::endl; }
};

template <typename T> struct Weight { static constexpr int value = 1; };
template <> struct Weight<float> { static constexpr int value = 2; };

BOTH inline float4 operator+(float4 a, float4 b) { return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
inline void check(cudaError_t code) { if (code) throw std::runtime_error(cudaGetErrorString(code)); }
