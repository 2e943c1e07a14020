// The formulas of kernels/math/recipe.h on vectors. Stages run to the end of a whole vector, inside the chunk's arrays.
#include "kernels/cpu/render/render.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/render/taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/render/render.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace yolamp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using Vector = hn::Vec<Floats>;

struct alignas(64) Planes {
  float r[kRenderChunk], g[kRenderChunk], b[kRenderChunk];
};

struct alignas(64) Scratch {
  Taps taps;
  float across[kRenderChunk], down[kRenderChunk];
  Planes scenes[2];
  uint8_t packed[kRenderChunk * 3];
};

HWY_INLINE int lanes() { return static_cast<int>(hn::Lanes(Floats())); }
HWY_INLINE Vector all(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* values) { return hn::Load(Floats(), values); }
HWY_INLINE void store(Vector vector, float* values) { hn::Store(vector, Floats(), values); }
HWY_INLINE Vector lerp(Vector from, Vector to, Vector share) { return hn::MulAdd(hn::Sub(to, from), share, from); }
HWY_INLINE Vector clamp(Vector x, float low, float high) { return hn::Min(hn::Max(x, all(low)), all(high)); }

HWY_INLINE void split_coordinate(Vector coordinate, int32_t* whole, float* fraction) {
  const Vector bounded = clamp(coordinate, -kCanvasReach, kCanvasReach);
  const Vector floor = hn::Floor(bounded);
  hn::Store(hn::ConvertTo(Ints(), floor), Ints(), whole);
  store(hn::Sub(bounded, floor), fraction);
}

void locate(const Scene& scene, int first_x, int row, int count, Scratch& scratch) {
  const float* m = scene.to_canvas;
  const auto y = static_cast<float>(row);
  const bool affine = m[6] == 0 && m[7] == 0 && m[8] == 1;
  const Vector u_step = all(m[0]);
  const Vector v_step = all(m[3]);
  const Vector u_start = all(m[1] * y + m[2]);
  const Vector v_start = all(m[4] * y + m[5]);
  Vector x = hn::Iota(Floats(), static_cast<float>(first_x));
  for (int i = 0; i < count; i += lanes()) {
    Vector u = hn::MulAdd(u_step, x, u_start);
    Vector v = hn::MulAdd(v_step, x, v_start);
    if (!affine) {
      const Vector depth = hn::Max(hn::MulAdd(all(m[6]), x, all(m[7] * y + m[8])), all(kLeastDepth));
      u = hn::Div(u, depth);
      v = hn::Div(v, depth);
    }
    split_coordinate(u, scratch.taps.x + i, scratch.across + i);
    split_coordinate(v, scratch.taps.y + i, scratch.down + i);
    x = hn::Add(x, all(static_cast<float>(lanes())));
  }
}

template <int kShift>
HWY_INLINE Vector channel(const int32_t* taps) {
  return hn::ConvertTo(Floats(), hn::And(hn::ShiftRight<kShift>(hn::Load(Ints(), taps)), hn::Set(Ints(), 0xFF)));
}

template <int kShift>
HWY_INLINE Vector bilinear(const Scratch& scratch, int i) {
  const Taps& taps = scratch.taps;
  const Vector across = load(scratch.across + i);
  return lerp(lerp(channel<kShift>(taps.top_left + i), channel<kShift>(taps.top_right + i), across),
              lerp(channel<kShift>(taps.bottom_left + i), channel<kShift>(taps.bottom_right + i), across),
              load(scratch.down + i));
}

void interpolate(const Scratch& scratch, int count, Planes& planes) {
  for (int i = 0; i < count; i += lanes()) {
    const Vector r = bilinear<0>(scratch, i);
    const Vector g = bilinear<8>(scratch, i);
    const Vector b = bilinear<16>(scratch, i);
    store(r, planes.r + i);
    store(g, planes.g + i);
    store(b, planes.b + i);
  }
}

void mix_in(const Planes& second, float first_share, int count, Planes& first) {
  for (int i = 0; i < count; i += lanes()) {
    store(lerp(load(second.r + i), load(first.r + i), all(first_share)), first.r + i);
    store(lerp(load(second.g + i), load(first.g + i), all(first_share)), first.g + i);
    store(lerp(load(second.b + i), load(first.b + i), all(first_share)), first.b + i);
  }
}

