// Pascal VOC's XML, with the rotations that CVAT and roLabelImg add to it.
#include <array>
#include <numbers>

#include "common/text.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/xml_input.h"

namespace yolamp::data {
namespace {

class VocParser {
 public:
  VocParser(std::string_view text, const LabelContext& context)
      : document_(text), single_class_(context.rules.single_class), labels_(context) {}

  LabelFile parse() {
    const XmlNode root = document_.root();
    const XmlNode size = child_of(root, "size");
    if (!document_.fault().empty()) {
      labels_.move_to(document_.fault_line());
      labels_.reject("{}", document_.fault());
    } else if (!is_named(root, "annotation")) {
      at(root).reject("this starts with <{}>, not <annotation>. Export it as Pascal VOC.", printable(root.name()));
    } else if (at(size).fits_image(number_in(size, "width"), number_in(size, "height"))) {
      for (const XmlNode& node : root.children()) {
        if (is_named(node, "object")) read_object(node);
      }
    }
    return std::move(labels_.result);
  }

 private:
  LabelCollector& at(const XmlNode& node) {
    labels_.move_to(document_.line_of(node));
    return labels_;
  }

  static double number_in(const XmlNode& node, std::string_view name) {
    return xml_number(xml_text(child_of(node, name))).value_or(0);
  }

  void read_object(const XmlNode& object) {
    const std::optional<int> class_id = read_class(object);
    const XmlNode rotated = child_of(object, "robndbox");
    const XmlNode bounds = rotated.empty() ? child_of(object, "bndbox") : rotated;
    std::optional<Outline> outline = rotated.empty() ? read_box(object, bounds) : read_rotated_box(bounds);
    if (!outline || !at(bounds).fits_image(*outline) || !class_id) return;
    const bool difficult =
        number_in(object, "difficult") != 0 || lower_case(xml_text(child_of(object, "difficult"))) == "true";
    at(object).add(std::move(*outline), *class_id, difficult);
  }

  std::optional<int> read_class(const XmlNode& object) {
    const XmlNode node = child_of(object, "name");
    const std::string name = xml_text(node);
    if (name.empty() && !single_class_)
      return at(object).reject("this object has no <name>. Add it, or remove the object.");
    return at(node).class_named(name);
  }

  template <size_t N>
  std::optional<std::array<float, N>> read_numbers(const XmlNode& bounds, const std::array<const char*, N>& names) {
    std::array<float, N> numbers{};
    for (size_t i = 0; i < N; ++i) {
      const XmlNode node = child_of(bounds, names[i]);
      if (node.empty()) return at(bounds).reject("this box has no <{}>. Add it, or remove the object.", names[i]);
      const std::optional<double> number = xml_number(xml_text(node));
      if (!number) {
        return at(node).reject("<{}> is '{}', but must be a number, such as 1024 or 10.5.", names[i],
                               printable(xml_text(node)));
      }
      numbers[i] = static_cast<float>(*number);
    }
    return numbers;
  }

  std::optional<Outline> read_box(const XmlNode& object, const XmlNode& bounds) {
    if (bounds.empty()) return at(object).reject("this object has no <bndbox>. Add it, or remove the object.");
    const auto corners = read_numbers(bounds, std::array{"xmin", "ymin", "xmax", "ymax"});
    if (!corners) return std::nullopt;
    const Box box{(*corners)[0], (*corners)[1], (*corners)[2], (*corners)[3]};
    if (box.width() < 0 || box.height() < 0) {
      return at(bounds).reject(
          "the box's size is {:g} by {:g}. xmax and ymax must be the far corner, not below xmin and ymin.", box.width(),
          box.height());
    }
    return rotated_outline(box, read_rotation(object, bounds));
  }

  double read_rotation(const XmlNode& object, const XmlNode& bounds) {
    for (const XmlNode& attribute : child_of(object, "attributes").children()) {
      if (xml_text(child_of(attribute, "name")) == "rotation") return number_in(attribute, "value");
    }
    for (const XmlNode& node : {object, bounds}) {
      if (number_in(node, "angle") == 0 && number_in(node, "rotation") == 0) continue;
      labels_.result.unknown_angles.push_back(document_.line_of(node));
    }
    return 0;
  }

  std::optional<Outline> read_rotated_box(const XmlNode& bounds) {
    const auto numbers = read_numbers(bounds, std::array{"cx", "cy", "w", "h", "angle"});
    if (!numbers) return std::nullopt;
    const auto [x, y, w, h, radians] = *numbers;
    return turnable(rotated_outline(Box::from_centre(x, y, w, h), radians * 180 / std::numbers::pi));
  }

  XmlDocument document_;
  bool single_class_;
  LabelCollector labels_;
};

LabelFile parse_voc(std::string_view text, const LabelContext& context) {
  return trim(text).empty() ? LabelFile() : VocParser(text, context).parse();
}

std::vector<std::string> voc_names(std::string_view text) {
  const XmlDocument document(text);
  if (!document.fault().empty()) return {};
  std::vector<std::string> names;
  for (const XmlNode& node : document.root().children()) {
    std::string name = is_named(node, "object") ? xml_text(child_of(node, "name")) : "";
    if (!name.empty()) names.push_back(std::move(name));
  }
  return names;
}

bool is_voc(std::string_view start) {
  return start.find("<annotation") != std::string_view::npos && start.find("<annotations") == std::string_view::npos;
}

}  // namespace

const LabelFormat voc_format{"Pascal VOC", ".xml", is_voc, parse_voc, voc_names};

}  // namespace yolamp::data
