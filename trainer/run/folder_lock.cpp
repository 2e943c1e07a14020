#include "trainer/run/folder_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"

namespace yolamp {

FolderLock::FolderLock(const std::filesystem::path& folder)
    : descriptor_(open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail(ErrorKind::write, "{}: cannot write to the run folder.", folder.string());
  struct flock whole {};
  whole.l_type = F_WRLCK;
  if (fcntl(descriptor_, F_OFD_SETLK, &whole) == 0) return;
  close(descriptor_);
  fail(ErrorKind::write, "{}: another job is writing to this run folder.", folder.string());
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace yolamp
