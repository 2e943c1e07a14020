#include "data/images/recent.h"

#include <algorithm>

namespace yolamp {

std::shared_ptr<const Image> RecentImages::get(int index, int last_batch) {
  std::shared_ptr<Entry> entry;
  {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Entry>& known = entries_[index];
    if (!known) known = std::make_shared<Entry>();
    known->last_batch = std::max(known->last_batch, last_batch);
    entry = known;
  }
  // After a failure the next thread tries, and so gets an error of its own.
  const std::scoped_lock lock(entry->loading);
  if (!entry->image) entry->image = load_(index);
  return entry->image;
}

void RecentImages::finish(int batch) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return entry.second->last_batch <= batch; });
}

void RecentImages::clear() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

}  // namespace yolamp
