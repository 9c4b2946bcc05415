// Kernels that share variables.
__device__ int counter = 10;
__device__ int history[4];
__device__ const int *latest;
__constant__ int step;
namespace left { __constant__ int bias; }
namespace right { __constant__ int bias; }

__device__ int next_ticket() {
    static int tickets;
    return ++tickets;
}

__global__ void advance() { latest = &(history[next_ticket() % 4] = counter += step); }
__global__ void advance(int by) { counter += by + left::bias; }
__global__ void report(int *out) { out[0] = counter + right::bias, out[1] = *latest, out[2] = next_ticket(); }
__global__ void overwrite(int *out) { out[0] = threadIdx.x * step; }
__global__ void overwrite(float *out) { out[0] = threadIdx.x * step; }
