#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/device.h"

// Parses --device, and finds the GPUs that it refers to.
namespace yolamp::kernels {

struct DeviceRequest {
  enum class Kind { automatic, cpu, index, uuid };

  Kind kind = Kind::automatic;
  int index = 0;
  std::string uuid;           // "GPU-" or "MIG-", then at least the start of one in lower case
  bool prefers_idle = false;  // `idle`, which is otherwise automatic

  bool operator==(const DeviceRequest&) const = default;
};

// Accepts one device, a list of distinct GPUs, or `idle` several times. Anything else is a usage error.
std::vector<DeviceRequest> parse_devices(std::string_view text);

// Anything but one device is a usage error.
DeviceRequest parse_device(std::string_view text);

// Returns the GPU that was named, usable or not. For `auto` it returns all GPUs, or none if the CPU is to be used.
// If no GPU matches the request, a device error says why and lists the visible ones.
std::vector<GpuInfo> gpus_to_try(const DeviceRequest& request, const DeviceSurvey& survey);

// "Or use --device 1 (NVIDIA T4), or --device cpu."
std::string other_devices(const DeviceSurvey& survey, std::span<const GpuInfo> tried);

// "GPU 1 (TITAN Xp, sm_61)".
std::string short_name(const GpuInfo& gpu);

}  // namespace yolamp::kernels
