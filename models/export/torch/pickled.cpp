#include "models/export/torch/pickled.h"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "common/text.h"

namespace yolamp::models {
namespace {

// The names are those of Python's pickletools.
namespace opcode {
constexpr char kAppends = 'e', kBinFloat = 'G', kBinInt = 'J', kBinPersId = 'Q', kBinUnicode = 'X', kBuild = 'b',
               kEmptyDict = '}', kEmptyList = ']', kEmptyTuple = ')', kGlobal = 'c', kLong1 = '\x8a', kMark = '(',
               kNewFalse = '\x89', kNewObj = '\x81', kNewTrue = '\x88', kProto = '\x80', kReduce = 'R', kSetItems = 'u',
               kStop = '.', kTuple = 't';
}  // namespace opcode

std::string little_endian(uint64_t value, int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

}  // namespace

Pickled::Pickled(bool value) : opcodes_(1, value ? opcode::kNewTrue : opcode::kNewFalse) {}

Pickled::Pickled(int64_t value)
    : opcodes_(std::in_range<int32_t>(value) ? opcode::kBinInt + little_endian(value, 4)
                                             : std::string{opcode::kLong1, 8} + little_endian(value, 8)) {}

Pickled::Pickled(double value) : opcodes_(1, opcode::kBinFloat) {
  const std::string bytes = little_endian(std::bit_cast<uint64_t>(value), 8);
  opcodes_.append(bytes.rbegin(), bytes.rend());
}

Pickled::Pickled(float value) : Pickled(parse_number(fmt::to_string(value)).value_or(value)) {}

Pickled Pickled::text(std::string_view value) {
  const std::string valid = replace_invalid_utf8(value);
  return of_opcodes(opcode::kBinUnicode + little_endian(valid.size(), 4) + valid);
}

Pickled Pickled::list(const std::vector<Pickled>& items) {
  std::string opcodes{opcode::kEmptyList, opcode::kMark};
  for (const Pickled& item : items) opcodes += item.opcodes_;
  return of_opcodes(opcodes + opcode::kAppends);
}

Pickled Pickled::tuple(const std::vector<Pickled>& items) {
  std::string opcodes{opcode::kMark};
  for (const Pickled& item : items) opcodes += item.opcodes_;
  return of_opcodes(opcodes + opcode::kTuple);
}

Pickled Pickled::dict(const PickledEntries& entries) { return of_opcodes({opcode::kEmptyDict}).with_entries(entries); }

Pickled Pickled::ordered_dict(const PickledEntries& entries) {
  return call("collections.OrderedDict", {}).with_entries(entries);
}

Pickled Pickled::global(std::string_view path) {
  std::string lines(path);
  lines.at(lines.rfind('.')) = '\n';
  return of_opcodes(opcode::kGlobal + lines + '\n');
}

Pickled Pickled::call(std::string_view function, const std::vector<Pickled>& arguments) {
  return of_opcodes(global(function).opcodes_ + tuple(arguments).opcodes_ + opcode::kReduce);
}

Pickled Pickled::object(std::string_view type, const PickledEntries& attributes) {
  return of_opcodes(global(type).opcodes_ + opcode::kEmptyTuple + opcode::kNewObj + dict(attributes).opcodes_ +
                    opcode::kBuild);
}

Pickled Pickled::persistent(const Pickled& id) { return of_opcodes(id.opcodes_ + opcode::kBinPersId); }

std::string Pickled::document() const { return std::string{opcode::kProto, 2} + opcodes_ + opcode::kStop; }

Pickled Pickled::of_opcodes(std::string opcodes) {
  Pickled value;
  value.opcodes_ = std::move(opcodes);
  return value;
}

Pickled Pickled::with_entries(const PickledEntries& entries) const {
  if (entries.empty()) return *this;
  std::string opcodes = opcodes_ + opcode::kMark;
  for (const auto& [key, value] : entries) opcodes.append(key.opcodes_).append(value.opcodes_);
  return of_opcodes(opcodes + opcode::kSetItems);
}

}  // namespace yolamp::models
