#include "tools/cli/ultralytics_task.h"

#include <map>

#include "common/log.h"
#include "models/weights/model.h"
#include "models/weights/published.h"
#include "trainer/run/resume.h"

namespace yolamp::tools::ultralytics {
namespace {

constexpr std::array kTasks{TaskKind::detect, TaskKind::obb, TaskKind::segment, TaskKind::pose};

// Empty if the user's files or options are at fault. The command finds that too, and reports it in its own order.
template <class Read>
auto unless_faulty(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data && error.kind() != ErrorKind::usage) throw;
    return std::nullopt;
  }
}

TaskKind task_of_model(const options::OptionValues& values) {
  const auto given = [&](std::string_view key) { return values.is_set(key) ? values.text(key) : ""; };
  const std::string resume = given("resume");
  if (!resume.empty() && resume != "auto")
    return models::read_model_source(run::find_run(resume, values)->weights("last").string(), "").head.task.kind;
  // A --cfg has the head, wherever the weights come from.
  const std::string weights = given("cfg").empty() ? given("weights") : "";
  return models::read_model_source(models::downloaded_weights(weights).value_or(weights).string(), given("cfg"))
      .head.task.kind;
}

}  // namespace

std::optional<TaskKind> stated_task(const Settings& settings) {
  const auto task = settings.find("task");
  if (task == settings.end() || task->second.is_none()) return std::nullopt;
  for (const TaskKind kind : kTasks) {
    if (task->second.is(words_for(kind).name)) return kind;
  }
  fail(ErrorKind::usage, "{}={} is not supported: yolamp has the tasks detect, obb, segment and pose.",
       task->second.where, task->second.text());
}

TaskKind settle_task(const options::OptionValues& values, const Settings& settings) {
  const std::optional<TaskKind> stated = stated_task(settings);
  const TaskKind task =
      unless_faulty([&] { return task_of_model(values); }).value_or(stated.value_or(TaskKind::detect));
  if (stated && *stated != task) {
    const TaskWords& wanted = words_for(*stated);
    log::warn("{}={} is ignored: the model's task is {}. For {}, give a model such as yolo26n{}.pt.",
              settings.at("task").where, wanted.name, words_for(task).name, wanted.results, wanted.suffix);
  }
  return task;
}

std::string project_of(TaskKind task) { return fmt::format("runs/{}", words_for(task).name); }

TaskKind task_of_newest_run(options::OptionValues values) {
  std::map<std::filesystem::file_time_type, TaskKind> tasks;
  for (const TaskKind task : kTasks) {
    values.set("project", {project_of(task)}, "project");
    const auto newest = unless_faulty([&] { return *run::find_run(std::string(run::kResumeNewest), values); });
    // A run that has only its previous checkpoint counts as the oldest.
    std::error_code ignored;
    if (newest) tasks.emplace(std::filesystem::last_write_time(newest->checkpoint(), ignored), task);
  }
  return tasks.empty() ? TaskKind::detect : tasks.rbegin()->second;
}

}  // namespace yolamp::tools::ultralytics
