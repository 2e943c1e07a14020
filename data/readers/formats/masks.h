#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "common/geometry.h"

// The ways in which tools store a mask. None of these makes a bitmap of a size that the file only states.
namespace yolamp::data {

// A mask, or why there is none.
using MaskOrFault = std::variant<RunLengthMask, std::string>;

// Decodes the compressed form of COCO's `counts`. Empty if it is malformed.
std::optional<std::vector<double>> coco_counts(std::string_view text);
MaskOrFault coco_mask(std::span<const double> counts, double width, double height);

// The part of an image that a tool stores a mask for. It may reach outside the image.
struct MaskPatch {
  double left = 0, top = 0, width = 0, height = 0;
  double image_width = 0, image_height = 0;
};

// From runs of background and object in turn, going along one row of the patch after another, as CVAT writes them.
MaskOrFault mask_of_rows(std::span<const double> runs, const MaskPatch& patch);
// From the bytes of a brush region of Label Studio, which hold an RGBA picture of the whole image.
MaskOrFault brush_mask(std::span<const double> bytes, double width, double height);
// From a PNG in Base64, as LabelMe writes it.
MaskOrFault png_mask(std::string_view base64, const MaskPatch& patch);

// The masks must be of one size.
RunLengthMask union_of(const RunLengthMask& first, const RunLengthMask& second);

}  // namespace yolamp::data