void recolour(const ColourGains gains, int count, Planes& planes) {
  for (int i = 0; i < count; i += lanes()) {
    const Vector r = load(planes.r + i);
    const Vector g = load(planes.g + i);
    const Vector b = load(planes.b + i);
    const Vector value = hn::Max(r, hn::Max(g, b));
    const Vector chroma = hn::Sub(value, hn::Min(r, hn::Min(g, b)));
    const auto red = hn::Eq(value, r);
    const auto green = hn::Eq(value, g);
    const Vector lean = hn::IfThenElse(red, hn::Sub(g, b), hn::IfThenElse(green, hn::Sub(b, r), hn::Sub(r, g)));
    const Vector primary =
        hn::IfThenElse(red, hn::IfThenElseZero(hn::Lt(g, b), all(6)), hn::IfThenElse(green, all(2), all(4)));
    Vector hue = hn::Mul(hn::Add(primary, hn::Div(lean, hn::Max(chroma, all(1e-6F)))), all(gains.hue));
    hue = hn::NegMulAdd(all(6), hn::Floor(hn::Mul(hue, all(1.F / 6))), hue);

    const Vector high = hn::Min(hn::Mul(value, all(gains.value)), all(255));
    const Vector saturation = hn::Div(hn::Mul(chroma, all(gains.saturation)), hn::Max(value, all(1e-6F)));
    const Vector span = hn::Mul(high, hn::Min(saturation, all(1)));
    const Vector low = hn::Sub(high, span);
    store(hn::MulAdd(span, clamp(hn::Sub(hn::AbsDiff(hue, all(3)), all(1)), 0, 1), low), planes.r + i);
    store(hn::MulAdd(span, clamp(hn::Sub(all(2), hn::AbsDiff(hue, all(2))), 0, 1), low), planes.g + i);
    store(hn::MulAdd(span, clamp(hn::Sub(all(2), hn::AbsDiff(hue, all(4))), 0, 1), low), planes.b + i);
  }
}

HWY_INLINE hn::Vec<Bytes> to_bytes(const float* levels) { return hn::DemoteTo(Bytes(), hn::NearestInt(load(levels))); }

void pack(const Planes& planes, int count, uint8_t* rgb) {
  for (int i = 0; i < count; i += lanes()) {
    hn::StoreInterleaved3(to_bytes(planes.r + i), to_bytes(planes.g + i), to_bytes(planes.b + i), Bytes(),
                          rgb + ptrdiff_t{3} * i);
  }
}

void render_rows(const Recipe& recipe, uint8_t* pixels) {
  Scratch scratch{};
  Planes& colours = scratch.scenes[0];
  for (int y = 0; y < recipe.height; ++y) {
    for (int x = 0; x < recipe.width; x += kRenderChunk) {
      const int count = std::min(kRenderChunk, recipe.width - x);
      for (int i = 0; i < recipe.scene_count; ++i) {
        locate(recipe.scenes[i], x, y, count, scratch);
        fetch_taps(recipe.scenes[i], count, scratch.taps);
        interpolate(scratch, count, scratch.scenes[i]);
      }
      if (recipe.scene_count == 2) mix_in(scratch.scenes[1], recipe.first_share, count, colours);
      if (changes_colour(recipe.gains)) recolour(recipe.gains, count, colours);
      const size_t bytes = static_cast<size_t>(count) * 3;
      const bool ragged = count % lanes() != 0;
      pack(colours, count, ragged ? scratch.packed : pixels);
      if (ragged) std::memcpy(pixels, scratch.packed, bytes);
      pixels += bytes;
    }
  }
}

}  // namespace
}  // namespace yolamp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace yolamp::cpu {

HWY_EXPORT(render_rows);

void render(const Recipe& recipe, uint8_t* pixels) { HWY_DYNAMIC_DISPATCH(render_rows)(recipe, pixels); }

}  // namespace yolamp::cpu
#endif
