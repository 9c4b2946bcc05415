#include <cufft.h>

#include "check.h"

int main() {
  cufftHandle plan;
  float *signal = upload<float>({1, 0, 2, 1, 0, -1, 3, 0, 1, 1, 1, 1, 0, 0, 0, 5}), *spectrum;
  OK(cudaMalloc(&spectrum, 20 * sizeof(float)));
  auto complex = [](float *values) { return reinterpret_cast<cufftComplex *>(values); };
  OK(cufftPlan1d(&plan, 4, CUFFT_C2C, 2));
  OK(cufftExecC2C(plan, complex(signal), complex(spectrum), CUFFT_FORWARD));
  show("forward", spectrum, 16);
  OK(cufftExecC2C(plan, complex(spectrum), complex(spectrum), CUFFT_INVERSE));
  show("inverse", spectrum, 16);
  OK(cufftPlan2d(&plan, 2, 8, CUFFT_R2C));
  OK(cufftExecR2C(plan, signal, complex(spectrum)));
  show("real", spectrum, 20);
  OK(cufftPlan2d(&plan, 2, 8, CUFFT_C2R));
  OK(cufftExecC2R(plan, complex(spectrum), signal));
  show("real again", signal, 16);
  double *padded = upload<double>({1, 2, 3, 4, 0, 0, 5, 0, 0, 1, 0, 0});
  int length = 4;
  OK(cufftPlanMany(&plan, 1, &length, nullptr, 1, 0, nullptr, 1, 0, CUFFT_D2Z, 2));
  OK(cufftExecD2Z(plan, padded, reinterpret_cast<cufftDoubleComplex *>(padded)));
  show("in place", padded, 12);
  OK(cufftDestroy(plan));
}
