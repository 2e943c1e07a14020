#pragma once

#include <filesystem>

namespace yolamp {

// Makes this process the one writer of a run folder, for as long as it lives. A second one gets a write error.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace yolamp
