#pragma once

#include "common/task.h"
#include "tools/cli/ultralytics_settings.h"
#include "trainer/options/option_values.h"

// The task is the model's. A task word or `task=` chooses only the default model, and where `resume` looks for a run.
namespace yolamp::tools::ultralytics {

// Empty if the settings name none. One that yolamp lacks is a usage error.
std::optional<TaskKind> stated_task(const Settings& settings);

// The task of the model or of the resumed run that `values` name, with a warning if the settings state another. If that
// cannot be read, which the command will report, it is the stated one.
TaskKind settle_task(const options::OptionValues& values, const Settings& settings);

// Such as "runs/segment".
std::string project_of(TaskKind task);

// The task whose project has the newest checkpoint.
TaskKind task_of_newest_run(options::OptionValues values);

}  // namespace yolamp::tools::ultralytics
