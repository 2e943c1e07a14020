#include "data/readers/coco_reader.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/images/decode.h"
#include "data/parallel.h"
#include "data/readers/paths.h"

namespace yolamp {
namespace fs = std::filesystem;
namespace {

// How far outside its image a box may reach and still count as a slip of the mouse, as a share of that side.
constexpr float kOvershoot = 0.1F;

// The listed entries, as Python would sort their ids: pycocotools breaks ties between images in that order.
template <class Entries>
std::vector<int> in_order_of_id(const Entries& entries) {
  std::vector<std::tuple<double, std::string_view, int>> keys;
  for (int i = 0; i < std::ssize(entries); ++i) {
    const std::string& id = entries[i].id;
    if (entries[i].listed) keys.emplace_back(parse_number(id).value_or(std::numeric_limits<double>::max()), id, i);
  }
  std::ranges::sort(keys);
  std::vector<int> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<int>(key); });
  return order;
}

std::string name_of(const CocoJson::Category& category) {
  return trim(category.name).empty() ? "class" + category.id : category.name;
}

// Roboflow lists the project itself first, as the parent of the real categories.
bool is_heading(const CocoJson::Category& category, const CocoJson& json) {
  return category.id == "0" && !category.used && category.parent == "none" &&
         std::ranges::count(json.categories, category.name, &CocoJson::Category::parent) > 0;
}

// A file_name may start with folders of the machine that made it. Empty if the image is not there.
fs::path find_image(const fs::path& folder, const std::string& file_name) {
  const fs::path typed = typed_path(file_name);
  for (const fs::path& place : {folder / file_name, folder / typed, folder / typed.filename()}) {
    if (is_present(place)) return tidy(place);
  }
  return {};
}

// The first of those that hold most of a sample of the images.
fs::path choose_folder(const CocoJson& json, std::span<const int> pictures, const CocoSource& source) {
  constexpr size_t kSample = 32;
  fs::path best;
  int most = 0;
  std::vector<std::string> tried;
  for (const fs::path& folder : source.image_folders) {
    int found = 0;
    for (size_t i = 0; i < pictures.size(); i += pictures.size() / kSample + 1) {
      found += find_image(folder, json.pictures[pictures[i]].name).empty() ? 0 : 1;
    }
    if (found > most) best = folder;
    most = std::max(most, found);
    tried.push_back(folder.string());
  }
  if (most > 0) return best;
  fail(ErrorKind::data,
       "{}: cannot find its images, such as '{}'. Tried:\n  {}\nGive their folder as --data-root, or as 'images' in a "
       "data YAML.",
       source.annotations.string(), json.pictures[pictures.front()].name, join(tried, "\n  "));
}

LabelledImage read_picture(const CocoJson::Picture& picture, const fs::path& folder, const fs::path& file) {
  const fs::path path = find_image(folder, picture.name);
  if (path.empty()) {
    fail(ErrorKind::data, "{}: image {}: there is no {}. Add the file, or remove the entry.", file.string(), picture.id,
         (folder / typed_path(picture.name)).string());
  }
  const Size size = read_image_size(path);
  if (picture.width > 0 && picture.height > 0 && size != Size{picture.width, picture.height}) {
    fail(ErrorKind::data, "{}: image {} is said to be {}x{}, but {} is {}x{}. {}", file.string(), picture.id,
         picture.width, picture.height, path.string(), size.width, size.height,
         size == Size{picture.height, picture.width}
             ? "If it was labelled without its EXIF rotation, remove that tag; else swap the two numbers."
             : "Use the image that was labelled, or scale its size and boxes to this one.");
  }
  return {.path = path, .width = size.width, .height = size.height, .coco_id = picture.id};
}

bool overshoots(const Box& box, float width, float height) {
  return box.x1 < -kOvershoot * width || box.y1 < -kOvershoot * height || box.x2 > (1 + kOvershoot) * width ||
         box.y2 > (1 + kOvershoot) * height;
}

// Returns how many.
int drop_duplicates(std::vector<Annotation>& annotations) {
  std::set<std::tuple<int, bool, float, float, float, float>> seen;
  return static_cast<int>(std::erase_if(annotations, [&](const Annotation& object) {
    return !seen.emplace(object.class_id, object.crowd, object.box.x1, object.box.y1, object.box.x2, object.box.y2)
                .second;
  }));
}

}  // namespace

void CocoReader::adopt_names(const CocoJson& json, const fs::path& file) {
  for (const int index : in_order_of_id(json.categories)) {
    const CocoJson::Category& category = json.categories[index];
    if (!is_heading(category, json)) names_.push_back(name_of(category));
  }
  if (names_.empty())
    fail(ErrorKind::data, "{}: there are no 'categories'. List each with its 'id' and 'name'.", file.string());
  names_file_ = file.string();
}

