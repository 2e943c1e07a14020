#pragma once

#include "common/task.h"
#include "tools/cli/ultralytics_translation.h"

namespace yolamp::tools::ultralytics {

// Turns each setting into our options for `mode`. An unknown key is a usage error, and so is an unsupported one that
// does not have its default.
Translation translate(const Settings& settings, Mode mode);
// That leaves out the keys of a single task, since the model that it names has the task. This adds them.
void translate_keys_of(TaskKind task, Translation& translation);

// Whether the key may be typed without a value, to mean True.
bool is_switch(std::string_view key);

}  // namespace yolamp::tools::ultralytics
