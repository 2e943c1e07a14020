#pragma once

#include <deque>
#include <filesystem>

#include "models/export/torch/pickled.h"
#include "models/weights/host_tensor.h"
#include "models/weights/stored_type.h"

namespace yolamp::models {

// A file as torch.save writes it: a zip archive of one pickle, and a record for the values of each tensor.
class TorchArchive {
 public:
  // Each adds a record, and returns the tensor that refers to it. The first copies no fp32 values, so `tensor` must
  // outlive this.
  Pickled borrow(const HostTensor& tensor, StoredType type = StoredType::f32);
  Pickled add(HostTensor tensor, StoredType type = StoredType::f32);

  // The write is atomic, and the same contents give the same bytes.
  void write(const std::filesystem::path& path, const Pickled& root) const;

 private:
  std::vector<std::string_view> records_;
  std::deque<HostTensor> owned_;
  std::deque<std::string> converted_;
};

// Whether `path` is a zip archive, as PyTorch's checkpoints are, that TorchArchive did not write.
bool is_foreign_archive(const std::filesystem::path& path);

}  // namespace yolamp::models
