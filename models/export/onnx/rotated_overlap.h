#pragma once

#include "models/export/onnx/writer.h"

// Tables of all pairs of a list's rows, as (batch, rows, rows).
namespace yolamp::models {

// Applies an op to each two values of `column`, which is (batch, rows, 1). Its first operand is the table's row.
std::string write_pairs(OnnxWriter& out, const std::string& op, const std::string& column);

// Whether each two `boxes` have a ProbIoU above `threshold`. A row of theirs is a centre, a size and an angle.
std::string write_rotated_overlaps(OnnxWriter& out, const std::string& boxes, float threshold);

}  // namespace yolamp::models
