#include "data/dataset.h"

#include "data/readers/survey.h"
#include "data/subset.h"

namespace yolamp::data {

Dataset load_dataset(const DatasetOptions& options) {
  DatasetOptions reading = options;
  // Classes can be chosen only while they are still apart.
  reading.single_class = options.single_class && options.classes.empty();
  Survey survey = survey_dataset(reading);
  // When only the class names are requested, problems are left for the later call that reads the splits.
  const bool only_names = !options.train && !options.val && !options.test;
  if (!only_names || survey.dataset.names.empty()) survey.diagnostics.report_and_throw(options.skip_bad);
  keep_classes(survey.dataset, options);
  if (options.single_class && !reading.single_class) merge_classes(survey.dataset);
  keep_fractions(survey.dataset, options);
  return std::move(survey.dataset);
}

}  // namespace yolamp::data
