#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace yolamp::models {

struct PickledEntry;
using PickledEntries = std::vector<PickledEntry>;

// A Python value, as the opcodes that leave it on a pickle's stack. They are of protocol 2, which torch.save uses, and
// keep to those that torch.load accepts with weights_only=True.
class Pickled {
 public:
  Pickled() = default;  // None
  Pickled(bool value);
  Pickled(int value) : Pickled(int64_t{value}) {}
  Pickled(int64_t value);
  Pickled(double value);
  // Takes the shortest decimal that means `value`, so that 0.1F is Python's 0.1.
  Pickled(float value);
  // Bytes that are not valid UTF-8 become U+FFFD.
  template <std::convertible_to<std::string_view> Text>
  Pickled(const Text& value) : Pickled(text(value)) {}

  static Pickled list(const std::vector<Pickled>& items);
  static Pickled tuple(const std::vector<Pickled>& items);
  static Pickled dict(const PickledEntries& entries);
  static Pickled ordered_dict(const PickledEntries& entries);
  // What `path`, such as "torch.FloatStorage", names.
  static Pickled global(std::string_view path);
  static Pickled call(std::string_view function, const std::vector<Pickled>& arguments);
  // An instance whose constructor is not run.
  static Pickled object(std::string_view type, const PickledEntries& attributes);
  // A reference to something outside the pickle.
  static Pickled persistent(const Pickled& id);

  // A whole pickle of this value.
  std::string document() const;

 private:
  static Pickled text(std::string_view value);
  static Pickled of_opcodes(std::string opcodes);
  Pickled with_entries(const PickledEntries& entries) const;

  std::string opcodes_ = "N";
};

struct PickledEntry {
  Pickled key, value;
};

}  // namespace yolamp::models
