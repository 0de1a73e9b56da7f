// An IEEE half, for the elements of tensors. Convert it to float for arithmetic.
#pragma once

#include <cmath>
#include <cstdint>

namespace phi {
namespace dtype {

struct float16 {
  uint16_t x;

  float16() = default;

  // Rounds to the nearest, and ties to even.
  explicit float16(float value) {
    const float size = std::fabs(value), overflow = 65520, least_normal = 1.0f / (1 << 14);
    if (std::isnan(value)) {
      x = 0x7e00;
    } else if (size >= overflow) {
      x = 0x7c00;
    } else {
      // The leading 1 of the fraction, and any carry from rounding, add to the exponent.
      int exponent = size < least_normal ? -14 : std::ilogb(size);
      x = static_cast<uint16_t>(((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent)));
    }
    if (std::signbit(value)) x |= 0x8000;
  }

  operator float() const {
    const int exponent = x >> 10 & 31;
    const float fraction = x & 1023;
    float size = exponent ? std::ldexp(fraction + 1024, exponent - 25) : std::ldexp(fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return x & 0x8000 ? -size : size;
  }
};

}  // namespace dtype
}  // namespace phi
