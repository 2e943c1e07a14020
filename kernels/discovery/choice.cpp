#include "kernels/discovery/choice.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "common/error.h"
#include "common/text.h"

namespace yolamp::kernels {
namespace {

using Kind = DeviceRequest::Kind;

constexpr size_t kUuidPrefix = 4;  // "GPU-" or "MIG-"

std::optional<DeviceRequest> parse_gpu(std::string_view text) {
  if (text.starts_with("gpu-") || text.starts_with("mig-")) {
    const std::string_view digits = text.substr(kUuidPrefix);
    if (digits.empty() || digits.find_first_not_of("0123456789abcdef-") != std::string_view::npos) return std::nullopt;
    return DeviceRequest{.kind = Kind::uuid, .uuid = fmt::format("{}-{}", text[0] == 'g' ? "GPU" : "MIG", digits)};
  }
  if (text == "cuda") return DeviceRequest{.kind = Kind::index};
  if (text.starts_with("cuda:")) text.remove_prefix(std::string_view("cuda:").size());
  const std::optional<int64_t> index = parse_integer(text);
  if (!index || *index < 0 || *index > std::numeric_limits<int>::max()) return std::nullopt;
  return DeviceRequest{.kind = Kind::index, .index = static_cast<int>(*index)};
}

// A MIG instance may report its card's UUID. It is then identified by its entry in CUDA_VISIBLE_DEVICES.
bool has_uuid(const GpuInfo& gpu, const std::string& uuid, const DeviceSurvey& survey) {
  if (gpu.uuid.compare(kUuidPrefix, uuid.size() - kUuidPrefix, uuid, kUuidPrefix) == 0) return true;
  const std::string visible = lower_case(survey.visible);
  const std::vector<std::string_view> entries = split(visible, ',');
  return gpu.ordinal < std::ssize(entries) && trim(entries[gpu.ordinal]).starts_with(lower_case(uuid));
}

std::string visible_gpus(const DeviceSurvey& survey) {
  const std::string& visible = survey.visible;
  std::string text = visible.empty() ? "These are visible:"
                                     : fmt::format("CUDA_VISIBLE_DEVICES={} shows these, which count from 0:", visible);
  for (const GpuInfo& gpu : survey.gpus) text += "\n  " + to_string(gpu);
  return text;
}

}  // namespace

std::vector<DeviceRequest> parse_devices(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  if (lower.empty() || lower == "auto") return {DeviceRequest{}};
  if (lower == "cpu") return {DeviceRequest{.kind = Kind::cpu}};
  const std::vector<std::string_view> pieces = split(lower, ',');
  if (std::ranges::all_of(pieces, [](std::string_view piece) { return trim(piece) == "idle"; }))
    return {pieces.size(), DeviceRequest{.prefers_idle = true}};
  std::vector<DeviceRequest> requests;
  for (const std::string_view piece : pieces) {
    const std::optional<DeviceRequest> request = parse_gpu(trim(piece));
    if (!request) {
      const std::vector<std::string> words{"auto", "idle", "cpu", "cuda:0"};
      fail(ErrorKind::usage,
           "--device {}: not a device.{}\nGive auto, idle, cpu, a GPU's index (0 or cuda:0), or its UUID (GPU-... or "
           "MIG-...).",
           text, did_you_mean(lower, words));
    }
    if (std::ranges::count(requests, *request) > 0)
      fail(ErrorKind::usage, "--device {} names {} twice. Each rank needs a GPU of its own.", text, trim(piece));
    requests.push_back(*request);
  }
  return requests;
}

DeviceRequest parse_device(std::string_view text) {
  const std::vector<DeviceRequest> requests = parse_devices(text);
  if (requests.size() > 1) {
    fail(ErrorKind::usage,
         "--device {} names {} GPUs, but this command uses one GPU. Give one of them, such as --device {}.", text,
         requests.size(), trim(split(text, ',').front()));
  }
  return requests.front();
}

std::vector<GpuInfo> gpus_to_try(const DeviceRequest& request, const DeviceSurvey& survey) {
  const bool automatic = request.kind == Kind::automatic;
  if (automatic && !survey.driver_fault) return survey.gpus;
  const std::string asked = automatic                     ? "auto"
                            : request.kind == Kind::index ? std::to_string(request.index)
                                                          : request.uuid;
  if (survey.gpus.empty()) {
    fail(ErrorKind::device, "--device {}: {}\nTo go without a GPU, use --device cpu.", asked, survey.problem);
  }
  std::vector<GpuInfo> matches;
  std::ranges::copy_if(survey.gpus, std::back_inserter(matches), [&](const GpuInfo& gpu) {
    return request.kind == Kind::index ? gpu.index == request.index : has_uuid(gpu, request.uuid, survey);
  });
  if (matches.empty()) fail(ErrorKind::device, "--device {}: there is no such GPU. {}", asked, visible_gpus(survey));
  if (matches.size() > 1) {
    fail(ErrorKind::device, "--device {}: {} UUIDs start so; give more of it. {}", asked, matches.size(),
         visible_gpus(survey));
  }
  return matches;
}

std::string other_devices(const DeviceSurvey& survey, std::span<const GpuInfo> tried) {
  std::string text = "Or use ";
  for (const GpuInfo& gpu : survey.gpus) {
    const bool was_tried = std::ranges::any_of(tried, [&](const GpuInfo& each) { return each.index == gpu.index; });
    if (gpu.usable && !was_tried) text += fmt::format("--device {} ({}), or ", gpu.index, gpu.name);
  }
  return text + "--device cpu.";
}

std::string short_name(const GpuInfo& gpu) {
  return fmt::format("GPU {} ({}, {})", gpu.index, gpu.name, gpu.architecture);
}

std::string to_string(const GpuInfo& gpu) {
  return fmt::format("GPU {} ({}, {}, PCI {}, {})", gpu.index, gpu.name, gpu.architecture, gpu.pci, gpu.uuid);
}

}  // namespace yolamp::kernels
