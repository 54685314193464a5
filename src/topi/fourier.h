#pragma once

#include "topi/emitter.h"

/// Fourier transforms, and the windows and filters that go with them. The last axis of a signal holds a real
/// part and, if its extent is 2, an imaginary one.
namespace heddle::topi {

struct Fourier {
  int64_t length = 1;  ///< The signal is cut or padded with zeros to this.
  bool inverse = false;
  bool one_sided = false;  ///< The spectrum has only the bins that a real signal needs.
};

/// Cooley and Tukey's algorithm in f64, with a matrix product for each factor of the length.
Tensor fourier_transform(Emitter& graph, const Tensor& x, int axis, const Fourier& options);

/// From [batch, samples, parts] to [batch, frames, length, parts], each frame multiplied by the window, in
/// f64.
Tensor frames(const Tensor& signal, int64_t length, int64_t step, const OptionalTensor& window);

/// The sum of `coefficients[k] * cos(2 pi k i / period)`: Hann's window, Hamming's or Blackman's.
Tensor cosine_window(DType dtype, const Expr& size, const Expr& period,
                     const std::vector<double>& coefficients);

struct MelBands {
  int64_t count = 1;
  int64_t transform_length = 1;
  int64_t sample_rate = 1;
  double lowest_hertz = 0;
  double highest_hertz = 0;
};

/// [bins, bands]: triangles of height 1, evenly spaced on the mel scale, whose corners lie on whole bins.
Tensor mel_weights(DType dtype, const MelBands& bands);

}  // namespace heddle::topi