std::vector<int> CocoReader::classes_of(const CocoJson& json, const fs::path& file) {
  // Categories of one name take the classes of that name in order, and any more share the last.
  std::map<std::string, std::deque<int>> by_name;
  for (int id = 0; id < std::ssize(names_); ++id) by_name[names_[id]].push_back(id);
  std::vector<std::string> ids(names_.size());
  std::vector<int> classes(json.categories.size(), -1);
  for (const int index : in_order_of_id(json.categories)) {
    const CocoJson::Category& category = json.categories[index];
    const auto found = by_name.find(name_of(category));
    if (found == by_name.end() || is_heading(category, json)) continue;
    classes[index] = found->second.front();
    if (found->second.size() > 1) found->second.pop_front();
    if (ids[classes[index]].empty()) ids[classes[index]] = category.id;
  }
  if (category_ids_.empty()) category_ids_ = std::move(ids);
  if (single_class_) std::ranges::fill(classes, 0);

  for (size_t index = 0; index < classes.size(); ++index) {
    const CocoJson::Category& category = json.categories[index];
    if (classes[index] >= 0 || !category.used) continue;
    add_problem(problems_, [&] {
      if (!category.listed)
        return fmt::format("{}: annotations have the category_id {}, which 'categories' lacks. Add it there.",
                           file.string(), category.id);
      return fmt::format("{}: the category '{}' has boxes, but is no class of {}. Add it there.{}", file.string(),
                         name_of(category), names_file_, did_you_mean(name_of(category), names_));
    });
  }
  return classes;
}

Split CocoReader::read_images(std::string_view split, const CocoJson& json, std::span<const int> pictures,
                              const CocoSource& source) {
  const fs::path folder = choose_folder(json, pictures, source);
  Split images(pictures.size());
  std::vector<std::string> errors(pictures.size());
  for_each_with_progress(fmt::format("Scanning {}", split), pictures.size(), [&](size_t i) {
    try {
      images[i] = read_picture(json.pictures[pictures[i]], folder, source.annotations);
    } catch (const Error& error) {
      errors[i] = error.what();
    }
  });
  for (const std::string& error : errors) {
    if (!error.empty()) add_problem(problems_, [&] { return error; });
  }
  return images;
}

void CocoReader::add_objects(std::string_view split, const CocoJson& json, std::span<const int> pictures,
                             const fs::path& file, Split& images) {
  const std::vector<int> classes = classes_of(json, file);
  std::vector<LabelledImage*> image_of(json.pictures.size());
  for (size_t i = 0; i < pictures.size(); ++i) image_of[pictures[i]] = &images[i];

  Tally orphans{"annotations of images that are not listed, dropped"};
  Tally without_area{"boxes with no area dropped"};
  Tally duplicates{"duplicate boxes dropped"};
  for (const CocoJson::Object& object : json.objects) {
    const auto place = [&] { return fmt::format("{}: annotations[{}]", file.string(), object.index); };
    LabelledImage* image = image_of[object.picture];
    if (image == nullptr) orphans.add(1, place());
    if (image == nullptr || image->width == 0 || classes[object.category] < 0) continue;
    const auto width = static_cast<float>(image->width);
    const auto height = static_cast<float>(image->height);
    const Box box = object.box.clipped(width, height);
    if (overshoots(object.box, width, height)) {
      add_problem(problems_, [&] {
        return fmt::format(
            "{}: the box [{:g}, {:g}, {:g}, {:g}] reaches well outside its image of {}x{}. A bbox is [x, y, width, "
            "height], not two corners.",
            place(), object.box.x1, object.box.y1, object.box.width(), object.box.height(), width, height);
      });
    } else if (box.area() > 0) {
      image->annotations.push_back({box, classes[object.category], object.crowd});
    } else {
      without_area.add(1, place());
    }
  }
  for (LabelledImage& image : images) {
    duplicates.add(drop_duplicates(image.annotations), image.path.string());
    image.annotations.shrink_to_fit();
  }
  // A test split's labels are often kept secret.
  if (orphans.count == std::ssize(json.objects) && split != "test") {
    problems_.push_back(
        {fmt::format("{}: no annotation has the 'image_id' of a listed image. Use a file with boxes.", file.string())});
  }
  for (const Tally& tally : {orphans, without_area, duplicates}) tally.report(split, warnings_);
}

Split CocoReader::read(std::string_view split, const CocoSource& source) {
  const fs::path& file = source.annotations;
  const CocoJson json = parse_coco_json(file, problems_);
  const std::vector<int> pictures = in_order_of_id(json.pictures);
  // Each entry was faulty.
  if (pictures.empty()) fail_on(problems_);
  if (names_.empty()) adopt_names(json, file);
  Split images = read_images(split, json, pictures, source);
  add_objects(split, json, pictures, file, images);
  const auto is_tiny = [](const CocoJson::Object& object) { return std::max(object.box.x2, object.box.y2) < 2; };
  if (!json.objects.empty() && std::ranges::all_of(json.objects, is_tiny)) {
    problems_.push_back({fmt::format(
        "{}: the boxes look like shares of the image, but a bbox is in pixels. Multiply them by its width and height.",
        file.string())});
  }
  return images;
}

void CocoReader::read_names(const CocoSource& source) {
  std::vector<Problem> later;
  adopt_names(parse_coco_json(source.annotations, later), source.annotations);
}

void CocoReader::finish() const {
  fail_on(problems_);
  for (const std::string& warning : warnings_) log::warn("{}", warning);
}

}  // namespace yolamp
