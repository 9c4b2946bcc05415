// Kernels that take structs, vectors and halves by value, and write out what they were given.
#include <cuComplex.h>
#include <cuda_fp16.h>
#include <thrust/complex.h>

enum Band : short { RED = -2, BLUE = 7 };
struct Padded { unsigned char flag; double level; short count; bool on; Band band; char letter; };
#pragma pack(push, 1)
struct Packed { unsigned char kind; float gain; unsigned short rows; };
#pragma pack(pop)

__global__ void padded(double *out, signed char before, Padded a, Packed b, short after) {
    double all[] = {double(before), double(a.flag), a.level, double(a.count), double(a.on), double(a.band),
                    double(a.letter), double(b.kind), b.gain, double(b.rows), double(after)};
    for (int i = 0; i < 11; ++i) out[i] = all[i];
}

enum class Level : unsigned char { LOW = 1, HIGH = 200 };
enum class Step : signed char { BACK = -100, ON = 100 };
__global__ void enums(int *out, Level level, Step step) { out[0] = int(level), out[1] = int(step); }

// After one pointer, these lie at odd multiples of 8 bytes, though C aligns them to 16.
__global__ void vectors(double *out, float4 a, double2 b, uchar3 c, dim3 d) {
    double all[] = {a.x, a.y, a.z, a.w, b.x, b.y, double(c.x), double(c.z), double(d.y)};
    for (int i = 0; i < 9; ++i) out[i] = all[i];
}

struct Tinted { half weight; half2 pair; };
__global__ void halves(float *out, half a, Tinted b) {
    out[0] = a, out[1] = b.weight, out[2] = __low2float(b.pair), out[3] = __high2float(b.pair);
}

struct Size { int rows, columns; };
class Image : public Size {
    float *pixels;
    const int *mask;

  public:
    Image(int rows, int columns);
    __device__ float &at(int row, int column) const { return pixels[row * columns + column]; }
    __device__ bool is_masked(int row) const { return mask && mask[row]; }
};
struct Filter { float4 rows[2]; int taps[2][3]; union { struct { float gain, offset; }; float both[2]; }; };
struct Negate { __device__ float operator()(float x) const { return -x; } };

__global__ void nested(Image image, Negate negate, Filter filter) {
    int row = threadIdx.y, column = threadIdx.x;
    float4 chosen = filter.rows[row];
    float value = filter.taps[row][column] * filter.gain + filter.both[1] + chosen.x * chosen.w + chosen.y * chosen.z;
    image.at(row, column) = image.is_masked(row) ? negate(value) : value;
}

// A struct this large is indexed where it lies among the arguments, and is not copied first.
struct Table { int4 rows[64]; };
__global__ void look_up(int4 *out, Table table) { *out = table.rows[out->x]; }

__global__ void complexes(thrust::complex<double> *out, thrust::complex<double> a, cuComplex b) {
    out[0] = a * thrust::complex<float>(b.x, b.y);
    out[1] = thrust::sqrt(thrust::conj(a) * a) + thrust::exp(a - a);
}
