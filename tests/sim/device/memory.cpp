#include "tests/sim/device/memory.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

#include "common/error.h"
#include "kernels/tensor.h"
#include "tests/sim/device/violation.h"

namespace yolamp::sim {
namespace {

constexpr size_t kAddressSpace = size_t{1} << 40;
// cudaMalloc promises this alignment, so give no more.
constexpr size_t kAlignment = 256;
// A NaN in fp32, fp16 and bf16, and -1 as an integer.
constexpr int kPoison = 0xFF;

std::atomic<const DeviceMemory*> watched_memory = nullptr;

void explain_fault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  const DeviceMemory* memory = watched_memory;
  if (memory != nullptr && memory->contains(fault->si_addr)) {
    constexpr std::string_view kMessage = "simulated GPU: the host touched device memory\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  }
}

size_t pages_spanned(size_t bytes) { return ceil_div(kAlignment + bytes, DeviceMemory::kPage); }

}  // namespace

DeviceMemory::Access::~Access() {
  for (Allocation* allocation : memory_.opened_) {
    memory_.protect(*allocation, PROT_NONE);
    allocation->open = false;
  }
  memory_.opened_.clear();
}

void DeviceMemory::protect(const Allocation& allocation, int protection) const {
  space_.protect(space_.offset_of(allocation.begin) - kAlignment, pages_spanned(allocation.bytes) * kPage, protection);
}

DeviceMemory::DeviceMemory(bool poison)
    : space_(kAddressSpace, PROT_NONE),
      owners_(kAddressSpace / kPage * sizeof(void*), PROT_READ | PROT_WRITE),
      poison_(poison),
      earlier_(watched_memory.exchange(this)) {
  madvise(space_.data(), kAddressSpace, MADV_HUGEPAGE);  // only for speed, so it may fail
  struct sigaction action = {};
  action.sa_sigaction = explain_fault;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;  // the access is then tried again, and ends the process as usual
  require(sigaction(SIGSEGV, &action, nullptr) == 0, "the simulated GPU can watch for faults");
}

DeviceMemory::~DeviceMemory() { watched_memory = earlier_; }

void* DeviceMemory::allocate(size_t bytes, int device) {
  const size_t span = (pages_spanned(bytes) + 1) * kPage;
  require(span <= kAddressSpace - end_, "one simulated machine allocates less than 1 TiB in all");
  std::byte* begin = space_.data() + end_ + kAlignment;
  end_ += span;
  allocations_[begin] = {.begin = begin, .bytes = bytes, .device = device};
  return begin;
}

Allocation DeviceMemory::release(const void* begin) {
  const auto node = allocations_.extract(begin);
  if (node.empty()) violation("{} is freed, but is not the start of a live allocation", begin);
  const size_t first = space_.offset_of(begin) / kPage;
  const size_t pages = pages_spanned(node.mapped().bytes);
  std::fill_n(owners() + first, pages, nullptr);
  space_.discard(first * kPage, pages * kPage);
  return node.mapped();
}

const Allocation& DeviceMemory::check(const void* address, size_t bytes, int device, std::string_view who) const {
  if (!contains(address)) violation("{} uses {}, which is not device memory", who, address);
  // Half of the gap before an allocation counts as its own, to name the right one when an index is negative.
  auto nearest = allocations_.upper_bound(static_cast<const std::byte*>(address) + kPage / 2);
  if (nearest == allocations_.begin()) violation("{} uses {}, which is freed or out of bounds", who, address);
  const Allocation& allocation = (--nearest)->second;
  if (!allocation.holds(address, bytes)) {
    violation("{} uses {} bytes that are freed or out of bounds, at offset {} of the nearest allocation, which has {}",
              who, bytes, static_cast<const std::byte*>(address) - allocation.begin, allocation.bytes);
  }
  if (allocation.device != device) {
    violation("{} on device {} uses memory of device {}", who, device, allocation.device);
  }
  return allocation;
}

void DeviceMemory::touch(const void* address, size_t bytes, int device, std::string_view who) {
  const Allocation& allocation = check(address, bytes, device, who);
  if (!allocation.open) {
    protect(allocation, PROT_READ | PROT_WRITE);
    opened_.emplace_back(&allocations_.at(allocation.begin))->open = true;
  }
  const size_t offset = space_.offset_of(address);
  const size_t end = space_.offset_of(allocation.begin) + allocation.bytes;
  for (size_t page = offset / kPage; page * kPage < offset + bytes; ++page) {
    if (owners()[page] != nullptr) continue;
    owners()[page] = &allocation;
    if (poison_) std::memset(space_.data() + page * kPage, kPoison, std::min(kPage, end - page * kPage));
  }
}

}  // namespace yolamp::sim
